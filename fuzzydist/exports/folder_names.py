"""Names for files and folders that every common file system accepts, and that lead nowhere else."""

import itertools
import posixpath
import re
import unicodedata
from collections.abc import Iterable

from fuzzydist.storage.base import digest

_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$')
_MOST_BYTES, _MOST_SUFFIX = 180, 10


def folder_name(tag: str) -> str:
    """Return the tag itself if it can be. A name that had to change ends in a hash, so that no two tags share it."""
    name = _safe(tag)
    return name if name and name == tag else f"{name}-{_hash(tag)}"


class FileNames:
    """Hands out names that are new to a folder, also where the file system ignores case."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(map(_folded, taken))

    def new(self, wished: str, uri: str) -> str:
        stem, suffix = posixpath.splitext(wished)
        stem, suffix = _safe(stem), "." + _safe(suffix[1:_MOST_SUFFIX]) if suffix else ""
        others = (f"{stem}-{_hash(uri + str(number or ''))}{suffix}" for number in itertools.count())
        name = next(
            each for each in itertools.chain([stem + suffix], others) if each and _folded(each) not in self._taken
        )
        self._taken.add(_folded(name))
        return name


def _safe(text: str) -> str:
    return _UNSAFE.sub("_", text.encode()[:_MOST_BYTES].decode(errors="ignore"))


def _hash(text: str) -> str:
    return digest(text.encode())[:8]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
