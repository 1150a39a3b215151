"""The interface of a source: it recognises its kind of location, and lists each image there once."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.options import SourceOptions
from fuzzydist.sources.listing import LISTING, Record, table_of
from fuzzydist.sources.member_cache import ContainerFile, MemberCache, Members
from fuzzydist.storage.scratch import scratch

IMAGE_SUFFIXES = tuple(".jpg .jpeg .png .webp .tif .tiff .bmp .gif .avif .heic .heif .hif .jpe .jfif".split())  # noqa: SIM905
MAX_BYTES = 1_000_000_000  # of one image's file
BATCH_ROWS = 2048
_MOST_GAPS = 1000


class Source(ABC):
    """A place that images come from. `passed_over`, `complete` and `gaps` describe the latest listing."""

    description: ClassVar[str]  # for error messages, such as "a folder"
    suffixes: ClassVar[tuple[str, ...]] = ()  # of its files, in lower case
    holds_vectors: ClassVar[bool] = False  # whether its rows are the user's own vectors, and not images
    is_index: ClassVar[bool] = False  # whether its rows already have their descriptors
    when_empty = "holds no images. Check the path"  # follows the location in an error message
    warns_of_missing: ClassVar[bool] = True  # whether a listed file that is not there may be a mistyped path
    vector_length: int | None = None

    def __init__(self, location: str, options: SourceOptions | None = None, cache: MemberCache | None = None) -> None:
        self.location, self.options, self.cache = location, options or SourceOptions(), cache or MemberCache()
        self.start_listing()

    @classmethod
    def accepts(cls, location: str, is_file: bool) -> bool:
        return is_file and location.lower().endswith(cls.suffixes)

    def start_listing(self) -> None:
        self.passed_over = 0
        self.complete = True  # False if a part could not be listed; then no image counts as gone
        self.gaps: list[str] = []  # key prefixes behind a broken link or container; those images do not count as gone

    def note_gap(self, start: str) -> None:
        if len(self.gaps) < _MOST_GAPS:
            self.gaps.append(start)
        else:
            self.complete = False

    @abstractmethod
    def batches(self) -> Iterator[pa.Table]:
        """Yield tables of the `LISTING` schema."""

    def batch(self, records: list[Record]) -> pa.Table:
        columns = {name: [record.get(name) for record in records] for name in set().union(*records)}
        return table_of(LISTING, len(records), columns | {"source": [self.location] * len(records)})

    def batched(self, records: Iterable[Record], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        stream = iter(records)
        while chunk := list(itertools.islice(stream, rows)):
            yield self.batch(chunk)

    def grouped(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        """Group records by `uri`, in bounded memory. A manifest has one row for each label of an image."""
        with scratch() as space:
            space.put("lines", LISTING, self.batched(records))
            space.derive("sorted", "SELECT * EXCLUDE file_row_number FROM lines ORDER BY uri, file_row_number")
            in_order = (record for part in space.read("sorted") for record in part.to_pylist())
            yield from (list(group) for _, group in itertools.groupby(in_order, lambda record: record["uri"]))


def merge_labels(records: list[Record]) -> Record:
    """Return the first record of an image, with the labels of all its records and the first group that they name."""
    labels = sorted({label for record in records for label in record["source_labels"]})
    group = next((record["group"] for record in records if record.get("group")), None)
    return records[0] | {"source_labels": labels, "group": group}


def preview_labels(source: Source, *, whole: bool) -> set[str] | None:
    """Refuse a source that has no images, and return its labels: all of them if `whole`, or else the first few.

    Nothing is written and no container is read, so the answer is None for a source with containers.
    """
    containers: list[ContainerFile] = []

    def note(_: object, files: list[ContainerFile]) -> list[tuple[ContainerFile, Members]]:
        containers.extend(files)
        return []

    source = copy.copy(source)
    source.cache = MemberCache(distribute=note)
    labels: set[str] = set()
    seen = 0
    for batch in source.batches():
        seen += len(batch)
        labels.update(pc.unique(pc.list_flatten(batch["source_labels"])).to_pylist())
        if containers or (seen and not whole):
            break
    if not (seen or containers):
        raise FuzzydistError(f"{source.location} {source.when_empty}.")
    return None if containers else labels
