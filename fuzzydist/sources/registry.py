"""The kinds of source, and telling which of them a location is."""

from collections.abc import Iterable
from pkgutil import resolve_name

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.option_kinds import split_names
from fuzzydist.options import SourceOptions
from fuzzydist.sources.container_registry import CONTAINERS
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.passed_over import remedy_for
from fuzzydist.sources.source import Source
from fuzzydist.storage.base import kind_of
from fuzzydist.storage.location import is_a_file, storage

# These are asked in turn, with the containers between the two lists. The first that recognises a location is taken.
DATA_SETS = [
    "fuzzydist.sources.annotations.source:AnnotatedImages",
    "fuzzydist.sources.annotations.source:SplitFolders",
]
SOURCES = [
    "fuzzydist.sources.manifest:Manifest",
    "fuzzydist.sources.folder:Folder",
    "fuzzydist.sources.folder:OneImage",
    "fuzzydist.sources.vectors:VectorTable",
]


def open_source(location: str, options: SourceOptions, cache: MemberCache, *, vectors: bool = False) -> Source:
    """Return the source at a location. With `vectors`, only a table of vectors is accepted."""
    if options.key_by_id and not vectors:
        raise UsageError("--key-by-id is for tables of vectors. Add --descriptor vectors, or leave it out.")
    is_file = is_a_file(location)
    if not is_file and next(storage(location).children(location), None) is None:
        raise FuzzydistError(f"{location} does not exist, or holds no images. Check the path.")
    every_kind = map(resolve_name, [*DATA_SETS, *CONTAINERS, *SOURCES])
    kinds: list[type[Source]] = [kind for kind in every_kind if kind.holds_vectors == vectors]
    for kind in kinds:
        if kind.recognises(location, is_file, options, cache):
            return kind(location, options, cache)
    *others, last = (kind.description for kind in kinds)
    remedy = f"Name {', '.join(others)}, or {last}" if others else f"Name {last}"
    if vectors:
        raise FuzzydistError(f"{location} is not a table of vectors. {remedy}.")
    raise FuzzydistError(f"{location} is not a source. {remedy_for(kind_of(location.rpartition('/')[2])) or remedy}.")


def require_label_columns_used(options: SourceOptions, sources: Iterable[Source]) -> None:
    if split_names(options.label_columns) and not any(source.takes_label_columns for source in sources):
        raise UsageError("--label-columns is for manifests and tables of vectors. Name one, or leave it out.")
