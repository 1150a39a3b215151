"""Sampling the examples that a class trains on, when there are too many to use all."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, IntArray
from fuzzydist.fuzzy.space import interleave_classes

MAX_POSITIVES = 400
MAX_NEGATIVES = 1400


def choose_examples(truth: BoolArray, target: int, corrected: BoolArray, order: IntArray) -> IntArray:
    """Return the sorted numbers of the examples for column `target` of the (examples, classes) truth.

    Corrections are chosen first, up to half of each side's limit. The negatives are drawn from the other classes
    in rotation, so that a huge class crowds out no other. `order` is a shuffle of the examples that all classes
    share. A class's negatives are therefore among the other classes' positives, which `Precedence` relies on.
    """
    chosen = []
    for positive, limit in ((True, MAX_POSITIVES), (False, MAX_NEGATIVES)):
        rows = order[truth[order, target] == positive]
        corrections = rows[corrected[rows]][: limit // 2]
        rest = rows[~np.isin(rows, corrections)]
        if not positive and len(rows) > limit:
            rest = interleave_classes(rest, truth)
        chosen += [corrections, rest[: limit - len(corrections)]]
    return np.sort(np.concatenate(chosen))


def guaranteed_negatives(classes: int) -> int:
    """Return how many examples of each other class a class's negatives always include, if that class has so many."""
    return MAX_NEGATIVES // 2 // classes
