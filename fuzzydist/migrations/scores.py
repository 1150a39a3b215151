"""Class files of formats 1 and 2 score as they did, until they are trained again.

They shift the attributes around each corrected image. And while a model has no other class files, its confidences are
the product of the memberships, the score and a precedence for classes that were added later.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fuzzydist.fuzzy.features import Arrays, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.trapezoids import aggregate
from fuzzydist.fuzzy.methods.merged_scorers import MergedScorer, RulesScorer
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.fuzzy.space import Anchors

_NEGATIVES, _CONSIDERED = "examples.negative", "examples.considered"


class _RulesScorer(RulesScorer):
    def infer(self, values: FloatArray, raw: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        scores, logits, log_products = super().infer(values, raw)
        if self._precedence:
            later, single_label, powers = self._precedence
            log_products += aggregate(self.trapezoids(values), self.options.sum_memberships)
            log_products += np.log(np.maximum(1 - scores[:, later] * single_label, 1e-6)) @ powers
        return scores, logits, log_products

    @cached_property
    def _precedence(self) -> tuple[IntArray, FloatArray, FloatArray] | None:
        """A class precedes another if it has trained on that one's examples, and not the other way round.

        Return the classes that precede any, their shares of examples with one label, and (those, classes) powers.
        """
        classes = self.classes
        if not all(_NEGATIVES in arrays for arrays in classes):
            return None
        sizes = np.array([len(arrays["examples.positive"]) for arrays in classes])
        positives = np.concatenate([arrays["examples.positive"] for arrays in classes])
        unique, inverse = np.unique(positives, return_inverse=True)
        required = np.minimum(sizes, np.clip(700 // len(classes), 1, 3))
        has_seen = np.empty((len(classes), len(classes)), bool)
        for row, arrays in zip(has_seen, classes, strict=True):
            keys = arrays.keys() & {"examples.positive", _NEGATIVES, _CONSIDERED}
            examples = np.concatenate([arrays[key] for key in keys])
            # np.isin would sort all classes' examples again for each class.
            matches = np.minimum(np.searchsorted(unique, examples), len(unique) - 1)
            seen = np.zeros(len(unique), np.int32)
            seen[matches[unique[matches] == examples]] = 1
            row[:] = np.add.reduceat(seen[inverse], np.cumsum(sizes) - sizes) >= required
        precedes = has_seen & ~has_seen.T
        later = np.flatnonzero(precedes.any(axis=1))
        single_label = np.concatenate([arrays["examples.alone"] for arrays in classes])
        powers = np.array([[4.0 if _CONSIDERED in arrays else 1.0] for arrays in classes])
        return later, single_label[later], (precedes * powers)[later]


class _MergedScorer(_RulesScorer, MergedScorer):
    negligible_score = 0.005

    def completed(self, learnt: FloatArray, points: FloatArray, vectors: FloatArray) -> FloatArray:
        """A shift is full near its centre, and then fades."""
        for number, centres in self._centres.items():
            squared_radii, shifts = (self.classes[number][f"corrections.{key}"] for key in ("reaches", "shifts"))
            strengths = np.clip(2 - 2 * centres.squared_distances(points) / squared_radii.astype(np.float32), 0, 1)
            learnt[:, number] += np.dot(strengths, shifts.astype(np.float32))
        return super().completed(learnt, points, vectors)

    @cached_property
    def _centres(self) -> dict[int, Anchors]:
        points = (arrays.get("corrections.points", np.zeros(0)) for arrays in self.classes)
        return {number: Anchors(each) for number, each in enumerate(points) if len(each)}


def scorer_class(usual: type[Scorer], classes: Sequence[Arrays]) -> type[Scorer]:
    earlier: dict[type[Scorer], type[Scorer]] = {RulesScorer: _RulesScorer, MergedScorer: _MergedScorer}
    return earlier.get(usual, usual) if any(_NEGATIVES in arrays for arrays in classes) else usual
