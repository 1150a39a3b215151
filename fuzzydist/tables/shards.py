"""Shards: the immutable Parquet files of a table."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.sources.listing import columns_of, table_of
from fuzzydist.storage.location import is_s3, storage
from fuzzydist.tables.delta.deletion_vectors import DeletionVector
from fuzzydist.tables.schema import COLUMNS

NAME = re.compile(r"shard-[0-9a-f]{32}\.parquet")
# A folder of an index, in which a reindex builds a table of the new recipe. Its shards stay there after the switch.
STAGING = re.compile(r"recipe-[0-9a-f]{12}")
STARTED = "started"  # a file in there, which each run of the reindex writes anew
# Without deletion vectors, changing one row rewrites its shard. So shards stay small.
FULL_BYTES = 32 << 20
FULL_ROWS = 32_768
_GROUP_BYTES = 8 << 20
_RUN_BYTES = 8 << 10  # a view of this many consecutive bytes costs less than their copy
_DICTIONARY_COLUMNS = ["source", "error", "error_kind", "model", "label", "ranking", "positions", "tagged_by"]
_DICTIONARY_COLUMNS += [f"{name}.list.element" for name in ("source_labels", "labels", "possible", "unsure")]
_DICTIONARY_COLUMNS += [f"{name}.key_value.key" for name in ("scores", "confidences")]


@dataclass(frozen=True)
class Shard:
    """A file without its `deleted` rows. They are in no count but `stored_rows`, and the others are numbered from 0."""

    table: str  # its table's location
    name: str
    size: int
    rows: int
    good: int  # rows without an error
    gone: int = 0  # rows that are marked as gone
    deleted: DeletionVector | None = None

    @property
    def uri(self) -> str:
        return f"{self.table}/{self.name}"

    @property
    def stored_rows(self) -> int:
        return self.rows + (self.deleted.count if self.deleted else 0)

    def values(self) -> tuple[Any, ...]:
        """Return all but the table's location, in a form that JSON can hold."""
        return astuple(self)[1:]

    @classmethod
    def of_values(cls, table: str, values: Sequence[Any]) -> Self:
        name, size, rows, good, gone, deleted = values
        return cls(table, name, size, rows, good, gone, DeletionVector(*deleted) if deleted else None)

    def places(self) -> NDArray[np.int64]:
        """Return where each row is in the file."""
        every = np.arange(self.stored_rows)
        return np.delete(every, self.deleted.rows(self.table)) if self.deleted else every


def write_shard(table: str, rows: pa.Table) -> Shard:
    """Write rows beside a table. They become part of it only when the shard is committed."""
    store = storage(table)
    if not is_s3(table) and next(store.children(f"{table}/_delta_log"), None) is None:
        # The write would succeed on the worker's own disk, where the driver could not find it.
        raise FuzzydistError(f"A worker cannot see {table}. Use S3, or a folder that every node mounts.")
    data = encoded_rows(rows)
    gone = len(rows) - rows["gone_at"].null_count if "gone_at" in rows.column_names else 0
    shard = Shard(table, f"shard-{uuid.uuid4().hex}.parquet", len(data), len(rows), rows["error"].null_count, gone)
    store.write(shard.uri, data)
    return shard


def encoded_rows(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows,
        sink,
        row_group_size=max(1, len(rows) * _GROUP_BYTES // max(rows.nbytes, 1)),
        compression="zstd",
        compression_level=1,
        use_dictionary=_DICTIONARY_COLUMNS,
        write_statistics=["uri", "label", "error_kind"],
        write_page_checksum=True,
        store_schema=False,
    )
    data: bytes = sink.getvalue().to_pybytes()
    return data


def read_shard(shard: Shard, columns: Sequence[str] | None = None) -> pa.Table:
    """Return the given columns, or else those that the shard was written with."""
    with _opened(shard.uri, shard.size) as file:
        rows = _conformed(file.read(columns, use_threads=False), columns or ())
    return _taken(rows, shard.places()) if shard.deleted else rows


def read_shard_rows(shard: Shard, rows: NDArray[np.integer], columns: Sequence[str] | None) -> Iterator[pa.Table]:
    """Yield a shard's rows with these ascending numbers."""
    return read_rows(shard.uri, shard.size, shard.places()[rows], columns)


def read_rows(uri: str, size: int, rows: NDArray[np.int64], columns: Sequence[str] | None) -> Iterator[pa.Table]:
    """Yield the rows at these ascending `Shard.places` of a file, reading only the row groups that hold them."""
    with _opened(uri, size) as file:
        start = 0
        for group in range(file.num_row_groups):
            count = file.metadata.row_group(group).num_rows
            wanted = rows[np.searchsorted(rows, start) : np.searchsorted(rows, start + count)] - start
            start += count
            if len(wanted):
                table = _conformed(file.read_row_group(group, columns, use_threads=False), columns or ())
                yield table if len(wanted) == count else _copied(table, wanted)


def _taken(rows: pa.Table, numbers: NDArray[np.int64]) -> pa.Table:
    """Return the rows with these ascending numbers. Wide columns are views, which keep all of `rows` in memory."""
    firsts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
    starts, lengths = numbers[firsts], np.diff(firsts, append=len(numbers))

    def of_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if column.null_count == len(column) >= len(numbers):
            return column[: len(numbers)]
        if column.get_total_buffer_size() * len(numbers) < _RUN_BYTES * len(starts) * len(column):
            return column.take(numbers)
        runs = map(column.slice, starts.tolist(), lengths.tolist())
        return pa.chunked_array([chunk for run in runs for chunk in run.chunks], column.type)

    return pa.table([*map(of_column, rows.columns)], schema=rows.schema)


def _copied(rows: pa.Table, numbers: NDArray[np.int64]) -> pa.Table:
    """Copying long runs is faster than `take`. A few rows must not keep their whole row group in memory."""
    is_most = len(numbers) > len(rows) / 2
    return _taken(rows, numbers).combine_chunks() if is_most else rows.take(numbers)


def _conformed(rows: pa.Table, columns: Sequence[str]) -> pa.Table:
    """Add as nulls the `columns` that are newer than the shard, and give maps their type in the schema."""
    for number, column in enumerate(rows.schema):
        if pa.types.is_map(column.type):  # Parquet names a map's entries after the column, which changes its type
            plain = pa.map_(column.type.key_type, column.type.item_type)
            rows = rows.set_column(number, column.name, rows[number].cast(plain))
    if set(columns) <= set(rows.column_names):
        return rows
    return table_of(pa.schema(map(COLUMNS.field, columns)), len(rows), columns_of(rows))


@contextmanager
def _opened(uri: str, size: int) -> Iterator[pq.ParquetFile]:
    damaged = "Restore it from a backup, or delete the table and run again"
    try:
        with storage(uri).open(uri, size) as file:
            yield pq.ParquetFile(file, pre_buffer=is_s3(uri), page_checksum_verification=True)
    except StorageError as error:
        if error.kind == ErrorKind.MISSING:
            raise StorageError(error.kind, "this shard of the table is missing", uri, damaged) from error
        raise
    except (pa.ArrowInvalid, OSError) as error:
        raise StorageError(ErrorKind.DAMAGED, "this shard of the table is damaged", uri, damaged) from error
