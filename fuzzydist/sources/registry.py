"""The kinds of source, and telling which of them a location is."""

from pkgutil import resolve_name

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.options import SourceOptions, split_names
from fuzzydist.sources.container_registry import CONTAINERS
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.source import Source
from fuzzydist.storage.location import storage

# After the containers, these are asked in turn. The first that accepts a location is taken.
SOURCES = [
    "fuzzydist.sources.folder:Folder",
    "fuzzydist.sources.folder:OneImage",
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
    every_kind = map(resolve_name, [*CONTAINERS, *SOURCES])
    kinds: list[type[Source]] = [kind for kind in every_kind if kind.holds_vectors == vectors]
    for kind in kinds:
        if kind.accepts(location, is_file):
            return kind(location, options, cache)
    accepted = ", or ".join(kind.description for kind in kinds)
    raise FuzzydistError(f"{location} is not {'a table of vectors' if vectors else 'a source'}. Name {accepted}.")
