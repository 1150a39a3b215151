"""Choosing a training's options and classes, from what the user gives and what the model has."""

import logging
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.methods.registry import default_options, method_of
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import split_names
from fuzzydist.options import MethodOptions, RankingOptions, ThresholdOptions, TrainingOptions
from fuzzydist.sources.labels.files import require_distinct

log = logging.getLogger(__name__)


def choose_options(
    given: Mapping[str, Any], previous: Model | None, recipe: Recipe
) -> tuple[MethodOptions, RankingOptions]:
    """Return the options that are `given`, over those of the existing model, over the defaults."""
    options = MethodOptions.of(given, previous.options if previous else default_options(bool(recipe.local_bytes)))
    ranking = RankingOptions.of(given, previous.ranking if previous else None)
    ranking.check()
    method = method_of(options)
    if method.needs_local and not recipe.local_bytes:
        raise UsageError(f"The rules need local descriptors, which an index of {recipe} lacks. Use --method fqrc.")
    if given.get("attributes") and not method.uses_attributes:
        raise UsageError("The rules use no attributes. Leave out --attributes, or use --method fqrc or merged.")
    thresholds = ThresholdOptions.of(given)
    thresholds.check()
    if (thresholds.audit or thresholds.threshold) and not method.is_calibrated:
        raise UsageError(
            "A --paper model tags as its paper does, with no thresholds. Leave out --audit and --threshold."
        )
    return options, ranking


def uses_source_labels(asked: bool | None, previous: Model | None, index: str) -> bool:
    """Unless it is told otherwise, a model from words remembers that the folders of its collection are not classes."""
    if asked is not None:
        return asked
    if previous is None or previous.teaching is None or previous.teaching.source_labels:
        return True
    if index != previous.indexes[0]:
        log.warning("This model takes no classes from folders. If those of %s are classes, add --source-labels.", index)
    return False


def choose_classes(
    labels: list[str],
    options: TrainingOptions,
    previous: Model | None,
    where: str,
    unmatched: Sequence[str] = (),
    given_up: Collection[str] = (),
) -> list[str]:
    """Return the classes that the model should have, out of the `labels` of the examples in `where`.

    The `unmatched` words have no examples. They may be named all the same.
    The `given_up` classes need no --drop if they have no examples left.
    """
    existing = list(previous.classes) if previous else []
    known = [*labels, *existing, *unmatched]
    named, dropped = split_names(options.classes, labels), split_names(options.drop, known)
    if not (labels or unmatched):
        raise FuzzydistError(
            f"{where} has no labelled images. Put them in one folder per class, or give a label column, --labels "
            "or --words."
        )
    for name in named:
        if name not in (*labels, *unmatched):
            raise FuzzydistError(f"No example has the label {name!r}. {_nearest(name, labels)}")
    for name in dropped:
        # A nightly job goes on naming a class that is long gone, so only a likely misspelling is refused.
        if name not in known and get_close_matches(name, known, cutoff=0.8):
            raise FuzzydistError(f"There is no class {name!r} to drop. {_nearest(name, known)}")
    classes = sorted(set(named or labels).intersection(labels) - set(dropped))
    require_distinct(classes)
    if not classes:
        raise FuzzydistError(f"{where} gives no class left. Add a folder or label for another class.")
    if not options.refresh and (lost := [name for name in existing if name not in (*classes, *dropped, *given_up)]):
        remedy = "Describe it otherwise" if set(lost) & set(unmatched) else "Give them again"
        raise FuzzydistError(
            f"The model would lose {', '.join(lost)}, of which it is given no examples. "
            f"{remedy}, or add --drop {','.join(lost)}."
        )
    return classes


def require_thresholds_known(asked: ThresholdOptions, classes: list[str]) -> None:
    for name in asked.threshold or ():
        if name not in classes:
            raise UsageError(f"There is no class {name!r} to set a threshold for. {_nearest(name, classes)}")


def require_contrast(classes: list[str], has_other_images: bool, where: str) -> None:
    """Refuse a lone class, unless there are negatives or a background to tell it from."""
    if len(classes) == 1 and not has_other_images:
        raise FuzzydistError(
            f"{where} gives only one class, {classes[0]!r}, and nothing to tell it from. Add another class or word, "
            'a --background with other images, or "none of these" rows in a label file.'
        )


def _nearest(name: str, labels: list[str]) -> str:
    close = get_close_matches(name, labels, 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(labels[:10])}."
