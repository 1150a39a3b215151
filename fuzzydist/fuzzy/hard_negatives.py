"""Finding a class's hard negatives: the examples of other classes that lie nearest to it."""

from collections.abc import Callable

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray, Truth
from fuzzydist.fuzzy.precedence import checksums, needed_to_be_seen
from fuzzydist.fuzzy.space import MAX_LANDMARKS, Anchors, Space, check_vectors, interleave_classes

MAX_EXAMPLES = 20_000
MAX_COMPARED = 32  # positives
_ROWS_AT_ONCE = 2048


class NegativePool:
    """The examples among which hard negatives are sought. It holds the first ones of each class, in rotation."""

    def __init__(self, truth: Truth, order: IntArray, vectors_of: Callable[[IntArray], FloatArray]) -> None:
        # Twice what `Precedence` needs, as examples may be removed. "None of these" takes its turn too.
        first_of_each = 2 * needed_to_be_seen(truth.shape[1]) * (truth.shape[1] + 1)
        self.rows = interleave_classes(order, truth)[: max(MAX_EXAMPLES, first_of_each)]
        first = vectors_of(self.rows[: max(MAX_LANDMARKS, first_of_each)])
        check_vectors(first)
        self.first_checksums = checksums(first[:first_of_each])
        self._space = Space.fit(first, np.zeros((len(first), 0), bool), seed=0)
        parts = np.array_split(self.rows, len(self.rows) // _ROWS_AT_ONCE + 1)
        self._parts = [Anchors(self._space.points(vectors_of(part))) for part in parts]

    def nearest_first(self, positives: FloatArray, candidates: IntArray) -> IntArray:
        """Sort `candidates`, which are places in `rows`, by their distance from the nearest of the `positives`."""
        points = self._space.points(positives[:MAX_COMPARED])
        distances = np.concatenate([part.squared_distances(points).min(axis=0) for part in self._parts])
        return candidates[np.argsort(distances[candidates], kind="stable")]
