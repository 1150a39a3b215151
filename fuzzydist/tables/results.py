"""Building result rows from scores, and reading their lists and maps back."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.ranking import SYMBOLS, ranking_tokens
from fuzzydist.fuzzy.scorer import Scores
from fuzzydist.options import RankingOptions
from fuzzydist.sources.listing import KEYS, STRINGS, columns_of, table_of
from fuzzydist.tables.schema import PER_CLASS, RESULTS


def result_rows(
    keys: pa.Table, scores: Scores | None, classes: Sequence[str], ranking: RankingOptions, model: str
) -> pa.Table:
    """Return a result row for each row of `keys`. `scores` covers those without an error, if there are any."""
    columns = columns_of(keys.select(KEYS.names)) | {"model": pa.repeat(model, len(keys))}
    if scores is not None:
        scored = scored_columns(scores, classes, ranking)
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


def tagging_scores(rows: pa.Table, classes: Sequence[str]) -> FloatArray:
    """Return (rows, classes): the scores that a threshold is applied to. They are -1 where a class is ruled out."""
    return np.where(per_class(rows["confidences"], classes) > 0, per_class(rows["scores"], classes), np.float32(-1))


def scored_classes(rows: pa.Table) -> list[str]:
    """Return the sorted names of the classes that any of the rows has a score for."""
    return sorted({name for chunk in rows["scores"].chunks for name in pc.unique(chunk.keys).to_pylist()})


def label_mask(column: pa.ChunkedArray, names: Sequence[str]) -> BoolArray:
    """Return a (rows, names) mask from a column of label lists. Every label must be among the `names`."""
    lists = column.combine_chunks()
    name_numbers = pc.index_in(lists.flatten(), pa.array(names, pa.string()))
    mask = np.zeros((len(lists), len(names)), bool)
    mask[pc.list_parent_indices(lists).to_numpy(), name_numbers.to_numpy()] = True
    return mask


def scored_columns(scores: Scores, classes: Sequence[str], ranking: RankingOptions) -> pa.Table:
    """Return the columns of a result row that say what an image is."""
    names = pa.array(classes, pa.string())
    rows, count = scores.scores.shape
    offsets = np.arange(rows + 1, dtype=np.int32) * count
    keys = names.take(np.tile(np.arange(count), rows))
    possible = scores.possible
    # A possible class stays above 0 in 32 bits.
    confidences = np.where(possible, np.maximum(scores.confidences, np.finfo(np.float32).tiny), 0)
    symbols, named = ranking_tokens(scores.confidences, scores.order, ranking)
    words = pa.array([symbol + name for symbol in SYMBOLS for name in classes]).take((symbols * count + named).ravel())
    return pa.table(
        {
            "label": names.take(pa.array(scores.is_label.argmax(axis=1), mask=~scores.is_label.any(axis=1))),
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
