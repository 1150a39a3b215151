"""The interface of a source: it recognises its kind of location, and lists each image there once."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.options import SourceOptions
from fuzzydist.sources.accounts.account import Account
from fuzzydist.sources.listing import LISTING, Record, table_of
from fuzzydist.sources.member_cache import ContainerFile, MemberCache, Members
from fuzzydist.sources.passed_over import EXCLUDED, by_kind, remedies
from fuzzydist.sources.patterns import PathFilter
from fuzzydist.storage.scratch import scratch

MAX_BYTES = 1_000_000_000  # of one image's file
BATCH_ROWS = 2048
_MOST_GAPS = 1000


class Source(ABC):
    """A place that images come from. What `start_listing` resets describes the latest listing."""

    description: ClassVar[str]  # for error messages, such as "a folder"
    suffixes: ClassVar[tuple[str, ...]] = ()  # of its files, in lower case
    holds_vectors: ClassVar[bool] = False  # whether its rows are the user's own vectors, and not images
    takes_label_columns: ClassVar[bool] = False
    is_index: ClassVar[bool] = False  # whether its rows already have their descriptors
    when_empty = "holds no images. Check the path"  # follows the location in an error message
    warns_of_missing: ClassVar[bool] = True  # whether a listed file that is not there may be a mistyped path
    vector_length: int | None = None
    rechecks_archived = False  # whether to ask the storage about the images that a manifest calls archived

    def __init__(self, location: str, options: SourceOptions | None = None, cache: MemberCache | None = None) -> None:
        self.location, self.options, self.cache = location, options or SourceOptions(), cache or MemberCache()
        self.start_listing()

    @classmethod
    def recognises(cls, location: str, is_file: bool, options: SourceOptions, cache: MemberCache) -> bool:
        """Whether a location is of this kind. That may depend on the options, and on what the cache knows already."""
        return is_file and location.lower().endswith(cls.suffixes)

    def start_listing(self) -> None:
        self.passed_over: Counter[str] = Counter()  # by kind
        self.account = Account()
        self.prunes_below = ""  # only an image whose key starts with this can count as gone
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

    def removed_sources(self, among: Iterable[str]) -> list[str]:
        """Return the sources of which this is an index, and from which it has removed rows."""
        return []

    def empty_error(self) -> FuzzydistError:
        found = [f"Passed over: {by_kind(self.passed_over)}.", *remedies(self.passed_over)] if self.passed_over else []
        return FuzzydistError(" ".join([f"{self.location} {self.when_empty}.", *found]))

    def filtered(self, listing: pa.Table, paths: PathFilter) -> pa.Table:
        taken = paths.taken(listing)
        self.passed_over += Counter({EXCLUDED: len(listing) - len(taken)})
        return taken

    def batch(self, records: list[Record]) -> pa.Table:
        columns = {name: [record.get(name) for record in records] for name in set().union(*records)}
        return table_of(LISTING, len(records), columns | {"source": [self.location] * len(records)})

    def batched(self, records: Iterable[Record], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        stream = iter(records)
        while chunk := list(itertools.islice(stream, rows)):
            yield self.batch(chunk)

    def grouped(self, batches: Iterable[pa.Table]) -> Iterator[list[Record]]:
        """Group records by `uri`, in bounded memory. A manifest has one row for each label of an image."""
        with scratch() as space:
            space.put("lines", LISTING, batches)
            space.derive("sorted", "SELECT * EXCLUDE file_row_number FROM lines ORDER BY uri, file_row_number")
            in_order = (record for part in space.read("sorted") for record in part.to_pylist())
            yield from (list(group) for _, group in itertools.groupby(in_order, lambda record: record["uri"]))


def merge_labels(records: list[Record]) -> Record:
    """Return the first record of an image, with the labels of all its records and the first group that they name."""
    labels = sorted({label for record in records for label in record["source_labels"]})
    group = next((record["group"] for record in records if record.get("group")), None)
    none_of_these = not labels and any(record.get("none_of_these") for record in records)
    return records[0] | {"source_labels": labels, "group": group, "none_of_these": none_of_these or None}


def preview_labels(source: Source, *, whole: bool, account: Account | None = None) -> set[str] | None:
    """Refuse a source that has no images, and return its labels: all of them if `whole`, or else the first few.

    The empty label stands for "none of these". The source's account is added to `account`.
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
        labels.update([""] if batch["none_of_these"].null_count < len(batch) else [])
        if containers or (seen and not whole):
            break
    if account:
        account.extend(source.account.lines())
    if not (seen or containers):
        raise source.empty_error()
    return None if containers else labels
