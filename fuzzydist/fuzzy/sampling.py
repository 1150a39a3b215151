"""Gathering what a class trains on: a sample of the examples, if there are too many to use all, and the background."""

import numpy as np

from fuzzydist.fuzzy.copies import held_out_groups
from fuzzydist.fuzzy.features import BoolArray, ClassExamples, Features, IntArray
from fuzzydist.fuzzy.space import check_vectors, interleave_classes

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


def class_examples(
    features: Features,
    truth: BoolArray,
    target: int,
    corrected: BoolArray | None = None,
    background: Features | None = None,
    stated_groups: IntArray | None = None,
) -> ClassExamples:
    """Join examples and a background, and group their near copies. `stated_groups` has the codes of both."""
    check_vectors(features.vectors)
    extra = len(background) if background else 0
    features = Features.concatenate([features, background]) if background else features
    corrected = np.zeros(len(features), bool) if corrected is None else np.pad(corrected, (0, extra))
    labelled, truth = np.arange(len(features)) < len(truth), np.pad(truth, ((0, extra), (0, 0)))
    groups = held_out_groups(features.vectors, truth, stated_groups, [truth[:, target], ~truth[:, target]])
    return ClassExamples(features, truth, target, corrected, labelled, groups)


def guaranteed_negatives(classes: int) -> int:
    """Return how many examples of each other class a class's negatives always include, if that class has so many."""
    return MAX_NEGATIVES // 2 // classes
