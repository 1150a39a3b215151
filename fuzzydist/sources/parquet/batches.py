"""Reading a user's Parquet file in batches, and refusing one that unpacks to far more than its size.

A file expands in two steps: its pages are decompressed, and then runs and references to a dictionary are written out.
The pages' headers give the first in advance. The second is measured, in batches that are too small to do harm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.sources.parquet.pages import Page, pages

MAX_RATIO = 50  # each of the limits gives way to this many times the size in the file, if that is more
FREE_PAGE_BYTES = 128_000_000  # for the pages that are open at once, one of each column
FREE_LIST_ITEMS = 5_000_000  # for a row group, since one row may have them all
ROW_BYTES = 128  # a row counts as at least this much, as even an empty one takes memory once it is listed


@dataclass
class Allowance:
    """How many bytes the values of one or more reads may take, once unpacked."""

    most: int
    used: int = 0


@dataclass(frozen=True)
class BoundedParquet:
    uri: str
    raw: IO[bytes]
    table: pq.ParquetFile
    size: int

    def batches(
        self, row_group: int, leaves: Sequence[str] | None, rows: int, allowance: Allowance
    ) -> Iterator[pa.RecordBatch]:
        """Yield at most `rows` at a time. `leaves` are paths in Parquet's own schema, or None for all columns."""
        widest_row = self._checked_row_bytes(row_group, leaves)
        rows = max(1, min(rows, FREE_PAGE_BYTES // max(widest_row, 1)))
        for batch in self.table.iter_batches(rows, [row_group], leaves, use_threads=False):
            allowance.used += max(_value_bytes(batch), ROW_BYTES * len(batch))
            self.require(allowance.used, allowance.most, "bytes of values")
            yield batch

    def packed_bytes(self, row_group: int) -> int:
        group = self.table.metadata.row_group(row_group)
        return min(self.size, sum(group.column(number).total_compressed_size for number in range(group.num_columns)))

    def require(self, found: int, most: int, unit: str) -> None:
        if found > most:
            cause = f"the Parquet file of {self.size:,} bytes unpacks to more than {most:,} {unit}"
            raise StorageError(ErrorKind.TOO_LARGE, cause, self.uri, "Write it in smaller parts and row groups")

    def _checked_row_bytes(self, row_group: int, leaves: Sequence[str] | None) -> int:
        """Check the pages of a row group. Return how much each row of a batch may add to the memory that they take."""
        group = self.table.metadata.row_group(row_group)
        columns = [
            (leaf, list(pages(self.raw, group.column(number))))
            for number, leaf in enumerate(self.table.schema)
            if leaves is None or leaf.path in leaves
        ]
        packed = sum(page.packed for _, found in columns for page in found)
        most = max(FREE_PAGE_BYTES, MAX_RATIO * min(packed, self.size))
        self.require(sum(max([leaf.length, *map(_memory, found)]) for leaf, found in columns), most, "bytes in pages")
        lists = [(leaf, found) for leaf, found in columns if leaf.max_repetition_level]
        # Lists are measured against the whole row group, because flags for a thousand classes pack into nothing.
        spare = MAX_RATIO * self.packed_bytes(row_group) if lists else 0
        self.require(sum(_values(found) for _, found in lists), max(FREE_LIST_ITEMS, spare), "items of lists")
        most_in_lists = max(FREE_PAGE_BYTES, spare)
        self.require(sum(page.unpacked for _, found in lists for page in found), most_in_lists, "bytes in lists")
        self.require(sum(self._repeated_bytes(row_group, *each) for each in lists), most_in_lists, "bytes in lists")
        is_whole_safe = sum(page.unpacked for _, found in columns for page in found) <= most
        return sum(_longest_value(leaf, found, only_repeated=is_whole_safe) for leaf, found in columns)

    def _repeated_bytes(self, row_group: int, leaf: pq.ColumnSchema, found: list[Page]) -> int:
        """Measure a column of lists without writing out its dictionary, one of whose entries may fill a whole list."""
        at_most = _values(found) * _longest_value(leaf, found, only_repeated=True)
        if leaf.length or at_most <= FREE_PAGE_BYTES // 8:
            return at_most
        if any(page.shares_prefixes for page in found):  # Arrow cannot read these as a dictionary
            return 0
        table = pq.ParquetFile(
            self.raw, metadata=self.table.metadata, read_dictionary=[leaf.path], pre_buffer=False, buffer_size=1 << 20
        )
        return sum(map(_value_bytes, table.iter_batches(4096, [row_group], [leaf.path], use_threads=False)))


def _memory(page: Page) -> int:
    """An entry of a dictionary takes up to 16 bytes, however short it is."""
    return max(page.unpacked, 16 * page.values * page.is_dictionary)


def _values(found: list[Page]) -> int:
    return sum(page.values for page in found if not page.is_dictionary)


def _longest_value(leaf: pq.ColumnSchema, found: list[Page], *, only_repeated: bool) -> int:
    """Return a bound on the length of a text or of bytes, or only of one that the file can give for many rows."""
    if leaf.physical_type != "BYTE_ARRAY":
        return int(leaf.length)
    sizes = (page.unpacked for page in found if page.is_dictionary or page.shares_prefixes or not only_repeated)
    return max(sizes, default=0)


def _value_bytes(values: pa.RecordBatch | pa.Array) -> int:
    """Return the size in memory, as if each dictionary of texts or bytes were written out."""
    if isinstance(values, pa.RecordBatch | pa.StructArray):
        return sum(map(_value_bytes, values.columns if isinstance(values, pa.RecordBatch) else values.flatten()))
    if isinstance(values, pa.ExtensionArray):
        return _value_bytes(values.storage)
    if isinstance(values, pa.DictionaryArray) and not pa.types.is_primitive(values.type.value_type):
        return int(pc.sum(pc.binary_length(values.dictionary).take(values.indices), min_count=0).as_py())
    return _value_bytes(values.values) if pa.types.is_nested(values.type) else int(values.nbytes)
