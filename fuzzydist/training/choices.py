"""Choosing a training's options and classes, from what the user gives and what the model has."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.methods.registry import default_options, method_of
from fuzzydist.models.model import Model
from fuzzydist.options import MethodOptions, RankingOptions, TrainingOptions, split_names
from fuzzydist.sources.labels.files import require_distinct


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
    return options, ranking


def choose_classes(labels: list[str], options: TrainingOptions, previous: Model | None, where: str) -> list[str]:
    """Return the classes that the model should have, out of the `labels` of the examples in `where`."""
    existing = list(previous.classes) if previous else []
    named, dropped = split_names(options.classes, labels), split_names(options.drop, [*labels, *existing])
    if not labels:
        raise FuzzydistError(
            f"{where} has no labelled images. Put them in one folder per class, or give a label column or --labels."
        )
    for name in named:
        if name not in labels:
            raise FuzzydistError(f"No example has the label {name!r}. {_nearest(name, labels)}")
    for name in dropped:
        # A nightly job goes on naming a class that is long gone, so only a likely misspelling is refused.
        if name not in (*labels, *existing) and get_close_matches(name, [*labels, *existing], cutoff=0.8):
            raise FuzzydistError(f"There is no class {name!r} to drop. {_nearest(name, [*labels, *existing])}")
    classes = sorted(set(named or labels) - set(dropped))
    require_distinct(classes)
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no class left"
        raise FuzzydistError(f"{where} gives {found}, and training needs two. Add a folder or label for another class.")
    if not options.refresh and (lost := [name for name in existing if name not in (*classes, *dropped)]):
        raise FuzzydistError(
            f"The model would lose {', '.join(lost)}, of which it is given no examples. "
            f"Give them again, or add --drop {','.join(lost)}."
        )
    return classes


def _nearest(name: str, labels: list[str]) -> str:
    close = get_close_matches(name, labels, 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(labels[:10])}."
