"""Which examples a class trains on, where there are too many for all."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, IntArray
from fuzzydist.fuzzy.space import take_turns

MAX_POSITIVES = 400
MAX_NEGATIVES = 1400


def choose_examples(truth: BoolArray, target: int, corrected: BoolArray, order: IntArray) -> IntArray:
    """Return the sorted numbers of the examples for column `target` of the (examples, classes) truth.

    Corrections come first, and fill up to half of a side that overflows. The other classes take turns among the
    negatives, so that a huge one crowds none out. `order` is a shuffle of the examples that all classes share:
    a class's negatives are then among the others' positives, by which `Precedence` knows that they have met.
    """
    chosen = []
    for positive, cap in ((True, MAX_POSITIVES), (False, MAX_NEGATIVES)):
        rows = order[truth[order, target] == positive]
        first = rows[corrected[rows]][: cap // 2]
        rest = rows[~np.isin(rows, first)]
        if not positive and len(rows) > cap:
            rest = take_turns(rest, truth)
        chosen += [first, rest[: cap - len(first)]]
    return np.sort(np.concatenate(chosen))


def least_turns(classes: int) -> int:
    """Return how many examples of each other class are sure to be among a class's negatives, if it has so many."""
    return MAX_NEGATIVES // 2 // classes
