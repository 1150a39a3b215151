"""The default method, which merges the rules' votes with learnt attributes, and each of its two halves alone."""

from dataclasses import replace

import numpy as np

from fuzzydist.fuzzy import merge
from fuzzydist.fuzzy.copies import find_copies
from fuzzydist.fuzzy.features import Arrays, ClassExamples, FloatArray
from fuzzydist.fuzzy.fqrc.attributes import NAMES
from fuzzydist.fuzzy.fqrc.hidden_positives import LikenessFit
from fuzzydist.fuzzy.fqrc.learning import FittedAttributes, fit_attributes, votes_as_attribute
from fuzzydist.fuzzy.fqrc.regression import Regressions
from fuzzydist.fuzzy.fqrc.relative import fit_rankers
from fuzzydist.fuzzy.fqrc.space_choice import whitening_helps
from fuzzydist.fuzzy.fqrc.supports import with_supports
from fuzzydist.fuzzy.fqrc.trapezoids import Histograms, aggregate
from fuzzydist.fuzzy.methods.base import ClassFit, Method, SharedExamples
from fuzzydist.fuzzy.methods.merged_scorers import MergedScorer, RulesScorer
from fuzzydist.fuzzy.rules.bank import fit_rules
from fuzzydist.fuzzy.sampling import HARD_NEGATIVES, MANY_CLASSES
from fuzzydist.fuzzy.space import Space


class _CalibratedMethod(Method):
    _regressions: Regressions | None = None  # those of the last class, which most often fit the next one too

    def takes_background(self, shared: Arrays) -> bool:
        return "space.centre" in shared

    def fit_likeness(self, examples: ClassExamples, shared: Arrays) -> LikenessFit:
        space = Space.from_arrays(shared)
        points = space.points(examples.features.vectors)
        if self._regressions is None or not self._regressions.are_for(space, points, examples.groups):
            self._regressions = None  # frees their memory first
            self._regressions = Regressions(space, points, examples.groups)
        return LikenessFit(examples, self._regressions)

    def calibrate(
        self, examples: ClassExamples, fitted: FittedAttributes, raw: FloatArray, priors: dict[int, merge.Prior]
    ) -> ClassFit:
        """Fit the trapezoids and the merging weights to the held-out attributes and `raw` rule scores."""
        inputs, positive = np.column_stack([fitted.values, raw]), examples.positive
        weights = merge.fit_weights(inputs[fitted.trusted], fitted.targets[fitted.trusted], priors)
        weights[-1] += merge.prior_shift(fitted.targets, examples.labelled)
        histograms = Histograms.of(fitted.values[positive & fitted.trusted], self.options.bins)
        trapezoids = with_supports(histograms, fitted.low, fitted.high, self.options)
        scores = merge.sigmoid(inputs @ weights[:-1] + weights[-1])
        possible = aggregate(trapezoids(fitted.values), self.options.sum_memberships) > -np.inf
        arrays = fitted.arrays | histograms.arrays() | {"trapezoids": trapezoids.table(), "merge.weights": weights}
        return ClassFit(arrays, scores, possible & (scores >= merge.TAG_THRESHOLD), fitted.targets)

    def fit_space(self, examples: SharedExamples) -> Arrays:
        vectors, truth, seed = examples.vectors, examples.truth, self.options.seed
        whiten = truth.shape[1] > MANY_CLASSES and whitening_helps(vectors, truth, seed)
        if examples.background is not None:
            vectors = np.concatenate([vectors, examples.background])
            truth = np.pad(truth, ((0, len(examples.background)), (0, 0)))
        return Space.fit(vectors, truth, seed, whiten=whiten).arrays()

    def learn_rules(self, examples: ClassExamples, targets: FloatArray, seed: int) -> tuple[Arrays, FloatArray]:
        """Return the rules and their held-out raw scores. Of the background, they use only clear negatives."""
        positive = examples.positive
        used = positive | (targets == 0)
        rules, raw = fit_rules(
            examples.features, positive, examples.corrected, self.rule_form, seed, examples.groups, used
        )
        # An explanation shows patches of the user's examples only.
        patches = rules["rules.patch_examples"]
        patches[patches >= examples.labelled.sum()] = -1
        return rules, raw


class Merged(_CalibratedMethod):
    title, scorer_class = "merged", MergedScorer

    def learn_shared(self, examples: SharedExamples) -> Arrays:
        if examples.ordering is None:
            return self.fit_space(examples)
        groups = find_copies(examples.vectors, examples.truth, examples.stated_groups)
        rankers = fit_rankers(examples.vectors, examples.truth, examples.ordering, self.options.seed, groups)
        return self.fit_space(examples) | rankers

    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit:
        has_local = examples.features.counts > 0
        rules: Arrays = {}
        raw: FloatArray = np.zeros(len(has_local))
        likeness = self.fit_likeness(examples, shared)
        if self.uses_local and has_local.any():
            rules, raw = self.learn_rules(examples, likeness.targets, seed)
            likeness.refine(np.where(has_local, raw, merge.RULES.neutral))
        fitted = fit_attributes(likeness, shared, self.options, seed)
        relative = [merge.RELATIVE] * (fitted.values.shape[1] - len(NAMES))
        learnt = [merge.LIKENESS, merge.TYPICALITY]
        if _is_crowded(likeness, fitted):
            learnt = [merge.CROWDED_LIKENESS, merge.CROWDED_TYPICALITY]
        priors = dict(enumerate(learnt + relative + ([merge.RULES] if rules else [])))
        fit = self.calibrate(examples, fitted, np.where(has_local, raw, merge.RULES.neutral), priors)
        return replace(fit, arrays=rules | fit.arrays, is_shifted=likeness.is_shifted)


def _is_crowded(likeness: LikenessFit, fitted: FittedAttributes) -> bool:
    """Whether the class has many near neighbours. The priors for that would let other classes tag foreign images."""
    examples = likeness.examples
    has_many = examples.truth.shape[1] > MANY_CLASSES and examples.labelled.sum() > HARD_NEGATIVES
    is_faint = np.median(fitted.values[examples.positive, 0]) < merge.CROWDED_BELOW
    return bool(likeness.regressions.space.whitening or (has_many and is_faint))


class FqrcAlone(Merged):
    title = "fqrc"
    uses_local = False


class RulesAlone(_CalibratedMethod):
    title, scorer_class = "rules", RulesScorer
    needs_local = True
    uses_attributes = False

    def learn_shared(self, examples: SharedExamples) -> Arrays:
        """The space serves only to find the background's hidden positives."""
        return {} if examples.background is None else self.fit_space(examples)

    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit:
        likeness = None if examples.labelled.all() else self.fit_likeness(examples, shared)
        targets = likeness.targets if likeness else examples.positive.astype(np.float64)
        rules, raw = self.learn_rules(examples, targets, seed)
        fitted = votes_as_attribute(examples, targets, raw, self.options)
        fit = self.calibrate(examples, fitted, raw, {1: merge.RULES_ALONE})
        return replace(fit, arrays=rules | fit.arrays, is_shifted=bool(likeness and likeness.is_shifted))
