"""Learning the rules of one class, and scoring those of many. Equation numbers are those of Korytkowski et al."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fuzzydist.fuzzy.copies import deal_folds
from fuzzydist.fuzzy.features import Arrays, BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.rules.base import Rules, TrainingSet
from fuzzydist.fuzzy.rules.forms import RuleForm
from fuzzydist.fuzzy.rules.memberships import Premises, t_conorm

HELD_OUT_BATCH = 2048  # descriptors that are copied and scored at once
CORRECTION_WEIGHT = 4.0  # a correction weighs as much as this many other examples


@dataclass(frozen=True)
class Votes:
    """The votes of one class's rules on one image."""

    contributions: FloatArray  # (rules,): they sum to the raw score
    descriptors: IntArray  # (rules,): the image's descriptor that fired each rule most; -1 if it has none
    against: BoolArray  # (rules,): rules that describe other classes, and contribute by not firing
    fired: BoolArray  # (rules,)


class RuleBank:
    """The rules of any number of classes, scored together."""

    def __init__(self, classes: Sequence[Arrays], form: RuleForm) -> None:
        self.classes = [Rules.from_arrays(arrays) for arrays in classes]
        self.form = form
        sizes = np.array([len(rules) for rules in self.classes], np.intp)
        self._nonempty = np.flatnonzero(sizes)
        self._starts = (np.cumsum(sizes) - sizes)[self._nonempty]

    def __call__(self, features: Features) -> FloatArray:
        """Return raw scores (images, classes) in 0..1, by eq. 22. An image with no descriptor scores 0."""
        scores = np.zeros((len(features), len(self.classes)), np.float32)
        if not len(self._nonempty):
            return scores
        rules, premises = self._together
        for images, logs in premises.on_chunks(features.local, features.offsets):
            votes = self._weighted_votes(rules, logs)
            scores[images, self._nonempty] = np.add.reduceat(votes, self._starts, axis=1)
        scores[features.counts == 0] = 0
        return scores

    def where(self, features: Features, wanted: BoolArray) -> FloatArray:
        """Return the raw scores that are `wanted`, an (images, classes) mask, and 0 for the others."""
        scores = np.zeros(wanted.shape, np.float32)
        wanted = wanted & (features.counts > 0)[:, None]
        for number in np.intersect1d(np.flatnonzero(wanted.any(axis=0)), self._nonempty).tolist():
            images = np.flatnonzero(wanted[:, number])
            logs = self._each[number].on_images(*features.local_of(images))
            scores[images, number] = self._weighted_votes(self.classes[number], logs).sum(axis=1)
        return scores

    def votes(self, image: Features, class_number: int) -> Votes:
        """Split the raw score of a single image among the class's rules."""
        rules = self.classes[class_number]
        if not len(image.local):
            nothing = np.zeros(len(rules), np.float32)
            return Votes(nothing, np.full(len(rules), -1), rules.slopes < 0, nothing > 0)
        descriptor_logs = self._premises_of(rules).on_descriptors(image.local)
        strongest = descriptor_logs.argmax(axis=0)
        image_logs = t_conorm(descriptor_logs, image.offsets, self.form.logic.t_norm)
        contributions = self._weighted_votes(rules, image_logs)[0]
        fired = self.form.fired(rules, contributions / np.maximum(rules.importances, 1e-30))
        return Votes(contributions, strongest, rules.slopes < 0, fired)

    def evidence(self, local: FloatArray, class_number: int) -> FloatArray:
        """Return (descriptors,): how strongly each descriptor supports the class, on no fixed scale."""
        rules = self.classes[class_number]
        logs = self._premises_of(rules).on_descriptors(local)
        return np.asarray(self.form.evidence(rules, logs) @ rules.importances)

    @cached_property
    def _together(self) -> tuple[Rules, Premises]:
        """The rules of all classes. Only the premises keep the centres."""
        rules = Rules.concatenate(self.classes)
        return replace(rules, centres=np.zeros((len(rules), 0))), self._premises_of(rules)

    @cached_property
    def _each(self) -> list[Premises]:
        return [self._premises_of(rules) for rules in self.classes]

    def _premises_of(self, rules: Rules) -> Premises:
        return Premises(rules.centres, rules.radii, self.form.logic)

    def _weighted_votes(self, rules: Rules, logs: FloatArray) -> FloatArray:
        votes = self.form.votes(rules, logs)
        votes *= rules.importances
        return votes


def fit_rules(
    examples: Features,
    positive: BoolArray,
    corrected: BoolArray,
    form: RuleForm,
    seed: int,
    groups: IntArray | None = None,
    weights: FloatArray | None = None,
) -> tuple[Arrays, FloatArray]:
    """Return one class's rules, and (examples,): each example's raw score under rules learnt without it.

    `corrected` marks the examples that a user corrected. A lone positive or negative cannot be held out, so
    its score is optimistic. A class with no local descriptors on one side gets no rules.
    Examples with equal `groups` are held out together. `weights` are at most 1. An image of weight 0 is only scored.
    """
    rng, counts = np.random.default_rng(seed), examples.counts
    order = rng.permutation(np.flatnonzero(counts))
    weights = np.where(corrected, CORRECTION_WEIGHT, 1.0 if weights is None else weights)
    order = order[np.argsort(-weights[order], kind="stable")]  # the heaviest first, so that every sample has them
    sides = tuple(order[side[order] & (weights[order] > 0)] for side in (positive, ~positive))
    held_out = np.zeros(len(examples), np.float32)
    if min(map(len, sides)) == 0:
        return Rules.empty(examples.local.shape[1]).to_arrays(), held_out
    descriptors_per_dimension = min(counts[side].sum() for side in sides) / examples.local.shape[1]
    data = TrainingSet(examples, sides[0], sides[1], weights, descriptors_per_dimension)
    count = form.fold_count(data)
    folds = _folds(order, positive, np.arange(len(examples)) if groups is None else groups, count)
    fold_rules = []
    for fold in range(count):
        # A side that lies wholly in this fold, such as a lone image, is kept.
        positives, negatives = (side if (folds[side] == fold).all() else side[folds[side] != fold] for side in sides)
        fold_rules.append(form.learn(replace(data, positives=positives, negatives=negatives), rng))
        left_out = np.flatnonzero(folds == fold)
        bank = RuleBank([fold_rules[-1].to_arrays()], form)
        for batch in np.array_split(left_out, 1 + counts[left_out].sum() // HELD_OUT_BATCH):
            held_out[batch] = bank(examples.take(batch))[:, 0]
    return form.final_rules(fold_rules, data, rng).to_arrays(), held_out


def _folds(order: IntArray, positive: BoolArray, groups: IntArray, count: int) -> IntArray:
    """Return (examples,): the fold of each example in `order`, and -1 for the others. Every fold gets both sides."""
    folds = np.full(len(positive), -1)
    with_positives = np.isin(groups[order], groups[order[positive[order]]])
    for side in (order[with_positives], order[~with_positives]):
        folds[side] = deal_folds(groups, side, count)
    return folds
