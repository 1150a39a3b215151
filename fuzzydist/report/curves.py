"""A class's precision and recall at every threshold."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.metrics import precision_and_recall

MOST_CURVES = 60  # in a picture
_SCORES_AT_ONCE = 1 << 22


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


class ScoreCounts:
    """Counts, for each class, the images that score at least as much as each of its true images.

    That gives the exact average precision and curve, in memory that grows only with the true labels.
    """

    def __init__(self, positives: Mapping[str, FloatArray], *, for_curves: bool = False) -> None:
        """`positives` has the scores of each class's true images. A negative score means that it is ruled out."""
        self.classes = list(positives)
        self._positives = {name: np.sort(scores) for name, scores in positives.items()}
        self._thresholds = {}  # rising
        for name, scores in self._positives.items():
            possible = scores[scores >= 0]
            # A curve has a corner just above each true image's score too, and it ends at 0.
            corners = [np.nextafter(possible, np.float32(np.inf)), np.zeros(1, np.float32)] if for_curves else []
            self._thresholds[name] = np.unique(np.concatenate([possible, *corners]))
        self._reached = {name: np.zeros(len(each), np.int64) for name, each in self._thresholds.items()}
        # Each class costs a few calls for every count, so small batches are collected first.
        self._waiting = np.empty((len(positives), _SCORES_AT_ONCE // max(len(positives), 1) + 1), np.float32)
        self._filled = 0

    def add(self, scores: FloatArray) -> None:
        """Count (images, classes) scores. Every image must be added once, the true ones too."""
        while len(scores):
            room = self._waiting[:, self._filled : self._filled + len(scores)]
            room[:], scores = scores[: room.shape[1]].T, scores[room.shape[1] :]
            self._filled += room.shape[1]
            if self._filled == self._waiting.shape[1]:
                self._count_waiting()

    def curve(self, name: str) -> tuple[FloatArray, FloatArray]:
        """Return a class's recalls and precisions, each (thresholds,), from the highest threshold down."""
        self._count_waiting()
        positives, reached = self._positives[name], self._reached[name]
        hits = len(positives) - np.searchsorted(positives, self._thresholds[name])
        hits, tags = hits[reached > 0][::-1], reached[reached > 0][::-1]
        return hits / len(positives), hits / tags

    def average_precision(self, name: str) -> float:
        """Return the mean of the precisions, each weighted by the recall that its threshold adds."""
        recalls, precisions = self.curve(name)
        return float(np.sum(np.diff(recalls, prepend=0) * precisions))

    def _count_waiting(self) -> None:
        for name, scores in zip(self.classes, self._waiting, strict=True) if self._filled else ():
            ordered = np.sort(scores[: self._filled])
            self._reached[name] += len(ordered) - np.searchsorted(ordered, self._thresholds[name])
        self._filled = 0
