"""Noticing that folders of a data set's layout, such as its splits, are about to be trained as classes."""

import logging
from collections.abc import Callable, Collection

from fuzzydist.errors import FuzzydistError
from fuzzydist.models.model import Model
from fuzzydist.options import TrainingOptions
from fuzzydist.sources.annotations.folder_names import only_holds_images, split_kind
from fuzzydist.storage.location import is_a_file

log = logging.getLogger(__name__)


def require_real_classes(
    classes: Collection[str], asked: TrainingOptions, previous: Model | None, find_source: Callable[[], str]
) -> None:
    """Refuse such `classes` from a source, unless they are named. A model that has them already gets a warning."""
    splits = {name: kind for name in sorted(classes) if (kind := split_kind(name))}
    kinds = set(splits.values())
    is_new = previous is None or not previous.classes.keys() >= set(classes)
    if asked.classes or not classes:
        return
    if all(map(only_holds_images, classes)) and list(classes) != ["masks"]:  # those may be what people wear
        message, is_sure = _about_holders(find_source(), sorted(classes)), True
    elif len(kinds) > 1 and ("tra" in kinds or len(splits) == len(classes)):
        message, is_sure = _about_splits(find_source(), splits), True
    elif kinds == {"tra"} and len(splits) == len(classes) and is_new:  # `train` alone may be the vehicle
        message, is_sure = _about_splits(find_source(), splits), False
    else:
        return
    message += " To train them as classes all the same, name them with --classes."
    if is_sure and (previous is None or not previous.classes.keys() >= set(splits or classes)):
        raise FuzzydistError(message)
    log.warning("%s", message)


def _about_splits(source: str, splits: dict[str, str]) -> str:
    split = next((name for name, kind in splits.items() if kind == "tra"), min(splits))
    choice = f"unpack it and name its folder {split}" if is_a_file(source) else f"name {source}/{split}"
    return (
        f"{source} gives the labels {', '.join(splits)}, which look like a data set's splits. To learn from one split, "
        f"{choice}; to learn from the class folders in all of them, index with --label-depth 2."
    )


def _about_holders(source: str, names: list[str]) -> str:
    return (
        f"{source} gives no labels but the folder names {', '.join(names)}. If it has annotations, name their .json, "
        "their data.yaml or their folder, outside any zip. If its classes are folders, index with --label-depth 2. "
        "In Parquet, their column must be named label."
    )
