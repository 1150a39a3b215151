"""Which pairs of images are copies. Their vectors choose the pairs to look at, and their pixels decide."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fuzzydist.errors import ImageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.progress import progress
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import squared_lengths
from fuzzydist.inspection.collection import SEARCH_LENGTH, Collection
from fuzzydist.inspection.neighbours import Neighbours
from fuzzydist.inspection.overlay import Miniature, match, miniature
from fuzzydist.sources.reading import read_if_there
from fuzzydist.storage.base import digest
from fuzzydist.storage.threads import map_ahead

# Squared distances, as shares of an image's `Neighbours.reach`.
LOOKING_SHARE = 0.65  # a nearer neighbour is looked at
VECTORS_SHARE = 0.15  # without pixels, a nearer one is taken for a copy
ALWAYS_NEAR = 0.15  # a squared distance that is looked at anyway, as all of an image's neighbours may be its copies
LEAST_REACH = 0.25  # of the median one; for the same reason
FEW_IMAGES = 200  # these do not show what is near, so every neighbour is looked at
CHANCE = 1e-4  # in few dimensions VECTORS_SHARE is lower, so that unrelated vectors are so close only this often
PAIRS_PER_TASK = 1024
_BLOWN_OUT = 250  # a colour value that has lost its detail
_READS_AHEAD = 4

File = tuple[str, str]  # a `uri`, and the digest that it was indexed with


@dataclass(frozen=True)
class _Task:
    rows: IntArray  # its pairs' places among all
    pairs: list[tuple[File, File]]


class PairJudge:
    """A pair is an image of `collection` and one of `among`, by their numbers. Arrays of them are (pairs, 2)."""

    def __init__(
        self,
        cluster: Cluster,
        collection: Collection,
        among: Collection,
        neighbours: Neighbours,
        most_shift: float | None,
    ) -> None:
        """`most_shift` is as in `overlay.match`. If it is None, the vectors decide, and no image is read."""
        self._cluster, self._sides, self._most_shift = cluster, (collection, among), most_shift
        self._neighbours = neighbours
        self._reach = np.zeros(len(collection), np.float32)
        self._reach[neighbours.images] = np.maximum(neighbours.reach, LEAST_REACH * np.median(neighbours.reach))
        self._share = min(VECTORS_SHARE, CHANCE ** (2 / min(len(collection.projection.centre), SEARCH_LENGTH)))
        self.content = np.zeros(len(collection))  # of the images that were read; see `_looked_at`
        self.unread: set[str] = set()  # the images that are out of reach, or have changed

    def candidates(self) -> IntArray:
        """Return the pairs of neighbours that may be copies."""
        found = self._neighbours
        reach = self._reach[found.images, None]
        if self._most_shift is None:
            bound = self._share * reach
        else:
            bound = np.maximum(LOOKING_SHARE * reach, ALWAYS_NEAR if len(self._sides[1]) > FEW_IMAGES else np.inf)
        rows, places = np.nonzero((found.distances <= bound) & (found.numbers >= 0))
        return np.column_stack([found.images[rows], found.numbers[rows, places]])

    def scores(self, pairs: IntArray) -> FloatArray:
        """Return (pairs,): up to 1 for copies, and 0 for the others."""
        scores = self._by_vectors(pairs)
        first, second = (side.checksums[column] for side, column in zip(self._sides, pairs.T, strict=True))
        scores[first == second] = 1
        if self._most_shift is None:
            return scores
        rows, done = np.flatnonzero(first != second), 0
        with progress("compare pictures", "pairs") as show:
            for task, (matches, content) in self._cluster.map(
                partial(_compare, self._most_shift), self._tasks(pairs, rows)
            ):
                is_unread: BoolArray = np.isnan(content)
                # If only one of the two is out of reach, it may have been deleted, and the other be the last copy.
                scores[task.rows] = np.where(is_unread.all(axis=1), scores[task.rows], matches)
                self.unread.update(task.pairs[row][side][0] for row, side in np.argwhere(is_unread).tolist())
                for side in range(2 if self._sides[0] is self._sides[1] else 1):
                    self.content[pairs[task.rows, side]] = np.nan_to_num(content[:, side])
                show(done := done + len(task.rows), len(rows))
        return scores

    def _by_vectors(self, pairs: IntArray) -> FloatArray:
        scores = np.zeros(len(pairs))
        for rows in np.array_split(np.arange(len(pairs)), len(pairs) // 65_536 + 1):
            first, second = (
                side.search_points(column) for side, column in zip(self._sides, pairs[rows].T, strict=True)
            )
            reach = self._reach[pairs[rows] if self._sides[0] is self._sides[1] else pairs[rows, :1]].max(axis=1)
            shares = squared_lengths(first - second) / np.maximum(reach, 1e-12)
            scores[rows] = np.where(shares <= self._share, 1 - shares, 0)
        return scores

    def _tasks(self, pairs: IntArray, rows: IntArray) -> Iterator[_Task]:
        """Pairs that share images go together, so that few images are read twice."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        if not len(rows):
            return
        collection, among = self._sides
        nodes = np.add(pairs[rows], [0, 0 if collection is among else len(collection)])
        graph = coo_array((np.ones(len(nodes), bool), tuple(nodes.T)), shape=(nodes.max() + 1,) * 2).tocsr()
        places = np.argsort(reverse_cuthill_mckee(graph))
        rows = rows[np.argsort(places[nodes].min(axis=1), kind="stable")]
        for part in np.array_split(rows, len(rows) // PAIRS_PER_TASK + 1):
            files = (_files(side, column) for side, column in zip(self._sides, pairs[part].T, strict=True))
            yield _Task(part, list(zip(*files, strict=True)))


def _files(collection: Collection, numbers: IntArray) -> Iterator[File]:
    return zip(*(collection.rows[name].take(numbers).to_pylist() for name in ("uri", "digest")), strict=True)


def _compare(most_shift: float, task: _Task) -> tuple[FloatArray, FloatArray]:
    """Return each pair's match, and (pairs, 2): its images' content, which is NaN for one that could not be read."""
    import cv2

    cv2.setNumThreads(1)
    files = list(dict.fromkeys(file for pair in task.pairs for file in pair))
    seen = dict(zip(files, map(_looked_at, map_ahead(_bytes_of, files, _READS_AHEAD)), strict=True))
    matches, content = np.zeros(len(task.pairs)), np.zeros((len(task.pairs), 2))
    for row, pair in enumerate(task.pairs):
        (first, content[row, 0]), (second, content[row, 1]) = seen[pair[0]], seen[pair[1]]
        if first is not None and second is not None:
            matches[row] = match(first, second, most_shift)
    return matches, content


def _bytes_of(file: File) -> bytes | None:
    data = read_if_there(file[0])
    return data if data and digest(data) == file[1] else None


def _looked_at(data: bytes | None) -> tuple[Miniature | None, float]:
    """Return an image's miniature and its content, by which the best of equally large copies is chosen.

    That is the size of its file, marked down for what is blown out: brightening adds bytes, but loses detail.
    """
    try:
        small = miniature(data or b"")
    except ImageError:
        return None, np.nan
    return small, len(data or b"") * (1 - float((small >= _BLOWN_OUT).mean())) ** 2
