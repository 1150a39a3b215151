"""The names of folders that are part of a data set's layout, and no classes, and the paths made of them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from urllib.parse import unquote

from fuzzydist.storage.location import is_s3, parent

_SPLIT = re.compile(
    r"(?:[a-z]+[-_])?(train(?:ing|val)?|val(?:id|idation)?|test(?:ing)?|dev|eval)"
    r"(?:[-_ ]?(?:\d+|set|split|data(?:set)?|images|imgs))?"
)
_HOLDERS = re.compile(r"(jpeg)?images|imgs?|data(set)?|masks|segmentation(class|object)|obj_[a-z]+_data")
_OF_PHOTOS = re.compile(r"(jpeg)?images?|imgs?|data|photos|pictures|pics|frames")
_OF_LABELS = re.compile(r"labels?|ann(otation)?s?|xmls?|txts?|jsons?")


def split_kind(name: str) -> str | None:
    """Return `tra`, `val`, `tes` and so on for the name of a split, and None for any other."""
    found = _SPLIT.fullmatch(name.casefold())
    return found[1][:3] if found and not only_holds_images(name) else None


def only_holds_images(name: str) -> bool:
    return bool(_HOLDERS.fullmatch(name.casefold()))


def holds_labels(name: str) -> bool:
    return bool(_OF_LABELS.fullmatch(name.casefold()))


def holds_photos(name: str) -> bool:
    return bool(_OF_PHOTOS.fullmatch(name.casefold()))


def is_layout(name: str) -> bool:
    return bool(split_kind(name)) or only_holds_images(name) or holds_labels(name)


def place_of(folder: str) -> tuple[str, ...]:
    """Return what a folder of annotations and that of their images share: `labels/val` is `images/valid`."""
    names = unicodedata.normalize("NFC", unquote(folder)).split("/")
    kept = (name for name in names if not (holds_labels(name) or holds_photos(name)))
    return tuple("val" if name in ("valid", "validation") else name for name in kept)


def twins(folder: str, is_old: Callable[[str], bool], new_names: Sequence[str]) -> list[str]:
    """Return a folder's path with one of its names replaced, starting with the last."""
    names = folder.split("/")
    first = 3 if is_s3(folder) else 0  # a bucket is no folder
    places = [at for at in reversed(range(first, len(names))) if is_old(names[at])]
    return ["/".join([*names[:at], new, *names[at + 1 :]]) for at in places for new in new_names]


def label_twins(folder: str) -> list[str]:
    return twins(folder, ("images", "Images").__contains__, ("labels", "Labels"))


def with_parents(folder: str, levels: int) -> list[str]:
    """Return a folder and up to `levels` above it, but none above a bucket."""
    folders = [folder]
    while len(folders) <= levels and parent(folders[-1]) not in ("s3:/", folders[-1]):
        folders.append(parent(folders[-1]))
    return folders


def name_of(uri: str) -> str:
    return uri.rpartition("/")[2]


def without_suffix(uri: str) -> str:
    return uri.rpartition(".")[0]
