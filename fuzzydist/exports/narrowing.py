"""Narrowing the columns of result rows that have an entry for every class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import BoolArray, IntArray
from fuzzydist.fuzzy.ranking import SYMBOLS
from fuzzydist.sources.listing import STRINGS, columns_of
from fuzzydist.tables.results import per_class, scored_classes
from fuzzydist.tables.schema import PER_CLASS

_MAPS = ("scores", "confidences")
_, *_BETWEEN, _ALL_OUT, _FIRST_OUT, _NEXT_OUT = SYMBOLS  # those between possible classes go from weak to strong


@dataclass(frozen=True)
class Narrowing:
    """Keeps each row's `top` best classes, of the `classes` if any are given.

    The possible classes are the best, in their order. The ruled-out ones follow by their scores.
    It leaves `label`, `labels` and `unsure` alone.
    """

    top: int | None
    classes: Sequence[str]

    @staticmethod
    def needs(columns: Sequence[str]) -> list[str]:
        """Return the columns that must be read to narrow these."""
        return [] if {"ranking", *_MAPS}.isdisjoint(columns) else ["possible", "scores"]

    def __call__(self, rows: pa.Table) -> pa.Table:
        columns = columns_of(rows)
        if "possible" in columns:
            columns["possible"] = self._possible(rows["possible"].combine_chunks())
        if "scores" in columns:
            names = sorted(self.classes) or scored_classes(rows)
            best, kept = self._best(rows["scores"], columns["possible"], names)
            offsets, is_null = _offsets(kept.sum(axis=1)), rows["scores"].is_null().combine_chunks()
            keys = pa.array(names, pa.string()).take(best[kept])
            for name in columns.keys() & _MAPS:
                values = np.take_along_axis(per_class(rows[name], names), best, axis=1)[kept]
                columns[name] = pa.MapArray.from_arrays(offsets, keys, values, PER_CLASS, mask=is_null)
            if "ranking" in columns:
                # Without `classes`, the possible classes that are kept are the first, so the others do not matter.
                possible = rows["possible"] if self.classes else columns["possible"]
                cells = (
                    each.to_pylist() for each in (rows["ranking"], possible, pa.ListArray.from_arrays(offsets, keys))
                )
                columns["ranking"] = pa.array(map(_ranking, *cells), pa.string())
        return pa.table(columns)

    def _possible(self, lists: pa.ListArray) -> pa.ListArray:
        if self.classes:
            kept = pc.is_in(lists.flatten(), pa.array(self.classes, pa.string()))
            lengths = np.bincount(pc.list_parent_indices(lists).filter(kept).to_numpy(), minlength=len(lists))
            names = lists.flatten().filter(kept)
            lists = pa.ListArray.from_arrays(_offsets(lengths), names, STRINGS, mask=lists.is_null())
        return lists if self.top is None else pc.list_slice(lists, 0, self.top)

    def _best(self, scores: pa.ChunkedArray, possible: pa.ListArray, names: list[str]) -> tuple[IntArray, BoolArray]:
        """Return two (rows, top) arrays: the numbers of the best `names`, and whether the row has that class."""
        merits = per_class(scores, names, missing=-np.inf)
        numbers = pc.index_in(possible.flatten(), pa.array(names, pa.string())).to_numpy()
        merits[pc.list_parent_indices(possible).to_numpy(), numbers] = np.arange(len(numbers), 0, -1) + 1
        best = np.argsort(-merits, axis=1, kind="stable")[:, : self.top]
        return best, np.take_along_axis(merits, best, axis=1) > -np.inf


def _offsets(lengths: IntArray) -> IntArray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)


def _ranking(ranking: str | None, possible: Iterable[str], kept: Iterable[str]) -> str | None:
    """Cut the other classes out of a ranking. Of the symbols between two that stay, the strongest stays.

    A name may hold any symbol, so the text is read by the lengths of the `possible` names.
    """
    if ranking is None:
        return None
    left, written, at, strongest = set(kept), "", 0, 0
    for name in possible:
        if name in left:
            left.remove(name)
            written, strongest = f"{written}{_BETWEEN[strongest]}{name}" if written else name, 0
        at += len(name)
        for strength, symbol in enumerate(_BETWEEN):
            if ranking.startswith(symbol, at):
                at, strongest = at + len(symbol), max(strongest, strength)
                break
    return written + (_FIRST_OUT if written else _ALL_OUT) + _NEXT_OUT.join(sorted(left)) if left else written
