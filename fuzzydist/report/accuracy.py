"""Results against the truth: each class's precision and recall, and the cells of the confusion matrix.

Classes and true labels are known by number. Number 0 is "none of these" as the truth, and "unknown" as a label.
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
        self.true: Counter[int] = Counter()
        self._given: dict[str, Counter[int]] = {"label": Counter(), "labels": Counter()}
        self._right: dict[str, Counter[int]] = {"label": Counter(), "labels": Counter()}

    def add(self, truth: BoolArray, labels: IntArray, tagged: BoolArray) -> tuple[IntArray, IntArray]:
        """Count a batch: the masks `truth` and `tagged` are (images, numbers), and `labels` has each image's `label`.

        Return the batch's entries in the confusion matrix, as an array of images and one of their true labels.
        An image whose `label` is among its true labels is entered once, and any other under each true label.
        """
        self.images += len(truth)
        self.multi_label |= bool((truth.sum(axis=1) > 1).any())
        self.true.update(np.nonzero(truth)[1].tolist())
        first = labels[:, None] == np.arange(truth.shape[1])
        for column, given in (("label", first), ("labels", tagged)):
            self._given[column].update(np.nonzero(given)[1].tolist())
            self._right[column].update(np.nonzero(given & truth)[1].tolist())
        images, true = np.nonzero(np.where((truth & first).any(axis=1, keepdims=True), first, truth))
        return images, true

    def figures(self, number: int) -> dict[str, Any]:
        """Return a class's figures: those of the column `labels` if the truth is multi-label, or else of `label`."""
        column = "labels" if self.multi_label else "label"
        precision, recall = precision_and_recall(
            self._right[column][number], self._given[column][number], self.true[number]
        )
        return {"images": self.true[number], "precision": precision, "recall": recall}
