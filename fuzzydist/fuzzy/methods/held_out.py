"""The figures that `train` prints for a class, from its held-out tags."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import ClassExamples, FloatArray
from fuzzydist.fuzzy.methods.base import ClassFit
from fuzzydist.fuzzy.metrics import precision_and_recall


@dataclass(frozen=True)
class HeldOutFigures:
    precision: float
    recall: float
    confused_with: int | None  # the class that it tags most by mistake; one past the last is "none of these"

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def held_out_figures(examples: ClassExamples, fit: ClassFit, weights: FloatArray) -> HeldOutFigures:
    """`weights` says how many examples each labelled one stands for."""
    weights = np.concatenate([weights, (fit.targets == 0)[~examples.labelled]])
    positive = examples.positive
    hits = weights[fit.tagged & positive].sum()
    precision, recall = precision_and_recall(hits, weights[fit.tagged].sum(), weights[positive].sum())
    # Wrong tags decide, and the scores only break ties.
    truth = np.column_stack([examples.truth, ~examples.truth.any(axis=1)])
    mistaken = (weights * (fit.tagged + 0.01 * fit.held_out) * ~positive) @ truth
    return HeldOutFigures(precision or 0.0, recall or 0.0, int(mistaken.argmax()) if mistaken.any() else None)
