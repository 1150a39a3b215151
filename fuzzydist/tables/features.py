"""From an index's rows to the arrays that the mathematics takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fuzzydist.descriptors.recipe import Descriptors, Recipe, position_values
from fuzzydist.fuzzy.features import Features, IntArray
from fuzzydist.sources.listing import table_of
from fuzzydist.tables.schema import INDEX

DESCRIPTOR_COLUMNS = ["vector", "local", "positions"]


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
    return features_of(index_rows([found.columns()]), recipe)


def index_rows(records: Sequence[Mapping[str, Any]]) -> pa.Table:
    return table_of(INDEX, len(records), {name: [record.get(name) for record in records] for name in INDEX.names})


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` copies even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _joined(column: pa.ChunkedArray) -> tuple[Any, IntArray]:
    """Return a binary column's values as one buffer, and where each starts and the last ends."""
    array = _one_array(column)
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32)[array.offset : array.offset + len(array) + 1].astype(np.int64)
    return memoryview(data or b"")[bounds[0] : bounds[-1]], bounds - bounds[0]
