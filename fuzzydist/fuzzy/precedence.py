"""Precedence lowers a class's confidence where a class that was added later scores high.

An old class never had the new class's images as negatives, so it may score them high. The new class did have
the old class's images as negatives. Where both score high, the new class is therefore the more reliable.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray

MIN_SEEN = 3  # a class has seen another class if it trained on this many of that class's examples
ROTATED_NEGATIVES = 700  # a class without hard negatives has drawn at least this many from the other classes in turn
# A class has also seen every class among which its hard negatives were sought. This array has a few examples of each.
CONSIDERED = "examples.considered"
POWER_AMONG_MANY = 4  # among many old classes, some will score high on a new class's images by chance


def checksums(vectors: FloatArray) -> IntArray:
    """Return (vectors,): a checksum of each vector, which identifies it in other classes' files."""
    return np.array([zlib.crc32(row.tobytes()) for row in vectors.astype("<f4")], np.uint32)


def needed_to_be_seen(classes: int) -> int:
    """Return how many of a class's examples another must have seen. Many classes leave room for fewer."""
    return min(max(ROTATED_NEGATIVES // classes, 1), MIN_SEEN)


def record_examples(vectors: FloatArray, truth: BoolArray, target: int) -> Arrays:
    """Return the arrays that `Precedence` reads: the examples' checksums, and the share of positives with one label."""
    sums, positive = checksums(vectors), truth[:, target]
    return {
        "examples.positive": sums[positive],
        "examples.negative": sums[~positive],
        "examples.alone": np.array([np.mean(truth[positive].sum(axis=1) == 1)]),
    }


class Precedence:
    def __init__(self, classes: Sequence[Arrays]) -> None:
        sizes = np.array([len(arrays["examples.positive"]) for arrays in classes])
        positives = np.concatenate([arrays["examples.positive"] for arrays in classes])
        unique, inverse = np.unique(positives, return_inverse=True)
        required = np.minimum(sizes, needed_to_be_seen(len(classes)))
        has_seen = np.empty((len(classes), len(classes)), bool)  # [i, j]: class i has seen class j
        for row, arrays in zip(has_seen, classes, strict=True):
            keys = arrays.keys() & {"examples.positive", "examples.negative", CONSIDERED}
            examples = np.concatenate([arrays[key] for key in keys])
            matches = np.minimum(np.searchsorted(unique, examples), len(unique) - 1)
            seen = np.zeros(len(unique), np.int32)
            seen[matches[unique[matches] == examples]] = 1
            row[:] = np.add.reduceat(seen[inverse], np.cumsum(sizes) - sizes) >= required
        # A class whose examples always have other labels too lowers no other class's confidence.
        single_label = np.concatenate([arrays["examples.alone"] for arrays in classes])
        precedes = has_seen & ~has_seen.T
        is_among_many = np.array([CONSIDERED in arrays for arrays in classes])
        self.later = np.flatnonzero(precedes.any(axis=1))
        powers = np.where(is_among_many, POWER_AMONG_MANY, 1.0)[self.later, None]
        self.precedes, self.single_label = precedes[self.later] * powers, single_label[self.later]

    def __call__(self, scores: FloatArray) -> FloatArray:
        """Return (images, classes): the log probability that the image is of no class that precedes this one."""
        logs: FloatArray = np.log(np.maximum(1 - scores[:, self.later] * self.single_label, 1e-6)) @ self.precedes
        return logs
