"""Between a table's rows and the arrays that the mathematics takes and gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.descriptors.layout import LOCAL_BYTES, local_values, position_values
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.ranking import SYMBOLS, ranking_words
from fuzzydist.fuzzy.scorer import Scores
from fuzzydist.options import RankingOptions
from fuzzydist.tables.schema import KEYS, PER_CLASS, RESULTS, STRINGS, columns_of, table_of

DESCRIPTOR_COLUMNS = ["vector", "local", "positions"]


def features_of(rows: pa.Table, recipe: Recipe) -> Features:
    """Return the descriptors of good index rows. Without the column `local`, the images get none."""
    vectors = _one_array(rows["vector"]).flatten().to_numpy().reshape(len(rows), -1)
    if "local" not in rows.column_names or recipe.descriptor == "vectors":
        return Features.of_vectors(vectors)
    data, offsets = _joined(rows["local"])
    positions = position_values(_joined(rows["positions"])[0])
    return Features(vectors, local_values(recipe, data), positions, offsets // LOCAL_BYTES[recipe.descriptor])


def result_rows(
    keys: pa.Table, scores: Scores | None, classes: Sequence[str], ranking: RankingOptions, model: str
) -> pa.Table:
    """Return a result row for each row of `keys`. `scores` covers those without an error, if there are any."""
    columns = columns_of(keys.select(KEYS.names)) | {"model": pa.repeat(model, len(keys))}
    if scores is not None:
        scored = _scored(scores, classes, ranking)
        if len(scored) < len(keys):
            good = pc.is_null(keys["error"]).to_numpy(zero_copy_only=False)
            scored = scored.take(pa.array(np.cumsum(good) - 1, mask=~good))
        columns |= columns_of(scored)
    return table_of(RESULTS, len(keys), columns)


def per_class(column: pa.ChunkedArray, classes: Sequence[str]) -> FloatArray:
    """Return (rows, classes) from a map column, with 0 where a row lacks a class."""
    maps = column.combine_chunks().cast(pa.list_(pa.struct({"key": pa.string(), "value": pa.float32()})))
    entries = maps.flatten()
    places = pc.fill_null(pc.index_in(entries.field("key"), pa.array(classes, pa.string())), -1).to_numpy()
    values = np.zeros((len(maps), len(classes) + 1), np.float32)
    values[pc.list_parent_indices(maps).to_numpy(), places] = entries.field("value").to_numpy()
    return values[:, :-1]


def _scored(scores: Scores, classes: Sequence[str], ranking: RankingOptions) -> pa.Table:
    names = pa.array(classes, pa.string())
    rows, count = scores.scores.shape
    offsets = np.arange(rows + 1, dtype=np.int32) * count
    keys = names.take(np.tile(np.arange(count), rows))
    possible = scores.confidences > 0
    # A possible class stays above 0 in 32 bits.
    confidences = np.where(possible, np.maximum(scores.confidences, np.finfo(np.float32).tiny), 0)
    symbols, named = ranking_words(scores.confidences, scores.order, ranking)
    words = pa.array([symbol + name for symbol in SYMBOLS for name in classes]).take((symbols * count + named).ravel())
    return pa.table(
        {
            "label": names.take(pa.array(scores.order[:, 0], mask=~possible.any(axis=1))),
            "labels": _best_first(names, scores.tagged, scores.order),
            "possible": _best_first(names, possible, scores.order),
            "ranking": pc.binary_join(pa.ListArray.from_arrays(offsets, words), ""),
            "scores": pa.MapArray.from_arrays(offsets, keys, scores.scores.astype(np.float32).ravel(), PER_CLASS),
            "confidences": pa.MapArray.from_arrays(offsets, keys, confidences.astype(np.float32).ravel(), PER_CLASS),
        }
    )


def _best_first(names: pa.Array, chosen: BoolArray, order: IntArray) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(chosen.sum(axis=1))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, names.take(order[np.take_along_axis(chosen, order, axis=1)]), STRINGS)


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` copies even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _joined(column: pa.ChunkedArray) -> tuple[Any, IntArray]:
    """Return a binary column's values as one buffer, and where each starts and the last ends."""
    array = _one_array(column)
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32)[array.offset : array.offset + len(array) + 1].astype(np.int64)
    return memoryview(data or b"")[bounds[0] : bounds[-1]], bounds - bounds[0]
