"""Boosted fuzzy rules (Korytkowski et al., 2016): learning one class, and scoring many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.rules.base import Rules
from fuzzydist.fuzzy.rules.forms import RuleForm
from fuzzydist.fuzzy.rules.memberships import Premises, t_conorm

FOLDS = 3
COPIED_AT_ONCE = 2048  # descriptors
CORRECTION_WEIGHT = 4.0  # a correction weighs as much as this many other examples


@dataclass(frozen=True)
class Votes:
    """Why one image got its score for one class."""

    contributions: FloatArray  # (rules,): they sum to the raw score
    descriptors: IntArray  # (rules,): the image's descriptor that fired each rule most; -1 if it has none
    against: BoolArray  # (rules,): rules that describe other classes, and contribute by not firing
    fired: BoolArray  # (rules,)


class RuleBank:
    """The rules of any number of classes, scored together."""

    def __init__(self, classes: Sequence[Arrays], form: RuleForm) -> None:
        self.classes = [Rules.from_arrays(arrays) for arrays in classes]
        self.form, self.logic = form, form.logic
        together = Rules.concatenate(self.classes)
        self._premises = self._premises_of(together)
        self._all = replace(together, centres=np.zeros((len(together), 0)))  # the premises hold the centres
        sizes = np.array([len(rules) for rules in self.classes], np.intp)
        self._filled = np.flatnonzero(sizes)
        self._starts = (np.cumsum(sizes) - sizes)[self._filled]

    def __call__(self, features: Features) -> FloatArray:
        """Return raw scores (images, classes) in 0..1, by eq. 22. An image with no descriptor scores 0."""
        scores = np.zeros((len(features), len(self.classes)), np.float32)
        if not len(self._all):
            return scores
        for images in self._premises.chunks(features.offsets):
            bounds = features.offsets[images.start : images.stop + 1]
            each = self._premises.on_descriptors(features.local[bounds[0] : bounds[-1]])
            votes = self._weighted_votes(self._all, t_conorm(each, bounds - bounds[0], self.logic.t_norm))
            scores[images, self._filled] = np.add.reduceat(votes, self._starts, axis=1)
        scores[np.diff(features.offsets) == 0] = 0
        return scores

    def votes(self, image: Features, class_number: int) -> Votes:
        """Split the raw score of a single image among the class's rules."""
        if len(image) != 1:
            raise ValueError(f"expected the features of one image, found {len(image)}")
        rules = self.classes[class_number]
        if not len(image.local):
            nothing = np.zeros(len(rules), np.float32)
            return Votes(nothing, np.full(len(rules), -1), rules.slopes < 0, nothing > 0)
        each = self._premises_of(rules).on_descriptors(image.local)
        strongest = each.argmax(axis=0)
        logs = t_conorm(each, image.offsets, self.logic.t_norm)
        contributions = self._weighted_votes(rules, logs)[0]
        fired = self.form.fired(rules, contributions / np.maximum(rules.importances, 1e-30))
        return Votes(contributions, strongest, rules.slopes < 0, fired)

    def evidence(self, local: FloatArray, class_number: int) -> FloatArray:
        """Return (descriptors,): how much each speaks for the class, on no fixed scale."""
        rules = self.classes[class_number]
        logs = self._premises_of(rules).on_descriptors(local)
        return np.asarray(self.form.evidence(rules, logs) @ rules.importances)

    def _premises_of(self, rules: Rules) -> Premises:
        return Premises(rules.centres, rules.radii, self.logic)

    def _weighted_votes(self, rules: Rules, logs: FloatArray) -> FloatArray:
        votes = self.form.votes(rules, logs)
        votes *= rules.importances
        return votes


def fit_rules(
    examples: Features, positive: BoolArray, corrected: BoolArray, form: RuleForm, seed: int
) -> tuple[Arrays, FloatArray]:
    """Return one class's rules, and each example's raw score under rules that were learnt without it.

    `corrected` marks the examples that a user corrected. A lone positive or negative cannot be held out, so
    its score is too good. A class with no local descriptors on one side gets no rules.
    """
    random = np.random.default_rng(seed)
    counts = np.diff(examples.offsets)
    order = random.permutation(np.flatnonzero(counts))
    order = order[np.argsort(~corrected[order], kind="stable")]  # a bounded sample keeps the corrections
    sides = order[positive[order]], order[~positive[order]]
    held_out = np.zeros(len(examples), np.float32)
    fewest = min(map(len, sides))
    if not fewest:
        return Rules.none(examples.local.shape[1]).to_arrays(), held_out
    weights = np.where(corrected, CORRECTION_WEIGHT, 1.0)
    plenty = min(counts[side].sum() for side in sides) / examples.local.shape[1]

    def learn_from(positives: IntArray, negatives: IntArray) -> Rules:
        return form.learn(examples, (positives, negatives), weights, plenty, random)

    bases = []
    for fold in range(FOLDS):
        # A side of one image stays in every fold's training.
        kept = [np.delete(side, np.s_[fold::FOLDS]) if len(side) > 1 else side for side in sides]
        bases.append(learn_from(*kept))
        left_out = np.sort(np.concatenate([side[fold::FOLDS] for side in sides]))
        bank = RuleBank([bases[-1].to_arrays()], form)
        for part in np.array_split(left_out, 1 + counts[left_out].sum() // COPIED_AT_ONCE):
            held_out[part] = bank(examples.take(part))[:, 0]
    return form.final_rules(bases, lambda: learn_from(*sides)).to_arrays(), held_out
