"""Each class's threshold: kept from the model, set by hand, or set from an audit to promise a precision."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from fuzzydist.audits.answers import answered, listed_uris, read_answers
from fuzzydist.audits.estimates import ClassAudit, fewest_answers
from fuzzydist.audits.population import Population
from fuzzydist.audits.records import AuditRecord, read_records, record_of
from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.merge import TAG_THRESHOLD
from fuzzydist.models.entries import AuditFigures, Threshold
from fuzzydist.models.model import Model
from fuzzydist.options import ThresholdOptions
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import locate, parent
from fuzzydist.summary import abridged
from fuzzydist.tables.table import Table
from fuzzydist.training.facts import Facts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditOutcome:
    answers: int  # those that could be used
    promised: bool
    more_answers: int | None = None  # how many more would likely give the promise; None if no number would


@dataclass(frozen=True)
class Checked:
    """The end of an audit that the review page has drawn."""

    figures: AuditFigures
    threshold: float | None  # None if nothing is promised


class ThresholdPlan:
    """Reads the audit before anything is trained, so that a wrong file costs no work."""

    def __init__(self, asked: ThresholdOptions, facts: Facts, checked: Mapping[str, Checked] | None = None) -> None:
        self.asked, self.previous, self._renamed = asked, facts.previous, facts.log.renamed
        self.stored = facts.previous.thresholds if facts.previous else {}
        self.figures = dict(facts.previous.audits) if facts.previous else {}  # `settle` brings them up to date
        self._checked = checked or {}
        self.file = locate(self.asked.audit) if self.asked.audit else None
        listed = read_answers(self.file, self._renamed) if self.file else {}
        self.answers = answered(listed)
        self.audits: dict[str, ClassAudit] = {}
        # A promise that was made from the same answers stands, so that a growing collection moves no threshold.
        if self.file and self.previous and not all(map(self._is_settled, self.answers)):
            records = read_records(self.previous)
            own = [record for name, rows in listed.items() if (record := record_of(records, name, listed_uris(rows)))]
            # A nightly job goes on naming an audit whose images are long gone, so a recorded one is never refused.
            if results := _audited_results(self.previous, own or records, required=not own):
                self.audits = Population(results, self.previous).match(listed, self.file, refuse_all=not own)

    @property
    def digest(self) -> str | None:
        """It tells the thresholds and the audit that a job repeats from new ones."""
        asked = [self.asked.threshold, self.asked.precision, {name: self._digest(name) for name in self.answers}]
        return digest(json.dumps(asked, sort_keys=True).encode()) if any(asked) else None

    def settle(self, class_files: Mapping[str, str]) -> tuple[dict[str, Threshold], dict[str, AuditOutcome]]:
        """Return the thresholds of the classes with these files, and what the audit has shown for each class."""
        thresholds = {name: each for name, each in self.stored.items() if name in class_files}
        lost = [name for name, each in thresholds.items() if each.precision and each.class_file != class_files[name]]
        thresholds |= {name: replace(thresholds[name], precision=None) for name in lost}
        for name, checked in self._checked.items():
            self._apply_check(name, checked, class_files.get(name), thresholds)
        # These may name a word that has no class yet.
        asked = [(self._renamed.get(name, name), score) for name, score in (self.asked.threshold or {}).items()]
        by_hand = {name: self._by_hand(name, score) for name, score in asked if name in class_files}
        outcomes = {}
        for name, file in class_files.items() if self.file else ():
            if name not in by_hand:
                outcomes[name] = self._apply_audit(name, file, thresholds)
        if lost := [name for name in lost if name not in by_hand]:
            log.warning(
                "These classes were retrained, so their audited precision is no longer promised: %s. "
                "Their thresholds stay. Classify, and draw a new audit.",
                abridged(lost, 20),
            )
        self.figures = {
            name: each
            for name, each in sorted(self.figures.items())
            if each.class_file == class_files.get(name) and (each.obstacle or name not in by_hand)
        }
        return dict(sorted((thresholds | by_hand).items())), outcomes

    def _apply_check(
        self, name: str, checked: Checked, class_file: str | None, thresholds: dict[str, Threshold]
    ) -> None:
        stored, figures = thresholds.get(name), self.figures.get(name)
        if checked.figures.class_file != class_file:
            log.warning("%s was retrained after it was checked, so nothing is promised for it. Check it again.", name)
            return
        # An audit file that a nightly job goes on naming must not count as new.
        answers = (figures and figures.answers) or (stored and stored.answers) or None
        if checked.threshold is not None:
            if stored and stored.by_hand:
                log.warning(
                    "The threshold of %s had been set by hand. Take --threshold out of its job, if it is there.", name
                )
            thresholds[name] = Threshold(checked.threshold, checked.figures.asked, answers, class_file, is_checked=True)
        elif stored and stored.precision and stored.precision < checked.figures.asked:
            return  # the lower promise stands, with its figures
        elif stored:
            thresholds[name] = replace(stored, precision=None)
        self.figures[name] = replace(checked.figures, answers=answers)

    def _by_hand(self, name: str, score: float) -> Threshold:
        """The answers so far are noted, so that only new ones replace this threshold."""
        earlier = self.stored[name].answers if name in self.stored else None
        if name in self.stored and self.stored[name].precision:
            log.warning(
                "--threshold replaces the audited threshold of %s, so its precision is no longer promised.", name
            )
        return Threshold(score, answers=self._digest(name) if name in self.answers else earlier, by_hand=True)

    def _apply_audit(self, name: str, class_file: str, thresholds: dict[str, Threshold]) -> AuditOutcome:
        precision, stored = self.asked.precision, thresholds.get(name)
        assert precision
        is_known = bool(stored and stored.answers == self._digest(name))
        if stored and stored.precision and (name not in self.answers or self._is_settled(name)):
            return AuditOutcome(len(self.answers.get(name, ())), promised=stored.precision >= precision)
        if stored and stored.by_hand and (is_known or name not in self.answers):
            log.warning(
                "Nothing is promised for %s: its threshold was set by hand. New answers would replace it.", name
            )
            return AuditOutcome(0, promised=False)
        audit = self.audits.get(name)
        before = self.previous.classes.get(name) if self.previous else None
        is_retrained = before is None or before.file != class_file
        if is_retrained and name in self.answers:  # note the answers, or the next run would take them for current
            thresholds[name] = replace(stored or Threshold(TAG_THRESHOLD), answers=self._digest(name), class_file=None)
        if audit is None or is_retrained or (stored and is_known and stored.class_file != class_file):
            cause = "its answers are about earlier results" if name in self.answers else "it has no answers"
            needed = fewest_answers(precision)
            log.warning(
                "%s promises nothing for %s: %s. Audit at least %d of its tags.", self.file, name, cause, needed
            )
            return AuditOutcome(0, promised=False, more_answers=needed)
        figures = AuditFigures(
            class_file,
            precision,
            int(audit.tagged.sum()),
            int(audit.correct[audit.tagged].sum()),
            answers=self._digest(name),
        )
        if (score := audit.safe_threshold(precision)) is not None:
            lost, right = audit.tags_below(score)
            self.figures[name] = replace(figures, tags_lost=lost, right_tags_lost=right)
            thresholds[name] = Threshold(score, precision, self._digest(name), class_file)
            return AuditOutcome(len(audit.scores), promised=True)
        if stored and not is_known:  # the promise rested on other answers
            thresholds[name] = replace(stored, precision=None)
        more = audit.answers_needed(precision)
        self.figures[name] = replace(figures, obstacle=(obstacle := _obstacle(audit, precision, more)))
        log.warning("%s does not show a precision of %g for %s. %s.", self.file, precision, name, obstacle)
        return AuditOutcome(len(audit.scores), promised=False, more_answers=more)

    def _is_settled(self, name: str) -> bool:
        stored = self.stored.get(name)
        is_promised = stored and stored.precision and (stored.is_checked or stored.precision == self.asked.precision)
        return bool(stored and is_promised and stored.answers == self._digest(name))

    def _digest(self, name: str) -> str:
        return digest(json.dumps(sorted(self.answers.get(name, {}).items())).encode())


def _obstacle(audit: ClassAudit, precision: float, more_answers: int | None) -> str:
    tags, wrong = int(audit.sizes[1].sum()), int((audit.tagged & ~audit.correct).sum())
    if more_answers:
        total = len(audit.scores) + more_answers
        text = f"It needs about {more_answers:,} more answers: run `audit` with --per-class {total}"
    elif needed := audit.tags_needed(precision):
        cause = f"With {wrong:,} wrong, its {tags:,} tags are" if wrong else f"Its {tags:,} tags are"
        text = f"{cause} too few to rule out chance. That would take about {needed:,} such tags"
    else:
        text = "More answers would not help: too few of the images that it scores high are right"
    return f"{text}. These answers show {shown:g}" if (shown := audit.highest_promise(precision)) else text


def _audited_results(model: Model, records: list[AuditRecord], *, required: bool) -> Table | None:
    """Return the results of the latest of these audits, or else those beside the model, where `run` keeps them."""
    recorded = [record.results for record in sorted(records, key=lambda record: record.drawn, reverse=True)]
    for location in dict.fromkeys([*recorded, f"{parent(model.location)}/results"]):
        if table := Table.find(location, "results"):
            return table
    if required:
        raise FuzzydistError(
            f"No audit has been drawn from results of {model.location}. Classify with it, and run `fuzzydist audit`."
        )
    return None
