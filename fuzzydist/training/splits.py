"""Noticing that the folders of a data set's splits are about to be trained as classes."""

import logging
import re
from collections.abc import Callable, Collection

from fuzzydist.errors import FuzzydistError
from fuzzydist.models.model import Model
from fuzzydist.options import TrainingOptions
from fuzzydist.storage.location import is_a_file

log = logging.getLogger(__name__)

_SPLIT = re.compile(
    r"(?:[a-z]+[-_])?(train(?:ing|val)?|val(?:id|idation)?|test(?:ing)?|dev|eval)(?:[-_ ]?(?:\d+|set))?"
)


def require_no_splits(
    classes: Collection[str], asked: TrainingOptions, previous: Model | None, find_source: Callable[[], str]
) -> None:
    """Refuse `classes` that are a source's splits. `train` alone may be the vehicle, and only gets a warning."""
    splits = {name: found[1] for name in sorted(classes) if (found := _SPLIT.fullmatch(name.casefold()))}
    training = next((name for name, kind in splits.items() if kind.startswith("train")), None)
    has_several = len({kind[:3] for kind in splits.values()}) > 1
    is_whole_level = len(splits) == len(classes) and (has_several or training is not None)
    is_known = previous is not None and splits.keys() <= previous.classes.keys()
    if asked.classes or not (is_whole_level or (training and has_several)) or (is_known and not has_several):
        return
    source, split = find_source(), training or min(splits)
    choice = f"add --include '{split}/*' --label-depth 2" if is_a_file(source) else f"name {source}/{split}"
    message = (
        f"{source} gives the labels {', '.join(splits)}, which look like a data set's splits. To learn from one split, "
        f"{choice}; to learn from all, index with --label-depth 2. If they are classes, name them with --classes."
    )
    if has_several and not is_known:
        raise FuzzydistError(message)
    log.warning("%s", message)
