"""The two methods exactly as their papers print them."""

from typing import Any

import numpy as np

from fuzzydist.fuzzy.copies import deal_folds, members_of
from fuzzydist.fuzzy.explanation import ScoreParts, split_product
from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.relative import fit_rankers, relative_names, relative_values
from fuzzydist.fuzzy.fqrc.trapezoids import Histograms, Trapezoids, aggregate
from fuzzydist.fuzzy.methods.base import ClassFit, Method, SharedExamples
from fuzzydist.fuzzy.rules.bank import fit_rules
from fuzzydist.fuzzy.rules.forms import PrintedRuleForm
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.options import MethodOptions

_FOLDS = 10  # for the held-out scores, which the papers do not have


class PrintedFqrcScorer(Scorer):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.attribute_names = relative_names(self.shared) or tuple(f"feature {j + 1}" for j in range(self.length))

    def attribute_values(self, vectors: FloatArray, raw: FloatArray) -> FloatArray:
        return _attribute_values(self.shared, vectors)[:, None]

    def infer(self, values: FloatArray, raw: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        log_products = aggregate(self.trapezoids(values), self.options.sum_memberships)
        return np.exp(log_products), log_products, log_products

    def split_score(self, class_number: int, values: FloatArray, rule_votes: FloatArray, raw: float) -> ScoreParts:
        memberships = Trapezoids(*self.classes[class_number]["trapezoids"])(values)
        return (0.0, memberships / len(memberships)) if self.options.sum_memberships else split_product(memberships)


class PrintedFqrc(Method):
    """Algorithm 1 of Lim et al."""

    title, scorer_class = "fqrc as printed", PrintedFqrcScorer
    uses_local = is_calibrated = False

    def learn_shared(self, examples: SharedExamples) -> Arrays:
        ordering = examples.ordering
        return fit_rankers(examples.vectors, examples.truth, ordering, self.options.seed) if ordering else {}

    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit:
        values, positive = _attribute_values(shared, examples.features.vectors), examples.positive
        arrays, trapezoids = _fit_trapezoids(values[positive], self.options)
        log_products = aggregate(trapezoids(values), self.options.sum_memberships)
        folds = np.zeros(len(positive), np.intp)
        folds[positive] = deal_folds(examples.groups, np.flatnonzero(positive), _FOLDS)
        for fold in np.unique(folds[positive]) if positive.sum() > 1 else ():
            left_out = positive & (folds == fold)
            trapezoids = _fit_trapezoids(values[positive & ~left_out], self.options)[1]
            log_products[left_out] = aggregate(trapezoids(values[left_out]), self.options.sum_memberships)
        return ClassFit(arrays, np.exp(log_products), log_products > -np.inf)


class PrintedRulesScorer(Scorer):
    zero_score_reason = "none of its rules fires on this image"

    def attribute_values(self, vectors: FloatArray, raw: FloatArray) -> FloatArray:
        return np.zeros((len(vectors), 1, 0))

    def infer(self, values: FloatArray, raw: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        with np.errstate(divide="ignore"):
            return raw, raw, np.log(raw)

    def taggable(self, scores: FloatArray, order: IntArray) -> BoolArray:
        return np.asarray(np.arange(len(self.classes)) == order[:, :1])  # eq. 23: only the best class

    def split_score(self, class_number: int, values: FloatArray, rule_votes: FloatArray, raw: float) -> ScoreParts:
        return 0.0, rule_votes


class PrintedRules(Method):
    """The rules of Korytkowski et al."""

    title, scorer_class, rule_form_class = "rules as printed", PrintedRulesScorer, PrintedRuleForm
    needs_local = True
    uses_attributes = is_calibrated = False

    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit:
        count = examples.positive.sum()
        training = examples.features, examples.positive, examples.corrected, self.rule_form, seed
        rules, raw = fit_rules(*training)
        if members_of(examples.groups):  # the groups change the held-out scores, and must not change the rules
            raw = fit_rules(*training, examples.groups)[1]
        no_attributes = _fit_trapezoids(np.zeros((count, 0)), self.options)[0]
        # Eq. 23 needs the other classes. Without them, a class with n positives tags its n best-scored examples.
        return ClassFit(no_attributes | rules, raw, (raw > 0) & (raw >= np.sort(raw)[-count]))


def _attribute_values(shared: Arrays, vectors: FloatArray) -> FloatArray:
    """Return (images, attributes): the relative attributes, or the vectors themselves if there are none."""
    return relative_values(shared, vectors) if relative_names(shared) else vectors.astype(np.float64)


def _fit_trapezoids(values: FloatArray, options: MethodOptions) -> tuple[Arrays, Trapezoids]:
    histograms = Histograms.of(values, options.bins)
    trapezoids = Trapezoids.of(histograms, options.core_at_mean, options.wide_support)
    return histograms.arrays() | {"trapezoids": trapezoids.table()}, trapezoids
