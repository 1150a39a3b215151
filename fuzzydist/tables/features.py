"""An index's rows: finding them, and converting between them and the arrays that the mathematics takes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.descriptors.recipe import Descriptors, Recipe, position_values
from fuzzydist.fuzzy.features import BoolArray, Features, IntArray
from fuzzydist.sources.listing import table_of
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.shards import read_shard_rows
from fuzzydist.tables.table import Table

DESCRIPTOR_COLUMNS = ["vector", "local", "positions"]


class KeySet:
    """Keys to look for in shard after shard, at a cost that depends only on the shard."""

    def __init__(self, keys: Collection[str]) -> None:
        self._keys = set(keys)
        self._array = pa.array(list(self._keys), pa.string())

    def has(self, column: pa.ChunkedArray | pa.Array) -> BoolArray:
        """Return a mask of the column. Arrow is faster for few keys, but hashes them all again in each call."""
        if len(self._keys) <= len(column):
            return np.array(pc.is_in(column, self._array), bool)
        return np.fromiter(map(self._keys.__contains__, column.to_pylist()), bool, len(column))


def described_digests(rows: pa.Table) -> pa.ChunkedArray:
    """Return null for each row with an `error`. One that has lost its descriptors in a reindex keeps its digest."""
    return pc.if_else(rows["error"].is_null(), rows["digest"], None)


def features_of(rows: pa.Table, recipe: Recipe) -> Features:
    """Return the descriptors of good index rows. Without the column `local`, the images get none."""
    vectors = _one_array(rows["vector"]).flatten().to_numpy().reshape(len(rows), -1)
    if "local" not in rows.column_names or not recipe.local_bytes:
        return Features.of_vectors(vectors)
    data, offsets = _joined(rows["local"])
    positions = position_values(_joined(rows["positions"])[0])
    return Features(vectors, recipe.local_values(data), positions, offsets // recipe.local_bytes)


def as_features(found: Descriptors, recipe: Recipe) -> Features:
    """Return exactly the values that the image's row in an index would give."""
    vectors = found.vector.astype(np.float32)[None]
    if not recipe.local_bytes:
        return Features.of_vectors(vectors)
    local = recipe.local_values(found.local.tobytes())
    return Features(vectors, local, found.positions.astype(np.float32), np.array([0, len(local)]))


def index_table(records: Sequence[Mapping[str, Any]]) -> pa.Table:
    return table_of(INDEX, len(records), {name: [record.get(name) for record in records] for name in INDEX.names})


def find_rows(index: Table, key: str, values: Collection[str], columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yield, one at a time, the rows without an error whose column `key` has one of the `values`."""
    for rows in find_batches(index, key, values, columns):
        yield from (rows.slice(number, 1) for number in range(len(rows)))


def find_batches(index: Table, key: str, values: Collection[str], columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yield the rows of `find_rows` in batches."""
    wanted = KeySet(values)
    for shard, keys in index.scan([key, "error"]):
        numbers = np.flatnonzero(wanted.has(keys[key]) & keys["error"].is_null().to_numpy())
        if len(numbers):
            yield from read_shard_rows(shard, numbers, columns)


def stored_features(index: Table, uri: str) -> Features | None:
    return next((features_of(row, index.recipe) for row in find_rows(index, "uri", [uri], DESCRIPTOR_COLUMNS)), None)


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` copies even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _joined(column: pa.ChunkedArray) -> tuple[Any, IntArray]:
    """Return a binary column's values as one buffer, and where each starts and the last ends."""
    array = _one_array(column)
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32)[array.offset : array.offset + len(array) + 1].astype(np.int64)
    return memoryview(data or b"")[bounds[0] : bounds[-1]], bounds - bounds[0]
