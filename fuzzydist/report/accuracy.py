"""Results against the truth: each class's precision and recall, and the cells of the confusion matrix.

Labels are numbered from 1. Number 0 means "none of these" as a true label, and "unknown" as a predicted one.
"""

from collections import Counter
from typing import Any

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, IntArray
from fuzzydist.fuzzy.metrics import precision_and_recall


class Accuracy:
    def __init__(self) -> None:
        self.images = 0
        self.multi_label = False  # whether any image has several true labels
        self.true: Counter[int] = Counter()  # images by true label
        self._predicted: dict[str, Counter[int]] = {"label": Counter(), "labels": Counter()}
        self._correct: dict[str, Counter[int]] = {"label": Counter(), "labels": Counter()}

    def add(self, truth: BoolArray, labels: IntArray, tagged: BoolArray) -> tuple[IntArray, ...]:
        """Count a batch. `truth` and `tagged` are (images, label numbers) masks; `labels` has each image's `label`.

        Return the batch's entries in the confusion matrix as two arrays: the images, and their true labels.
        An image is entered once if its `label` is among its true labels, and otherwise under each true label.
        """
        self.images += len(truth)
        self.multi_label |= bool((truth.sum(axis=1) > 1).any())
        self.true.update(np.nonzero(truth)[1].tolist())
        top = labels[:, None] == np.arange(truth.shape[1])
        for column, predicted in (("label", top), ("labels", tagged)):
            self._predicted[column].update(np.nonzero(predicted)[1].tolist())
            self._correct[column].update(np.nonzero(predicted & truth)[1].tolist())
        return np.nonzero(np.where((truth & top).any(axis=1, keepdims=True), top, truth))

    def figures(self, number: int) -> dict[str, Any]:
        """Return a class's figures. They measure the column `labels` if the truth is multi-label, or else `label`."""
        precision, recall = self.precision_and_recall(number, "labels" if self.multi_label else "label")
        return {"images": self.true[number], "precision": precision, "recall": recall}

    def precision_and_recall(self, number: int, column: str) -> tuple[float | None, float | None]:
        """Return a class's figures in the column `label` or `labels`."""
        return precision_and_recall(self._correct[column][number], self._predicted[column][number], self.true[number])
