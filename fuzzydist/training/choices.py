"""Choosing a training's options and classes, from what the user gives and what the model has."""

import shlex
from collections.abc import Collection, Mapping, Sequence

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.methods.registry import default_options, method_of
from fuzzydist.labels.log import LabelLog
from fuzzydist.labels.wishes import nearest_name
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import split_names
from fuzzydist.options import MethodOptions, RankingOptions, ThresholdOptions, TrainingOptions
from fuzzydist.settings import Settings
from fuzzydist.sources.labels.files import require_distinct


def choose_options(settings: Settings, previous: Model | None, recipe: Recipe) -> tuple[MethodOptions, RankingOptions]:
    """Return the options that were set, over those of the existing model, over the defaults."""
    options = settings.over(previous.options if previous else default_options(bool(recipe.local_bytes)))
    ranking = settings.over(previous.ranking if previous else RankingOptions())
    ranking.check()
    method = method_of(options)
    if method.needs_local and not recipe.local_bytes:
        raise UsageError(f"The rules need local descriptors, which an index of {recipe} lacks. Use --method fqrc.")
    if settings.training.attributes and not method.uses_attributes:
        raise UsageError("The rules use no attributes. Leave out --attributes, or use --method fqrc or merged.")
    thresholds = settings.thresholds
    thresholds.check()
    if (thresholds.audit or thresholds.threshold) and not method.is_calibrated:
        raise UsageError(
            "A --paper model tags as its paper does, with no thresholds. Leave out --audit and --threshold."
        )
    return options, ranking


class ClassChoice:
    def __init__(
        self, asked: TrainingOptions, log: LabelLog, previous: Model | None, where: str, unmatched: Sequence[str] = ()
    ) -> None:
        """The examples are in `where`. The `unmatched` words have none, and may be named all the same."""
        self._asked, self._log, self._where, self._unmatched = asked, log, where, unmatched
        self._existing = previous.classes if previous else {}
        frozen = list(map(log.name, split_names(asked.freeze, list(self._existing))))
        if frozen == ["all"] and "all" not in self._existing:
            frozen = list(self._existing)
        for name in frozen:
            if previous and name not in self._existing and name not in log.dropped:
                raise FuzzydistError(f"There is no class {name!r} to freeze. {nearest_name(name, [*self._existing])}")
        self.frozen = (self._existing.keys() & frozen) - log.dropped

    def classes(
        self, labels: Collection[str], vanished: Collection[str] = (), successor: Mapping[str, str] | None = None
    ) -> list[str]:
        """Return the classes that the model should have, out of the examples' `labels`.

        A class is never lost unasked, nor kept when its folder has `vanished`. The error names its `successor`.
        """
        log, known = self._log, sorted({*labels, *self.frozen})
        if not (known or self._unmatched or self._existing):
            raise FuzzydistError(
                f"{self._where} has no labelled images. Put them in one folder per class, or give a label column, "
                "--labels or --words."
            )
        named = list(map(log.name, split_names(self._asked.classes, known)))
        for name in named:
            if name in log.dropped and name not in split_names(self._asked.drop, known):
                raise FuzzydistError(f"The class {name!r} has been dropped. Add --restore {shlex.quote(name)}.")
            if name not in (*known, *self._unmatched, *log.dropped):
                raise FuzzydistError(f"No example has the label {name!r}. {nearest_name(name, known)}")
        if named:  # a class that has been applied from the page needs no change to the job
            named += self._existing.keys() & log.taught_on_page()
        classes = (set(named or known).intersection(known) | self.frozen) - log.dropped
        restored = split_names(self._asked.restore, known)
        if lacking := sorted(set(restored).difference(known, self._unmatched)):
            raise FuzzydistError(f"{lacking[0]!r} has no examples to be restored from. Give them, or its word, again.")
        vanished = set(vanished).difference(self.frozen, restored)
        if lost := [name for name in self._existing if name not in log.dropped and name not in classes - vanished]:
            taken_back = log.taken_back()  # a class needs no --drop if a person has taken all its examples from it
            if lost := [name for name in lost if name in classes or taken_back[name] < self._existing[name].examples]:
                raise self._loss(lost, sorted(classes - self._existing.keys()), successor or {}, classes)
        require_distinct(classes)
        if not classes:
            raise FuzzydistError(f"{self._where} gives no class left. Add a folder or label for another class.")
        return sorted(classes)

    def _loss(self, lost: list[str], new: list[str], successor: Mapping[str, str], left: set[str]) -> FuzzydistError:
        remedy = "Describe it otherwise" if set(lost) & set(self._unmatched) else "Give them again"
        renames = (f"{name}={successor.get(name) or (new[0] if len(new) == 1 else 'NEW')}" for name in lost[:5])
        flags = shlex.join(word for pair in renames for word in ("--rename", pair))
        others = ",".join(name for name in lost if name in left)
        return FuzzydistError(
            f"The model would lose {', '.join(lost)}, of which it is given no examples. {remedy}, or add "
            f"--drop {shlex.quote(','.join(lost))}. If it has another name now, add {flags}."
            + (f" To go on with the labels that are left, add --restore {shlex.quote(others)}." if others else "")
        )


def require_thresholds_known(asked: ThresholdOptions, classes: list[str]) -> None:
    for name in asked.threshold or ():
        if name not in classes:
            raise UsageError(f"There is no class {name!r} to set a threshold for. {nearest_name(name, classes)}")


def require_contrast(classes: list[str], has_other_images: bool, where: str) -> None:
    """Refuse a lone class, unless there are negatives or a background to tell it from."""
    if len(classes) == 1 and not has_other_images:
        raise FuzzydistError(
            f"{where} gives only one class, {classes[0]!r}, and nothing to tell it from. Add another class or word, "
            'a --background with other images, or "none of these" rows in a label file.'
        )
