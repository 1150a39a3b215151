"""The sums behind an evaluation's figures, added up one batch of test images at a time."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.metrics import alpha_evaluation, vote_cosine, vote_error
from fuzzydist.report.accuracy import Accuracy, marked_names
from fuzzydist.sources.labels.votes import Votes
from fuzzydist.storage.regrouping import slices
from fuzzydist.tables.results import UnsureCounts, label_mask, per_class, scored_classes

UNKNOWN = "(unknown)"  # a column of the confusion matrix
NONE = "(none)"  # a row of the confusion matrix, for images that are none of the classes
_VOTES_AT_ONCE = 1 << 20  # cells of an (images, names) array


class TruthTotals:
    """Rows of several versions of a model may have other classes. A row scores 0 for a class that it lacks."""

    COLUMNS = ("label", "labels", "unsure", "scores", "confidences")

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha
        self.accuracy = Accuracy()
        self.classes: set[str] = set()
        self.confusion: dict[str, Counter[str]] = defaultdict(Counter)  # by true label, then by `label`
        self.ruled_out: Counter[str | None] = Counter()  # images by their true label that is ruled out
        self.unsure = UnsureCounts()
        self.tagged_or_unsure: Counter[str | None] = Counter()  # images by their true label that is one of the two
        self.unknown = self.possible = self.tags = self.true_tags = 0
        self.alpha_evaluation = 0.0
        # By true label: each of its images' score, and whether the label is possible for it.
        self._scores: dict[str, array[float]] = defaultdict(lambda: array("f"))
        self._is_possible: dict[str, bytearray] = defaultdict(bytearray)

    def add(self, rows: pa.Table) -> None:
        """Count rows with the `COLUMNS` and a `truth`."""
        classes = scored_classes(rows)
        self.classes.update(classes)
        names = classes + sorted(set(pc.unique(pc.list_flatten(rows["truth"])).to_pylist()).difference(classes))
        truth, tagged = label_mask(rows["truth"], names), label_mask(rows["labels"], names)
        scores, possible = per_class(rows["scores"], names), per_class(rows["confidences"], names) > 0
        numbered = [None, *names]
        labels = pc.index_in(rows["label"], pa.array(numbered, pa.string())).to_numpy()
        images, true = self.accuracy.add(numbered, _with_none(truth), labels, _with_none(tagged))
        for row, column in zip(true.tolist(), labels[images].tolist(), strict=True):
            self.confusion[numbered[row] or NONE][numbered[column] or UNKNOWN] += 1
        self.ruled_out.update(marked_names(names, truth & ~possible))
        self.unsure += UnsureCounts.of(rows)
        self.tagged_or_unsure.update(marked_names(names, truth & (tagged | label_mask(rows["unsure"], names))))
        self.unknown += rows["label"].null_count
        self.possible += int(np.count_nonzero(possible))
        self.tags += int(np.count_nonzero(tagged))
        self.true_tags += int(np.count_nonzero(truth & tagged))
        self.alpha_evaluation += float(alpha_evaluation(truth, tagged, self.alpha).sum())
        positives = np.nonzero(truth)[1].tolist(), scores[truth].tolist(), possible[truth].tolist()
        for number, score, is_possible in zip(*positives, strict=True):
            self._scores[names[number]].append(score)
            self._is_possible[names[number]].append(is_possible)

    @property
    def true_names(self) -> set[str]:
        return set(self._scores)

    def positives(self, *, for_tagging: bool = False) -> dict[str, FloatArray]:
        """Return the scores of each class's true images, if it has any. `for_tagging` gives -1 where it is out."""
        positives: dict[str, FloatArray] = {}
        for name in sorted(self.classes & self.true_names):
            positives[name] = np.array(self._scores[name], np.float32)
            if for_tagging:
                positives[name][~np.frombuffer(self._is_possible[name], bool)] = -1
        return positives


class VoteTotals:
    """Compares each image's confidences with its share of the votes; Lim et al., eqs. 31-35."""

    def __init__(self, votes: Votes, names: Sequence[str], alpha: float) -> None:
        """The `names` are the classes and every label that the test images have, as the truth or from a vote."""
        self.votes, self.names, self.alpha = votes, names, alpha
        self._numbers = {name: number for number, name in enumerate(names)}
        self._images = 0
        self._sums = np.zeros(4)

    def add(self, rows: pa.Table) -> None:
        """Count rows with `uri` and `confidences`."""
        for part in slices(rows, _VOTES_AT_ONCE // len(self.names) + 1):
            votes = np.zeros((len(part), len(self.names)))
            for of_image, uri in zip(votes, part["uri"].to_pylist(), strict=True):
                for name, count in self.votes.about(uri).items():
                    of_image[self._numbers[name]] = count
            voted = votes.any(axis=1)
            votes, shares = votes[voted], per_class(part["confidences"], self.names)[voted]
            agreement = alpha_evaluation(votes > 0, shares > 0, self.alpha)
            self._images += len(votes)
            self._sums += [each.sum() for each in (agreement, vote_cosine(votes, shares), *vote_error(votes, shares))]

    def figures(self) -> dict[str, float]:
        if not self._images:
            raise FuzzydistError(f"{self.votes.file} has no vote for any of these images. Check its paths.")
        names = ("alpha_evaluation", "cosine", "error", "error_deviation")
        return {"images": self._images} | dict(zip(names, (self._sums / self._images).tolist(), strict=True))


def _with_none(mask: BoolArray) -> BoolArray:
    """Prepend the column of label number 0, which marks the rows without any label."""
    return np.column_stack([~mask.any(axis=1), mask])
