"""The names of folders that are part of a data set's layout, and no classes."""

import re

_SPLIT = re.compile(
    r"(?:[a-z]+[-_])?(train(?:ing|val)?|val(?:id|idation)?|test(?:ing)?|dev|eval)"
    r"(?:[-_ ]?(?:\d+|set|split|data(?:set)?|images|imgs))?"
)
_HOLDERS = re.compile(r"(jpeg)?images|imgs?|data(set)?|masks|segmentation(class|object)|obj_[a-z]+_data")


def split_kind(name: str) -> str | None:
    """Return `tra`, `val`, `tes` and so on for the name of a split, and None for any other."""
    found = _SPLIT.fullmatch(name.casefold())
    return found[1][:3] if found and not only_holds_images(name) else None


def only_holds_images(name: str) -> bool:
    return bool(_HOLDERS.fullmatch(name.casefold()))
