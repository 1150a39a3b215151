"""The kinds of container. Each is a source, and folders, label files and readers know it too."""

import re
from collections.abc import Iterable
from functools import cache
from pkgutil import resolve_name

from fuzzydist.sources.container import Container

CONTAINERS = [
    "fuzzydist.sources.containers.tar:Tar",
    "fuzzydist.sources.containers.zip:Zip",
    "fuzzydist.sources.containers.parquet:Parquet",
    "fuzzydist.sources.videos.video:Video",
]
_resolve = cache(resolve_name)


def container_kinds() -> dict[str, type[Container]]:
    """Return the kinds of container, by the suffix of their files."""
    return {suffix: kind for kind in map(_resolve, CONTAINERS) for suffix in kind.suffixes}


def split_key(uri: str, suffixes: Iterable[str]) -> tuple[str, str] | None:
    """Split the key `FILE#NAME`, if the file has one of the suffixes. A "#" anywhere else is part of a path."""
    endings = tuple(suffixes)
    marks = (mark.start() for mark in re.finditer("#", uri))
    return next(((uri[:at], uri[at + 1 :]) for at in marks if uri[:at].lower().endswith(endings)), None)
