"""What the user is told after a training."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import asdict, field
from typing import Any

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.fqrc.attributes import ENOUGH_EXAMPLES
from fuzzydist.models.model import Model
from fuzzydist.sources.accounts.account import AccountLine, files_text
from fuzzydist.summary import PerClassSummary, Summary, abridged, class_grid
from fuzzydist.training.gate.judging import WorseClass
from fuzzydist.training.plan import TrainingPlan
from fuzzydist.training.thresholds import AuditOutcome

log = logging.getLogger(__name__)

_WORSE_SHOWN, _BLAMED_SHOWN = 10, 20


class TrainSummary(PerClassSummary):
    location: str
    model: str
    examples: int
    trained: list[str]
    kept: list[str]
    dropped: list[str]
    classes: dict[str, dict[str, Any]]  # see `Model.figures`
    too_small: list[str]
    refresh_advised: bool  # whether frozen classes would have been trained
    seconds: float
    background: int  # its number of images
    audit: dict[str, dict[str, Any]]  # for each audited class, what its answers promise; see `AuditOutcome`
    model_labelled: int = 0  # of the examples, those that the teacher labelled
    teacher_asked: int = 0  # the images that the teacher described in this run
    unmatched_words: list[str] = field(default_factory=list)
    worse: dict[str, WorseClass] = field(default_factory=dict)  # the new model's classes that are worse
    held_back: str | None = None  # the new model's id, if it did not go live; all else is then about the live one
    rolled_back: bool = False  # whether nothing was trained because of a rollback
    label_accounts: dict[str, list[AccountLine]] = field(default_factory=dict)  # by file of --labels

    def check(self, summary: Summary | None = None) -> None:
        """Fail if the new model was held back. The error carries the `summary` of all that was done, or this one."""
        if self.held_back:
            diff = shlex.join(["diff", self.location, f"{self.location}@{self.held_back}"])
            blamed = [uri for each in self.worse.values() for uri in each.blamed]
            cause = f"the new examples, such as {blamed[0]}" if blamed else "the examples and the options"
            error = FuzzydistError(
                f"The new model is worse for {abridged(list(self.worse), 10)}, so model {self.model} stays live. "
                f"Check {cause}, or run with --accept. `fuzzydist {diff}` shows what would change."
            )
            error.summary = summary or self
            raise error

    def _worse_lines(self) -> list[str]:
        """A misfiled example is to blame for two classes, and is named once."""
        lines, named = [], set[str]()
        for name, each in list(self.worse.items())[:_WORSE_SHOWN]:
            blamed = [uri for uri in each.blamed if uri not in named]
            named.update(blamed)
            lines += [f"  {name} is worse: {each}", *(f"    {uri}" for uri in blamed[:_BLAMED_SHOWN])]
            if len(blamed) > _BLAMED_SHOWN:
                lines.append(f"    and {len(blamed) - _BLAMED_SHOWN:,} more, which --json lists")
        more = len(self.worse) - _WORSE_SHOWN
        return [*lines, f"  {more:,} more classes are worse, which --json lists"] if more > 0 else lines

    def __str__(self) -> str:
        worse = self._worse_lines()
        if self.held_back:
            return "\n".join([f"{self.location}: model {self.held_back} is held back; {self.model} stays live", *worse])
        if self.rolled_back:
            return (
                f"{self.location}: model {self.model} was rolled back to, and stays live until the labels change. "
                "To train now, add --accept."
            )
        background = f" and {self.background:,} background images" if self.background else ""
        taught = f" ({self.model_labelled:,} model-labelled)" if self.model_labelled else ""
        text = (
            f"{self.location}: model {self.model} from {self.examples:,} examples{taught}{background}; "
            f"{len(self.trained)} classes trained, {len(self.kept)} kept, {len(self.dropped)} dropped "
            f"in {self.seconds:.1f} s"
        )
        text += files_text(self.label_accounts)
        has_thresholds = any(figures["threshold"] is not None or figures["audit"] for figures in self.classes.values())
        return "\n".join([text, *([class_grid(self.classes)] if self.trained or has_thresholds else []), *worse])


def untrained_summary(live: Model, seconds: float, worse: Mapping[str, WorseClass] | None = None) -> TrainSummary:
    """The live model stays: because the new one is `worse`, or else because of a rollback."""
    return TrainSummary(
        location=live.location,
        model=live.id,
        examples=len(live.read_examples()),
        trained=[],
        kept=list(live.classes),
        dropped=[],
        classes=live.figures(),
        too_small=[name for name, each in live.classes.items() if each.too_small],
        refresh_advised=False,
        seconds=round(seconds, 2),
        background=live.background.images if live.background else 0,
        audit={},
        worse=dict(worse or {}),
        held_back=live.held_back.id if worse and live.held_back else None,
        rolled_back=not worse,
    )


def summary_of(
    model: Model, plan: TrainingPlan, audited: Mapping[str, AuditOutcome], asked: int, seconds: float
) -> TrainSummary:
    facts, trained = plan.facts, plan.to_train
    small = [name for name, entry in model.classes.items() if entry.too_small]
    unmatched = model.teaching.unmatched() if model.teaching else []
    if small and trained:
        risk = "too few examples to catch foreign images, which may get their label instead of unknown"
        log.warning("These classes have %s: %s. Give each at least %d.", risk, ", ".join(small), ENOUGH_EXAMPLES)
    if unmatched:
        log.warning(
            "No image that the teacher saw matches %s. Describe such a word otherwise with --words FILE.csv. "
            "The teacher looks again when the collection has doubled.",
            abridged(unmatched, 20),
        )
    if facts.previous and facts.previous.recipe != facts.recipe:
        _warn_of_new_recipe(model, plan)
    if due := sorted(filter(plan.is_due, plan.frozen)):
        log.info("These classes are frozen, and would otherwise have been trained: %s.", abridged(due, 20))
    written = {label for example in facts.images.from_source.values() for label in example.labels}
    for label in sorted(written & facts.log.renamed.keys()):
        log.info("The examples of %s count as %s, to which it was renamed.", label, facts.log.name(label))
    if dropped := sorted(written & facts.log.dropped):
        log.info("These classes have examples, but stay dropped until --restore: %s.", abridged(dropped, 20))
    return TrainSummary(
        location=model.location,
        model=model.id,
        examples=len(plan.examples),
        trained=trained,
        kept=[name for name in model.classes if name not in trained],
        dropped=[name for name in (facts.previous.classes if facts.previous else ()) if name not in model.classes],
        classes=model.figures(),
        too_small=small,
        refresh_advised=bool(due),
        seconds=round(seconds, 2),
        background=model.background.images if model.background else 0,
        audit={name: asdict(outcome) for name, outcome in audited.items()},
        model_labelled=sum(example.model_labelled for example in plan.examples),
        teacher_asked=asked,
        unmatched_words=unmatched,
        label_accounts=dict(facts.label_accounts),
    )


def _warn_of_new_recipe(model: Model, plan: TrainingPlan) -> None:
    facts, found = plan.facts, {example.digest for example in plan.labelled}
    trained_before = facts.log.images & (facts.earlier_examples or facts.log.images)
    if lost := sorted(path for key in trained_before - found for path in facts.log.standing(key)[-1].paths[:1]):
        log.warning(
            "%d labelled images, such as %s, no longer train: they are gone, or in no index of the new recipe. "
            "Their labels stay in the log, and count again when the images are indexed.",
            *(len(lost), lost[0]),
        )
    if by_hand := [name for name, threshold in model.thresholds.items() if threshold.by_hand]:
        text = "These thresholds were set by hand, and stay, but the new recipe gives other scores: %s. Check them."
        log.warning(text, abridged(by_hand, 20))
