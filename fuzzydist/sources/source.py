"""What every source is: a stream of listing batches, each image once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from fuzzydist.storage.scratch import scratch
from fuzzydist.tables.schema import LISTING, table_of

IMAGE_SUFFIXES = tuple(".jpg .jpeg .png .webp .tif .tiff .bmp .gif .avif .heic .heif .hif .jpe .jfif".split())  # noqa: SIM905
BATCH_ROWS = 2048
_MOST_GAPS = 1000

Record = dict[str, Any]  # a row of `LISTING`


class Source(ABC):
    """A place that images come from. The counts are those of the latest listing."""

    nothing = "holds no images. Check the path"  # what to say of an empty listing

    def __init__(self, location: str) -> None:
        self.location = location
        self.passed_over = 0
        self.complete = True  # False if a part could not be listed: then nothing is known to be gone
        self.gaps: list[str] = []  # how the keys behind a broken link or tar begin: those are not known to be gone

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
        waiting = []
        for record in records:
            waiting.append(record)
            if len(waiting) == rows:
                yield self.batch(waiting)
                waiting = []
        if waiting:
            yield self.batch(waiting)

    def grouped(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        """Bring the records of each `uri` together, in bounded memory: a file has a row per image and label."""
        with scratch() as space:
            space.put("lines", LISTING, self.batched(records))
            space.derive("sorted", "SELECT * EXCLUDE file_row_number FROM lines ORDER BY uri, file_row_number")
            group: list[Record] = []
            for part in space.read("sorted"):
                for record in part.to_pylist():
                    if group and record["uri"] != group[0]["uri"]:
                        yield group
                        group = []
                    group.append(record)
            if group:
                yield group


def merged(group: list[Record]) -> Record:
    """Return the first record of an image, with the labels of them all."""
    return group[0] | {"source_labels": sorted({label for record in group for label in record["source_labels"]})}
