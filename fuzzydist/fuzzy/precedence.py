"""A class gives way to later classes whose examples it has never seen.

An old class was not taught to refuse a new one's images, and may claim them. The new class was taught to
refuse the old one's, so where both speak, it knows better.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.sampling import least_turns

ENOUGH = 3  # examples of another class, to count as having met it


def digests(vectors: FloatArray) -> IntArray:
    """Return a number for each vector, by which it is recognised in other classes' files."""
    return np.array([zlib.crc32(row.tobytes()) for row in vectors.astype("<f4")], np.uint32)


def record_examples(vectors: FloatArray, truth: BoolArray, target: int) -> Arrays:
    found, positive = digests(vectors), truth[:, target]
    return {
        "examples.positive": found[positive],
        "examples.negative": found[~positive],
        "examples.alone": np.array([np.mean(truth[positive].sum(axis=1) == 1)]),
    }


class Precedence:
    def __init__(self, classes: Sequence[Arrays]) -> None:
        sizes = np.array([len(arrays["examples.positive"]) for arrays in classes])
        positives = np.concatenate([arrays["examples.positive"] for arrays in classes])
        known, places = np.unique(positives, return_inverse=True)
        enough = np.minimum(sizes, min(ENOUGH, least_turns(len(classes))))
        met = np.empty((len(classes), len(classes)), bool)  # [i, j]: class i has met class j
        for row, arrays in zip(met, classes, strict=True):
            own = np.concatenate([arrays["examples.positive"], arrays["examples.negative"]])
            found = np.minimum(np.searchsorted(known, own), len(known) - 1)
            seen = np.zeros(len(known), np.int32)
            seen[found[known[found] == own]] = 1
            row[:] = np.add.reduceat(seen[places], np.cumsum(sizes) - sizes) >= enough
        # A class that is always among other labels takes nothing from them.
        alone = np.concatenate([arrays["examples.alone"] for arrays in classes])
        precedes = met & ~met.T
        self.later = np.flatnonzero(precedes.any(axis=1))
        self.precedes, self.alone = precedes[self.later].astype(np.float64), alone[self.later]

    def __call__(self, scores: FloatArray) -> FloatArray:
        """Return (images, classes): the log of the chance that no class ahead of each takes the image."""
        logs: FloatArray = np.log(np.maximum(1 - scores[:, self.later] * self.alone, 1e-6)) @ self.precedes
        return logs
