"""A class's precision and recall at every threshold."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.metrics import precision_and_recall


@dataclass(frozen=True)
class Curve:
    recalls: FloatArray  # (thresholds,), from the highest threshold down
    precisions: FloatArray
    current: tuple[float | None, float | None]  # the precision and the recall of the tags as they are


def curve_of(truth: BoolArray, scores: FloatArray, tagged: BoolArray, weights: FloatArray) -> Curve:
    """Each argument is (images,). A negative score means that the class is ruled out, at any threshold."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= 0)]
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits, tags = np.cumsum((weights * truth)[order])[ends], np.cumsum(weights[order])[ends]
    positives = float(weights @ truth)
    current = precision_and_recall(weights[truth & tagged].sum(), weights[tagged].sum(), positives)
    return Curve(hits / positives, hits / tags, current)
