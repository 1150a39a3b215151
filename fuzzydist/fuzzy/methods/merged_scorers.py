"""Scoring with the default method, and with each of its two halves alone."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from fuzzydist.fuzzy import merge
from fuzzydist.fuzzy.explanation import ScoreParts, split_logit
from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.attributes import NAMES, AttributeBank
from fuzzydist.fuzzy.fqrc.relative import relative_names, relative_values
from fuzzydist.fuzzy.fqrc.trapezoids import aggregate
from fuzzydist.fuzzy.scorer import CHUNK_VALUES, Scorer
from fuzzydist.fuzzy.space import Space

CASCADE_CLASSES = 200  # a model with more is scored in a cascade; with fewer, that would save no time
_TYPICALITY = NAMES.index("typicality")


class RulesScorer(Scorer):
    """Scores by logistic regression on the attributes and the rules. Here the rules' vote is the only attribute."""

    attribute_names: tuple[str, ...] = ("votes",)
    rule_out_reasons: tuple[str, ...] = ("too few of its rules fire",)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # (classes, attributes + 2): the attributes' weights, the rules' weight, and the constant.
        self.weights = np.stack([arrays["merge.weights"] for arrays in self.classes])
        self.thresholds = np.full(len(self.classes), merge.TAG_THRESHOLD, np.float32)
        self.thresholds[list(self.given_thresholds)] = list(self.given_thresholds.values())
        self.unsure_thresholds = np.concatenate(
            [arrays.get("merge.unsure", [merge.UNSURE_THRESHOLD]) for arrays in self.classes]
        )

    def attribute_values(self, vectors: FloatArray, raw: FloatArray) -> FloatArray:
        return raw[..., None]

    def infer(self, values: FloatArray, raw: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        possible = aggregate(self.trapezoids(values), self.options.sum_memberships) > -np.inf
        logits = self.logits(values, raw)
        scores = merge.sigmoid(logits)
        # The memberships say which classes are possible, and the scores rank those. So the best tag scores highest.
        return scores, logits, np.where(possible, np.log(scores), -np.inf)

    def logits(self, values: FloatArray, raw: FloatArray) -> FloatArray:
        logits: FloatArray = np.einsum("ikj,kj->ik", values, self.weights[:, :-2])
        logits += raw * self.weights[:, -2] + self.weights[:, -1]
        return logits

    def threshold(self, class_number: int) -> float:
        return self.given_thresholds.get(class_number, merge.TAG_THRESHOLD)

    def taggable(self, scores: FloatArray, order: IntArray) -> BoolArray:
        return scores.astype(np.float32) >= self.thresholds  # the scores as they are stored, and as an audit sees them

    def undenied(self, scores: FloatArray) -> BoolArray:
        return scores >= self.unsure_thresholds

    def split_score(self, class_number: int, values: FloatArray, rule_votes: FloatArray, raw: float) -> ScoreParts:
        *weights, rules_weight, constant = self.weights[class_number]
        # An image without descriptors has a neutral raw score but no votes. That score is added to the constant.
        constant += rules_weight * (raw - rule_votes.sum())
        return split_logit(constant, np.concatenate([values * weights, rule_votes * rules_weight]))


class MergedScorer(RulesScorer):
    """The attributes are likeness, typicality and the user's relative ones. Rules are optional."""

    rule_out_reasons = ("the image lacks what sets this class apart", "the image is far from all of its examples")
    negligible_score = 0.05  # of a class that is ruled out, in the cascade

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.attribute_names = NAMES + relative_names(self.shared)
        # If memberships are summed, no single attribute rules a class out.
        self.is_cascade = len(self.classes) > CASCADE_CLASSES and not self.options.sum_memberships
        if self.is_cascade:  # every class costs a few calls for each chunk
            self.batch_images = self.chunk_images = max(self.chunk_images, self.batch_images)
        else:
            prototypes = sum(len(arrays["typicality.prototypes"]) for arrays in self.classes)
            self.chunk_images = max(min(self.chunk_images, CHUNK_VALUES // prototypes), 64)

    @cached_property
    def bank(self) -> AttributeBank:
        return AttributeBank(Space.from_arrays(self.shared), self.classes)

    def chunks(self, features: Features) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        if not self.is_cascade:
            yield from super().chunks(features)
            return
        for start in range(0, len(features), self.chunk_images):
            rows = slice(start, start + self.chunk_images)
            yield rows, *self._cascade(features.take(np.arange(len(features))[rows]))

    def of_one_class(self, class_number: int) -> Self:
        scorer = super().of_one_class(class_number)
        scorer.bank = AttributeBank(self.bank.space, scorer.classes)  # the space is prepared already
        return scorer

    def rule_scores(self, features: Features) -> FloatArray:
        raw = super().rule_scores(features)
        raw[features.counts == 0] = merge.RULES.neutral
        return raw

    def attribute_values(self, vectors: FloatArray, raw: FloatArray) -> FloatArray:
        points = self.bank.space.points(vectors)
        return self.completed(self.bank(points), points, vectors)

    def completed(self, learnt: FloatArray, points: FloatArray, vectors: FloatArray) -> FloatArray:
        """Append the relative attributes to the learnt ones. The `points` are the `vectors` in the model's space."""
        learnt[..., 0] += self.bank.own_offsets(vectors)
        if learnt.shape[2] == len(self.attribute_names):
            return learnt
        relative = np.repeat(relative_values(self.shared, vectors)[:, None], len(self.classes), axis=1)
        return np.concatenate([learnt, relative], axis=2)

    def _cascade(self, features: Features) -> tuple[FloatArray, FloatArray]:
        """Return `values` and `raw`. Likeness is cheap, so it comes first, then typicality, and the rules last.

        A class leaves the cascade when it is ruled out and its score so far is negligible. It then keeps the
        typicality of an unrelated image, which is 0, and neutral rules.
        """
        points = self.bank.space.points(features.vectors)
        likeness = self.bank.likeness(points)
        values = self.completed(np.stack([likeness, np.zeros_like(likeness)], axis=2), points, features.vectors)
        raw = np.full(likeness.shape, merge.RULES.neutral)
        known = [number for number in range(values.shape[2]) if number != _TYPICALITY]
        wanted = self._may_matter(values, raw, known)
        values[..., _TYPICALITY] += self.bank.typicality_where(points, wanted)
        if self.rules:
            wanted &= self._may_matter(values, raw, range(values.shape[2])) & (features.counts > 0)[:, None]
            columns = self.classes_with_rules
            wanted = wanted[:, columns]
            raw[:, columns] = np.where(wanted, self.rules.where(features, wanted), merge.RULES.neutral)
        return values, raw

    def _may_matter(self, values: FloatArray, raw: FloatArray, known: Iterable[int]) -> BoolArray:
        """Mark the classes that none of the `known` attributes rules out, or whose score is not negligible."""
        supports, possible = self.trapezoids, np.ones(raw.shape, bool)
        low, high = supports.a - supports.alpha, supports.b + supports.beta
        for number in known:
            possible &= (values[..., number] >= low[:, number]) & (values[..., number] <= high[:, number])
        return possible | (self.logits(values, raw) >= math.log(self.negligible_score / (1 - self.negligible_score)))
