"""The default method, which merges the rules' votes with learnt attributes, and each of its two halves alone."""

from dataclasses import replace

import numpy as np

from fuzzydist.fuzzy import merge
from fuzzydist.fuzzy.copies import find_copies
from fuzzydist.fuzzy.features import Arrays, ClassExamples, FloatArray
from fuzzydist.fuzzy.fqrc import background
from fuzzydist.fuzzy.fqrc.attributes import NAMES
from fuzzydist.fuzzy.fqrc.learning import FittedAttributes, fit_attributes, votes_as_attribute
from fuzzydist.fuzzy.fqrc.likeness import Likeness, SharedRegression
from fuzzydist.fuzzy.fqrc.relative import fit_rankers
from fuzzydist.fuzzy.fqrc.space_choice import whitening_helps
from fuzzydist.fuzzy.fqrc.supports import with_supports
from fuzzydist.fuzzy.fqrc.trapezoids import Histograms, aggregate
from fuzzydist.fuzzy.methods.base import ClassFit, Method, SharedExamples
from fuzzydist.fuzzy.methods.merged_scorers import MergedScorer, RulesScorer
from fuzzydist.fuzzy.rules.bank import fit_rules
from fuzzydist.fuzzy.sampling import MANY_CLASSES
from fuzzydist.fuzzy.space import Space


class _CalibratedMethod(Method):
    _regression: SharedRegression | None = None  # that of the last class, which most often fits the next one too

    def fit_likeness(self, examples: ClassExamples, space: Space) -> Likeness:
        if self._regression is None or not self._regression.is_for(space, examples):
            self._regression = None  # frees its memory first
            self._regression = SharedRegression(space, examples)
        return Likeness.fit(examples, self._regression)

    def space_for(self, examples: ClassExamples, shared: Arrays) -> Space:
        return Space.from_arrays(shared)

    def relative_likeness(self, examples: ClassExamples, shared: Arrays) -> FloatArray:
        likeness = self.fit_likeness(examples, self.space_for(examples, shared))
        return likeness.values / likeness.level

    def learn_rules(self, examples: ClassExamples, likeness: Likeness, seed: int) -> tuple[Arrays, FloatArray]:
        """Return the rules and their held-out raw scores."""
        unlike = background.unlikeness(likeness.values, likeness.level)
        weights = np.where(examples.labelled, 1, background.WEIGHT * likeness.foreign * unlike)
        rules, raw = fit_rules(
            examples.features, examples.positive, examples.corrected, self.rule_form, seed, examples.groups, weights
        )
        # An explanation shows patches of the user's examples only.
        patches = rules["rules.patch_examples"]
        patches[patches >= examples.labelled.sum()] = -1
        return rules, raw

    def calibrate(
        self,
        examples: ClassExamples,
        likeness: Likeness,
        fitted: FittedAttributes,
        raw: FloatArray,
        priors: dict[int, merge.Prior],
        bias: merge.Prior = merge.BIAS,
    ) -> ClassFit:
        """Fit the trapezoids and the merging weights to the held-out attributes and `raw` rule scores."""
        inputs, positive, labelled = np.column_stack([fitted.values, raw]), examples.positive, examples.labelled
        say, level = background.say(likeness.foreign), likeness.level
        weights = np.where(labelled, fitted.trusted, say * background.unlikeness(likeness.values, level))
        width = max(merge.prior_width(int(labelled.sum())), say)
        merging = merge.fit_weights(inputs, positive, weights, priors, bias, width)
        if (rise := say * background.cut_rise(likeness.values[~labelled], level)) and weights[~positive].any():
            sides = (np.average(inputs[side], axis=0, weights=weights[side]) for side in (positive, ~positive))
            merging[-1] -= rise / level * max(float(np.subtract(*sides) @ merging[:-1]), 0)
        asked = examples.asked
        merging[-1] += merge.shift_from_answers(inputs[asked] @ merging[:-1] + merging[-1], positive[asked])
        histograms = Histograms.of(fitted.values[positive & fitted.trusted], self.options.bins)
        trapezoids = with_supports(histograms, fitted.low, fitted.high, self.options)
        scores = merge.sigmoid(inputs @ merging[:-1] + merging[-1])
        possible = aggregate(trapezoids(fitted.values), self.options.sum_memberships) > -np.inf
        arrays = fitted.arrays | histograms.arrays() | {"trapezoids": trapezoids.table(), "merge.weights": merging}
        arrays["merge.unsure"] = np.array([merge.unsure_threshold((scores * possible)[~labelled])])
        return ClassFit(arrays, scores, possible & (scores >= merge.TAG_THRESHOLD))


class Merged(_CalibratedMethod):
    title, scorer_class = "merged", MergedScorer

    def learn_shared(self, examples: SharedExamples) -> Arrays:
        vectors, truth, seed = examples.vectors, examples.truth, self.options.seed
        rankers: Arrays = {}
        if examples.ordering:
            groups = find_copies(vectors, truth, examples.stated_groups)
            rankers = fit_rankers(vectors, truth, examples.ordering, seed, groups)
        whiten = truth.shape[1] > MANY_CLASSES and whitening_helps(vectors, truth, seed)
        if examples.background is not None:
            vectors = np.concatenate([vectors, examples.background])
            truth = np.pad(truth, ((0, len(examples.background)), (0, 0)))
        return Space.fit(vectors, truth, seed, whiten=whiten).arrays() | rankers

    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit:
        has_local = examples.features.counts > 0
        likeness = self.fit_likeness(examples, self.space_for(examples, shared))
        rules: Arrays = {}
        raw: FloatArray = np.zeros(len(has_local))
        if self.uses_local and has_local.any():
            rules, raw = self.learn_rules(examples, likeness, seed)
        fitted = fit_attributes(examples, likeness, shared, self.options, seed)
        # Typicality only rules a class out. In the score, it would add nothing to likeness.
        priors = {0: merge.likeness_prior(likeness.level, background.say(likeness.foreign))}
        priors |= dict.fromkeys(range(len(NAMES), fitted.values.shape[1]), merge.RELATIVE)
        if len(rules.get("rules.centres", ())):
            priors[fitted.values.shape[1]] = merge.RULES
        fit = self.calibrate(examples, likeness, fitted, np.where(has_local, raw, merge.RULES.neutral), priors)
        return replace(fit, arrays=rules | fit.arrays)


class FqrcAlone(Merged):
    title = "fqrc"
    uses_local = False


class RulesAlone(_CalibratedMethod):
    title, scorer_class = "rules", RulesScorer
    needs_local = True
    uses_attributes = False

    def space_for(self, examples: ClassExamples, shared: Arrays) -> Space:
        return Space.fit(examples.features.vectors, examples.truth, self.options.seed)

    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit:
        """Likeness serves only to weigh the background here, and is not stored."""
        likeness = self.fit_likeness(examples, self.space_for(examples, shared))
        if examples.positive[examples.labelled].all() and likeness.foreign <= background.LONE_FOREIGN:
            raise ValueError(
                "the rules need images that are not of the class, and the background has none: choose fqrc"
            )
        rules, raw = self.learn_rules(examples, likeness, seed)
        fitted = votes_as_attribute(examples, raw, self.options)
        fit = self.calibrate(examples, likeness, fitted, raw, {1: merge.RULES_ALONE}, merge.BIAS_OF_RULES_ALONE)
        return replace(fit, arrays=rules | fit.arrays)
