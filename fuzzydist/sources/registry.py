"""The kinds of source, and telling which of them a location is."""

import re
from collections.abc import Iterable
from pkgutil import resolve_name

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.options import SourceOptions, split_names
from fuzzydist.sources.container import Container
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.source import Source
from fuzzydist.storage.location import storage

# Each class is imported when it is first used. Of those that accept a location, the first is taken.
SOURCES = [
    "fuzzydist.sources.folder:Folder",
    "fuzzydist.sources.folder:OneImage",
    "fuzzydist.sources.tar:Tar",
    "fuzzydist.sources.manifest:Manifest",
    "fuzzydist.sources.vectors:VectorTable",
]


def open_source(location: str, options: SourceOptions, cache: MemberCache, *, vectors: bool = False) -> Source:
    """Return the source at a location. With `vectors`, only a table of vectors is accepted."""
    if split_names(options.label_columns) and not vectors:
        raise UsageError("--label-columns is for tables of vectors. Add --descriptor vectors.")
    store = storage(location)
    # On S3 a prefix and an object may share a name, so only a name with a dot is looked up as a file.
    is_file = ("." in location.rpartition("/")[2] or location.startswith("/")) and store.stat(location) is not None
    if not is_file and next(store.children(location), None) is None:
        raise FuzzydistError(f"{location} does not exist, or holds no images. Check the path.")
    kinds: list[type[Source]] = [kind for kind in map(resolve_name, SOURCES) if kind.holds_vectors == vectors]
    for kind in kinds:
        if kind.accepts(location, is_file):
            return kind(location, options, cache)
    accepted = ", or ".join(kind.description for kind in kinds)
    raise FuzzydistError(f"{location} is not {'a table of vectors' if vectors else 'a source'}. Name {accepted}.")


def container_kinds() -> dict[str, type[Container]]:
    """Return the kinds of container, by the suffix of their files."""
    kinds = (kind for kind in map(resolve_name, SOURCES) if issubclass(kind, Container))
    return {suffix: kind for kind in kinds for suffix in kind.suffixes}


def split_key(uri: str, suffixes: Iterable[str]) -> tuple[str, str] | None:
    """Split the key `FILE#NAME`, if the file has one of the suffixes. A "#" anywhere else is part of a path."""
    found = "#" in uri and re.search(f"({'|'.join(map(re.escape, suffixes))})#", uri, re.IGNORECASE)
    return (uri[: found.end() - 1], uri[found.end() :]) if found else None
