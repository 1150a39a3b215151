"""Building result rows from scores, and reading their lists and maps back."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.ranking import SYMBOLS, first_ranked, ranking_text, ranking_tokens
from fuzzydist.fuzzy.scorer import Scores
from fuzzydist.options import RankingOptions
from fuzzydist.sources.listing import KEYS, STRINGS, columns_of, table_of
from fuzzydist.tables.schema import PER_CLASS, RESULTS

_TAGGERS = ["model", "person"]
_ENTRIES = pa.list_(pa.struct({"key": pa.string(), "value": pa.float32()}))


@dataclass(frozen=True)
class PersonalTags:
    """What people have said of a batch of images. Each array is (images, classes)."""

    decided: BoolArray
    given: BoolArray


@dataclass(frozen=True)
class UnsureCounts:
    """What the column `unsure` says of some scored rows."""

    classes: Counter[str] = field(default_factory=Counter)  # images by unsure class, whether they have a tag or not
    images: int = 0  # with any unsure class
    unknown: int = 0  # of those, the ones without a tag
    none_of_these: int = 0  # images with no tag and nothing unsure
    unrecorded: int = 0  # rows that an earlier release scored, which are in no other count

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        """Count rows that have `label` and `unsure`, and no error."""
        lengths = pc.list_value_length(rows["unsure"]).fill_null(-1).to_numpy()
        of_unknown = lengths[rows["label"].is_null().to_numpy()]
        names = pc.value_counts(pc.list_flatten(rows["unsure"])).to_pylist()
        masks = (lengths > 0, of_unknown > 0, of_unknown == 0, lengths < 0)
        return cls(Counter({each["values"]: each["counts"] for each in names}), *(int(mask.sum()) for mask in masks))

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def figures(self) -> dict[str, Any]:
        """Return the fields that summaries and run records have."""
        by_class = dict(self.classes.most_common())
        return {"unsure": by_class, "unknown_unsure": self.unknown, "none_of_these": self.none_of_these}


def unrecorded_note(rows: int) -> str:
    return (
        f"{rows:,} of the images were scored by an earlier release, which did not record what is unsure. "
        'To score them again, run `fuzzydist classify` with --redo "*".'
    )


def result_rows(keys: pa.Table, scored: pa.Table | None, model: str) -> pa.Table:
    """Return a result row for each row of `keys`. `scored` has the `scored_columns` of those without an error."""
    columns = columns_of(keys.select(KEYS.names)) | {"model": pa.repeat(model, len(keys))}
    if scored is not None:
        if len(scored) < len(keys):
            good = pc.is_null(keys["error"]).to_numpy(zero_copy_only=False)
            scored = scored.take(pa.array(np.cumsum(good) - 1, mask=~good))
        columns |= columns_of(scored)
    return table_of(RESULTS, len(keys), columns)


def with_model_tags(rows: pa.Table) -> pa.Table:
    """Put the model's own tags in `label` and `labels` where a person has decided them. It takes `model_labels`."""
    own = rows["model_labels"]
    if own.null_count == len(rows):
        return rows
    labels = pc.coalesce(own, rows["labels"])
    first = pc.list_element(pc.list_slice(labels, 0, 1, return_fixed_size_list=True), 0)
    return pa.table(columns_of(rows) | {"labels": labels, "label": first})


def per_class(column: pa.ChunkedArray, classes: Sequence[str], missing: float = 0) -> FloatArray:
    """Return (rows, classes) from a map column, with `missing` where a row lacks a class."""
    lengths, keys, numbers = _entries(column)
    names = pa.array(classes, pa.string())
    shared = _shared_keys(lengths, keys)
    if shared is not None and shared.equals(names) and lengths.all():
        return numbers.reshape(len(lengths), len(classes)).copy()
    places = pc.fill_null(pc.index_in(keys if shared is None else shared, names), -1).to_numpy()
    values = np.full((len(lengths), len(classes) + 1), missing, np.float32)
    if shared is None:
        values[np.repeat(np.arange(len(lengths)), lengths), places] = numbers
    else:
        values[np.flatnonzero(lengths)[:, None], places] = numbers.reshape(-1, len(shared))
    return values[:, :-1]


def tagging_scores(rows: pa.Table, classes: Sequence[str]) -> FloatArray:
    """Return (rows, classes): the scores that a threshold is applied to. They are -1 where a class is ruled out."""
    return np.where(per_class(rows["confidences"], classes) > 0, per_class(rows["scores"], classes), np.float32(-1))


def scored_classes(rows: pa.Table) -> list[str]:
    """Return the sorted names of the classes that any of the rows has a score for."""
    lengths, keys, _ = _entries(rows["scores"])
    shared = _shared_keys(lengths, keys)
    return sorted(pc.unique(keys if shared is None else shared).to_pylist())


def label_mask(column: pa.ChunkedArray, names: Sequence[str]) -> BoolArray:
    """Return a (rows, names) mask from a column of label lists. Every label must be among the `names`."""
    lists = column.combine_chunks()
    name_numbers = pc.index_in(lists.flatten(), pa.array(names, pa.string()))
    mask = np.zeros((len(lists), len(names)), bool)
    mask[pc.list_parent_indices(lists).to_numpy(), name_numbers.to_numpy()] = True
    return mask


def scored_columns(
    scores: Scores, classes: Sequence[str], ranking: RankingOptions, said: PersonalTags | None = None
) -> pa.Table:
    """Return the columns of a result row that say what an image is."""
    names = pa.array(classes, pa.string())
    rows, count = scores.scores.shape
    offsets = np.arange(rows + 1, dtype=np.int32) * count
    keys = names.take(np.tile(np.arange(count), rows))
    symbols, named = ranking_tokens(scores.confidences, scores.order, ranking)
    words = pa.array([symbol + name for symbol in SYMBOLS for name in classes]).take((symbols * count + named).ravel())
    lists, numbers, by_person = _decided(scores, said)
    is_label = first_ranked(lists["labels"], scores.order)
    columns = {name: _best_first(names, chosen, scores.order) for name, chosen in lists.items()}
    columns |= {name: pa.MapArray.from_arrays(offsets, keys, each.ravel(), PER_CLASS) for name, each in numbers.items()}
    return pa.table(
        columns
        | {
            "label": names.take(pa.array(is_label.argmax(axis=1), mask=~is_label.any(axis=1))),
            "tagged_by": pa.array(_TAGGERS).take(by_person.astype(np.int8)),
            "model_labels": pc.if_else(by_person, columns["model_labels"], None),
            "ranking": pc.binary_join(pa.ListArray.from_arrays(offsets, words), ""),
        }
    )


def scored_records(
    scores: Scores, classes: Sequence[str], ranking: RankingOptions, said: PersonalTags | None = None
) -> Iterator[dict[str, Any]]:
    """Yield the same as Python's values. For one image, the way through Arrow would take as long as scoring it."""
    lists, numbers, by_person = _decided(scores, said)
    for row, order in enumerate(scores.order):
        record: dict[str, Any] = {name: [classes[n] for n in order[each[row, order]]] for name, each in lists.items()}
        record |= {name: dict(zip(classes, each[row].tolist(), strict=True)) for name, each in numbers.items()}
        yield record | {
            "label": next(iter(record["labels"]), None),
            "tagged_by": _TAGGERS[int(by_person[row])],
            "model_labels": record["model_labels"] if by_person[row] else None,
            "ranking": ranking_text(classes, scores.confidences[row], order, ranking),
        }


def _decided(
    scores: Scores, said: PersonalTags | None
) -> tuple[dict[str, BoolArray], dict[str, FloatArray], BoolArray]:
    """Return the (images, classes) values of the lists and of the maps, and which images a person has decided."""
    tagged, unsure, by_person = scores.tagged, scores.unsure, np.zeros(len(scores.tagged), bool)
    if said:
        tagged, by_person = np.where(said.decided, said.given, tagged), np.asarray(said.decided.any(axis=1))
        unsure = unsure & ~said.decided
    # A possible class stays above 0 in 32 bits.
    confidences = np.where(scores.possible, np.maximum(scores.confidences, np.finfo(np.float32).tiny), 0)
    lists = {"labels": tagged, "unsure": unsure, "model_labels": scores.tagged, "possible": scores.possible}
    return lists, {"scores": scores.scores.astype(np.float32), "confidences": confidences.astype(np.float32)}, by_person


def _best_first(names: pa.Array, chosen: BoolArray, order: IntArray) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(chosen.sum(axis=1))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, names.take(order[np.take_along_axis(chosen, order, axis=1)]), STRINGS)


def _entries(column: pa.ChunkedArray) -> tuple[IntArray, pa.Array, FloatArray]:
    """Return each row's number of entries in a map column, then the keys and the values of all entries."""
    maps = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    lists = maps.cast(_ENTRIES)
    entries = lists.flatten()
    return lists.value_lengths().fill_null(0).to_numpy(), entries.field("key"), entries.field("value").to_numpy()


def _shared_keys(lengths: IntArray, keys: pa.Array) -> pa.Array | None:
    """Return the keys of one row, if every row that has any has the same. Comparing is much faster than hashing."""
    width = int(lengths.max(initial=0))
    if width and len(keys) == width * np.count_nonzero(lengths) and keys[width:].equals(keys[: len(keys) - width]):
        return keys[:width]
    return None
