"""The figures of a class that has just been trained: among its examples, and in the collection."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import ClassExamples, FloatArray
from fuzzydist.fuzzy.merge import UNSURE_THRESHOLD
from fuzzydist.fuzzy.methods.base import ClassFit
from fuzzydist.fuzzy.metrics import lower_bound, precision_and_recall

LEAST_TAGS = 3
RISK = 0.05  # that the sample alone puts a lower end too high
TOO_HIGH, TOO_LOW = 8, 40  # the factors by which the odds of a score may be wrong in a collection


@dataclass(frozen=True)
class HeldOutFigures:
    """The figures of a class's held-out tags among the examples. A collection's may be far lower."""

    precision: float
    recall: float
    confused_with: int | None  # the class that it tags most by mistake; one past the last is "none of these"

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def held_out_figures(examples: ClassExamples, fit: ClassFit, weights: FloatArray) -> HeldOutFigures:
    """`weights` says how many examples each labelled one stands for."""
    weights = np.pad(weights, (0, len(examples.labelled) - len(weights)))  # nothing is known of the background
    positive = examples.positive
    hits = weights[fit.tagged & positive].sum()
    precision, recall = precision_and_recall(hits, weights[fit.tagged].sum(), weights[positive].sum())
    # Wrong tags decide, and the scores only break ties.
    truth = np.column_stack([examples.truth, ~examples.truth.any(axis=1)])
    mistaken = (weights * (fit.tagged + 0.01 * fit.held_out) * ~positive) @ truth
    return HeldOutFigures(precision or 0.0, recall or 0.0, int(mistaken.argmax()) if mistaken.any() else None)


@dataclass(frozen=True)
class CollectionBounds:
    """Lower ends for the tags in the collection of the background. They cannot see members unlike every example."""

    precision: float
    recall: float


def collection_bounds(examples: ClassExamples, fit: ClassFit) -> CollectionBounds | None:
    """Return None if the background has too few tags to tell.

    No label says where the right cut lies in a collection. So precision is bounded as if all scores were too high, and
    recall as if they were too low and the unsure images were mostly members. Then the sample's error is taken off.
    """
    scores, tagged = fit.held_out[~examples.labelled].astype(np.float64), fit.tagged[~examples.labelled]
    if tagged.sum() < LEAST_TAGS:
        return None
    low, high = (scores * odds / (scores * odds + 1 - scores) for odds in (1 / TOO_HIGH, TOO_LOW))
    high *= scores >= UNSURE_THRESHOLD
    precision = lower_bound(low[tagged].mean(), tagged.sum(), RISK)
    recall = lower_bound(high[tagged].sum() / high.sum(), high.sum(), RISK)
    return CollectionBounds(_rounded_down(precision), _rounded_down(min(recall, fit.tagged[examples.positive].mean())))


def _rounded_down(share: float) -> float:
    return math.floor(share * 20) / 20
