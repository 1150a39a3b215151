"""Groups of copies within one index, and copies across two."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.inspection.collection import Collection
from fuzzydist.inspection.pairs import PairJudge


@dataclass(frozen=True)
class Copies:
    """Each array is (images,)."""

    originals: IntArray  # the image of which it is a copy, or -1
    scores: FloatArray  # how well the two match


def find_duplicates(collection: Collection, judge: PairJudge) -> Copies:
    def best_first() -> IntArray:
        return np.lexsort((-judge.content, -collection.rows["pixels"].to_numpy()))

    distinct = grouped(len(collection), judge.candidates(), judge.scores, best_first)
    best = collection.best_equal
    originals, scores = distinct.originals[best], distinct.scores[best]
    is_equal = (originals < 0) & (best != np.arange(len(best)))
    return Copies(np.where(is_equal, best, originals), np.where(is_equal, 1, scores))


def grouped(
    count: int, candidates: IntArray, match: Callable[[IntArray], FloatArray], best_first: Callable[[], IntArray]
) -> Copies:
    """Group `count` images around their best copies, which `best_first` ranks once the candidates have been matched.

    Each copy matches its original itself. So a series of slowly changing frames does not become one group.
    """
    matches = _Matches(count, match)
    links = candidates[matches(candidates) > 0]
    ranks, images = np.argsort(best_first()), np.arange(count)
    kept, pairs = images.copy(), links
    # In a large group, the best copy is not among everyone's neighbours. So groups that touch are tried in turn.
    while len(pairs):
        pairs = np.take_along_axis(pairs, np.argsort(ranks[pairs], axis=1), axis=1)
        joined = images.tolist()
        for better, worse in pairs[np.argsort(ranks[pairs[:, 0]], kind="stable")].tolist():
            if joined[better] == better and joined[worse] == worse:
                joined[worse] = better
        kept = np.array(joined)[kept]
        pairs = kept[links]
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        pairs = pairs[matches(pairs) > 0]
    copies, scores = np.flatnonzero(kept != images), np.zeros(count)
    scores[copies] = matches(np.column_stack([copies, kept[copies]]))
    return Copies(np.where(scores > 0, kept, -1), scores)


def find_leaks(collection: Collection, earlier: Collection, judge: PairJudge) -> Copies:
    """Find the images that are copies of one in the `earlier` index, or that share its stated `group`."""
    groups = pc.index_in(collection.rows["group"], earlier.rows["group"].combine_chunks(), skip_nulls=True)
    in_group = groups.fill_null(-1).to_numpy()
    pairs = judge.candidates()
    matches = judge.scores(pairs)
    order = np.lexsort((-matches, pairs[:, 0]))
    best = order[np.unique(pairs[order, 0], return_index=True)[1]]
    originals, scores = np.full(len(collection), -1), np.zeros(len(collection))
    originals[pairs[best, 0]], scores[pairs[best, 0]] = pairs[best, 1], matches[best]
    originals, scores = originals[collection.best_equal], scores[collection.best_equal]
    return Copies(np.where(scores > 0, originals, in_group), np.where(scores > 0, scores, in_group >= 0))


class _Matches:
    """Matches each pair only once, whichever of its images comes first."""

    def __init__(self, count: int, match: Callable[[IntArray], FloatArray]) -> None:
        self._count, self._match = count, match
        self._keys: IntArray = np.zeros(0, np.int64)  # sorted
        self._scores: FloatArray = np.zeros(0)

    def __call__(self, pairs: IntArray) -> FloatArray:
        keys = pairs.min(axis=1).astype(np.int64) * self._count + pairs.max(axis=1)
        if len(new := np.setdiff1d(keys, self._keys)):
            scores = self._match(np.column_stack(np.divmod(new, self._count)))
            order = np.argsort(known := np.concatenate([self._keys, new]), kind="stable")
            self._keys, self._scores = known[order], np.concatenate([self._scores, scores])[order]
        return np.asarray(self._scores[np.searchsorted(self._keys, keys)])
