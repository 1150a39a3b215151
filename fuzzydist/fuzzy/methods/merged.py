"""The default method, which merges the rules' votes with learnt attributes, and each of its two halves alone."""

from typing import Any

import numpy as np

from fuzzydist.fuzzy import merge
from fuzzydist.fuzzy.explanation import shares_of_logit
from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, Features, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.attributes import NAMES, AttributeBank
from fuzzydist.fuzzy.fqrc.corrections import Corrections
from fuzzydist.fuzzy.fqrc.learning import Attributes, fit_attributes, votes_as_attribute
from fuzzydist.fuzzy.fqrc.relative import Ordering, fit_rankers, relative_names, relative_values
from fuzzydist.fuzzy.fqrc.supports import with_supports
from fuzzydist.fuzzy.fqrc.trapezoids import Histograms, aggregate
from fuzzydist.fuzzy.methods.base import ClassFit, Method
from fuzzydist.fuzzy.precedence import Precedence
from fuzzydist.fuzzy.rules.bank import fit_rules
from fuzzydist.fuzzy.scorer import CHUNK_VALUES, Scorer
from fuzzydist.fuzzy.space import Space
from fuzzydist.options import MethodOptions


class RulesScorer(Scorer):
    """A score is the logistic function of weighted evidence. With the rules alone, their vote is the one attribute."""

    names: tuple[str, ...] = ("votes",)
    meanings: tuple[str, ...] = ("too few of its rules fire",)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # (classes, attributes + 2): the attributes' weights, the rules' weight, and the constant.
        self.weights = np.stack([arrays["merge.weights"] for arrays in self.classes])
        self.precedence = Precedence(self.classes)

    def attribute_values(self, vectors: FloatArray, raw: FloatArray) -> FloatArray:
        return raw[..., None]

    def infer(self, values: FloatArray, raw: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        logs = aggregate(self.trapezoids(values), self.options.sum_memberships)
        logits = np.einsum("ikj,kj->ik", values, self.weights[:, :-2])
        logits += raw * self.weights[:, -2] + self.weights[:, -1]
        scores = merge.sigmoid(logits)
        # Memberships tie at 1 wherever classes overlap, so the score is one more factor of the product.
        return scores, logits, logs + np.log(scores) + self.precedence(scores)

    def qualifies(self, scores: FloatArray, order: IntArray) -> BoolArray:
        return scores >= merge.TAG_FROM

    def split_score(
        self, class_number: int, values: FloatArray, memberships: FloatArray, by_rule: FloatArray, raw: float
    ) -> tuple[float, FloatArray]:
        *weights, on_rules, constant = self.weights[class_number]
        # On an image without descriptors no rule votes, and the neutral score that it gets counts as constant.
        constant += on_rules * (raw - by_rule.sum())
        return shares_of_logit(constant, np.concatenate([values * weights, by_rule * on_rules]))


class MergedScorer(RulesScorer):
    """The attributes are likeness, typicality and the user's relative ones. Rules are optional."""

    meanings = ("the image lacks what sets this class apart", "the image is far from all of its examples")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.names = NAMES + relative_names(self.shared)
        self.bank = AttributeBank(Space.from_arrays(self.shared), self.classes)
        self.corrections = Corrections(self.classes)
        self.chunk_images = max(min(self.chunk_images, CHUNK_VALUES // len(self.bank.prototypes)), 64)

    def rule_scores(self, features: Features) -> FloatArray:
        raw = super().rule_scores(features)
        raw[np.diff(features.offsets) == 0] = merge.RULES.neutral
        return raw

    def attribute_values(self, vectors: FloatArray, raw: FloatArray) -> FloatArray:
        points = self.bank.space.points(vectors)
        learnt = self.bank(points)
        self.corrections.apply(points, learnt)
        if learnt.shape[2] == len(self.names):
            return learnt
        relative = np.repeat(relative_values(self.shared, vectors)[:, None], raw.shape[1], axis=1)
        return np.concatenate([learnt, relative], axis=2)


class Merged(Method):
    title, scorer_class = "merged", MergedScorer

    def learn_shared(self, vectors: FloatArray, truth: BoolArray, ordering: Ordering | None) -> Arrays:
        rankers = fit_rankers(vectors, truth, ordering, self.options.seed, held_out=True) if ordering else {}
        return Space.fit(vectors, truth, self.options.seed).arrays() | rankers

    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit:
        described = np.diff(examples.features.offsets) > 0
        rules: Arrays = {}
        raw: FloatArray = np.zeros(len(described))
        if self.uses_local and described.any():
            rules, raw = fit_rules(examples.features, examples.positive, examples.corrected, self.rule_form, seed)
        learnt = fit_attributes(examples, shared, self.options, seed)
        relative = [merge.RELATIVE] * (learnt.values.shape[1] - len(NAMES))
        priors = dict(enumerate([merge.LIKENESS, merge.TYPICALITY, *relative] + [merge.RULES] * bool(rules)))
        return _merge(learnt, rules, np.where(described, raw, merge.RULES.neutral), priors, examples, self.options)


class FqrcAlone(Merged):
    title, uses_local = "fqrc", False


class RulesAlone(Method):
    title, scorer_class, needs_local, uses_attributes = "rules", RulesScorer, True, False

    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit:
        rules, raw = fit_rules(examples.features, examples.positive, examples.corrected, self.rule_form, seed)
        learnt = votes_as_attribute(raw, examples.positive, np.diff(examples.features.offsets) > 0, self.options)
        return _merge(learnt, rules, raw, {1: merge.RULES_ALONE}, examples, self.options)


def _merge(
    learnt: Attributes,
    rules: Arrays,
    raw: FloatArray,
    priors: dict[int, merge.Prior],
    examples: ClassExamples,
    options: MethodOptions,
) -> ClassFit:
    """Weigh the attributes' held-out values and the rules' held-out `raw` scores, and set the trapezoids."""
    evidence, positive = np.column_stack([learnt.values, raw]), examples.positive
    weights = merge.fit_weights(evidence[learnt.trusted], positive[learnt.trusted], priors)
    histograms = Histograms.of(learnt.values[positive & learnt.trusted], options.bins)
    trapezoids = with_supports(histograms, learnt.low, learnt.high, options)
    scores = merge.sigmoid(evidence @ weights[:-1] + weights[-1])
    possible = aggregate(trapezoids(learnt.values), options.sum_memberships) > -np.inf
    arrays = rules | learnt.arrays | histograms.arrays() | {"trapezoids": trapezoids.table(), "merge.weights": weights}
    return ClassFit(arrays, scores, possible & (scores >= merge.TAG_FROM))
