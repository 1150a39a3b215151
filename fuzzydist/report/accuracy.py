"""Results against the truth: each class's precision and recall, and the cells of the confusion matrix.

The name None, which has the number 0, means "none of these" as a true label, and "unknown" as a predicted one.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, IntArray
from fuzzydist.fuzzy.metrics import precision_and_recall

Names = Sequence[str | None]


class Accuracy:
    def __init__(self) -> None:
        self.images = 0
        self.multi_label = False  # whether any image has several true labels
        self.true: Counter[str | None] = Counter()  # images by true label
        self._predicted: dict[str, Counter[str | None]] = {"label": Counter(), "labels": Counter()}
        self._correct: dict[str, Counter[str | None]] = {"label": Counter(), "labels": Counter()}

    def add(self, names: Names, truth: BoolArray, labels: IntArray, tagged: BoolArray) -> tuple[IntArray, ...]:
        """Count a batch. `truth` and `tagged` are (images, names) masks; `labels` has the number of each `label`.

        Return the batch's entries in the confusion matrix as two arrays: the images, and their true labels' numbers.
        An image is entered once if its `label` is among its true labels, and otherwise under each true label.
        """
        self.images += len(truth)
        self.multi_label |= bool((np.count_nonzero(truth, axis=1) > 1).any())
        self.true.update(marked_names(names, truth))
        top = labels[:, None] == np.arange(truth.shape[1])
        for column, predicted in (("label", top), ("labels", tagged)):
            self._predicted[column].update(marked_names(names, predicted))
            self._correct[column].update(marked_names(names, predicted & truth))
        return np.nonzero(np.where((truth & top).any(axis=1, keepdims=True), top, truth))

    def figures(self, name: str) -> dict[str, Any]:
        """Return a class's figures. They measure the column `labels` if the truth is multi-label, or else `label`."""
        precision, recall = self.precision_and_recall(name, "labels" if self.multi_label else "label")
        return {"images": self.true[name], "precision": precision, "recall": recall}

    def precision_and_recall(self, name: str, column: str) -> tuple[float | None, float | None]:
        """Return a class's figures in the column `label` or `labels`."""
        return precision_and_recall(self._correct[column][name], self._predicted[column][name], self.true[name])

    def top1(self) -> float:
        return self._correct["label"].total() / self.images


def marked_names(names: Names, mask: BoolArray) -> list[str | None]:
    """Return the name of each marked cell of an (images, names) mask."""
    return [names[number] for number in (np.flatnonzero(mask) % len(names)).tolist()]
