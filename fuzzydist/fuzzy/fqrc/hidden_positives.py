"""Finding a class's hidden positives in the background, so that only the rest is learnt as "none of these".

A held-out example is just like a hidden positive. So the examples' held-out likeness shows what the hidden positives
score (Elkan and Noto, 2008), and how many they are. They are marked, the regression is fitted again, and so on.
"""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, ClassExamples, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.attributes import MAX_PROTOTYPES, fit_typicality
from fuzzydist.fuzzy.fqrc.regression import Regressions

ROUNDS = 12
FIRST_RIDGE = 2.0  # at first the hidden positives count as negatives, and a smoother fit is less misled by them
# Likeness is taken relative to the examples' mean here. The cut that marks the estimated number of hidden positives
# is kept within these limits. Below the first, look-alikes would recruit each other.
CUTS = 0.5, 0.8
COMMON_SHARE = 0.75  # of the background; a class this common gets the lowest cut
RAMP = 0.2  # the width of the range around the cut in which an image counts as partly positive
COUNTED_QUANTILES = np.array([0.4, 0.5, 0.6, 0.7])  # of the examples' values
COUNTED_RIGHT = 0.85  # the share of the images above those quantiles that are taken to be positives
# The signs of a shift: likeness counts under this share of what typicality counts, and misses this many per class.
SHIFT_COUNT_RATIO, SHIFT_LEAST_MISSED = 0.9, 2
SHIFT_LIKENESS = 1.25  # with no shift, the best hidden positives score above this, as the best examples do
SHIFT_TYPICALITY = 0.85  # if the classes are absent, the most typical images have less than this share of theirs
# After a shift, the first hidden positives are the most typical images: the first SEEDS, and all above this quantile
# of the examples. They must also have this share of the background's highest likeness.
SEEDS, SEED_QUANTILE, SEED_LIKENESS = 10, 0.6, 0.5
SHIFTED_CUT, SHIFTED_CUTS = 0.5, (0.35, 0.5)  # a share of that highest likeness, and its limits
MAX_COMPARED_CLASSES = 16
MIN_REFERENCE = 8  # examples with no other label, if they are to stand for the hidden positives
RULES_WEIGHT = 0.3  # against that of likeness, in `refine`
MIN_RULES_SPAN = 0.1  # rules that give the examples no more than this above the negatives have learnt nothing


class LikenessFit:
    """One class's regression, and the targets that it is fitted to.

    `targets` is (examples,): 1 for a positive, 0 for a negative, and in the background the chance of being a positive.
    """

    def __init__(self, examples: ClassExamples, regressions: Regressions) -> None:
        self.examples, self.regressions, self.points = examples, regressions, regressions.points
        self.regression = regressions.on_first(len(self.points))
        self.targets: FloatArray = examples.positive.astype(np.float64)
        self._background = ~examples.labelled
        # An example that was collected for another class, such as a rider for `horse`, is no fair sample of this one.
        alone = examples.positive & (examples.truth.sum(axis=1) == 1)
        self._reference = alone if alone.sum() >= MIN_REFERENCE else examples.positive
        self._hidden_share, self._cuts = 0.0, CUTS
        self.is_shifted = False
        # A lone example cannot be held out, so nothing shows what a hidden positive would score.
        self._can_search = bool(self._background.any() and examples.positive.sum() > 1)
        if self._can_search:
            self._self_train(self._start(), None)

    def refine(self, raw: FloatArray) -> None:
        """Mark the hidden positives again, now also by the rules' held-out raw scores, which look at other evidence."""
        positive, negative = self._reference, self.targets == 0
        if self._can_search and negative.any():
            baseline = np.median(raw[negative])
            if (span := raw[positive].mean() - baseline) > MIN_RULES_SPAN:
                self._self_train(self.regression.held_out(self.targets), (raw - baseline) / span)

    def _start(self) -> FloatArray:
        """Estimate the share of hidden positives, and return the first held-out likeness."""
        examples, background = self.examples, self._background
        others = np.setdiff1d(np.flatnonzero(examples.truth.sum(axis=0) > 1), examples.target)[:MAX_COMPARED_CLASSES]
        truth = examples.truth[:, [examples.target, *others]]
        likeness = self.regressions.on_first(len(truth), FIRST_RIDGE).held_out(truth.astype(np.float64))
        typicality = np.column_stack([_typicality(self.points, column, examples.groups) for column in truth.T])
        truth[:, 0] = self._reference
        likeness /= np.maximum(likeness.mean(axis=0, where=truth), 0.01)
        self.is_shifted = _is_shifted(likeness, typicality, truth, background)
        if not self.is_shifted:
            share = _hidden_counts(likeness, truth, background)[0] / background.sum()
            self._hidden_share = share * (COUNTED_RIGHT + (1 - COUNTED_RIGHT) * share)
            # A common class has few look-alikes left to guard against.
            self._cuts = CUTS[0], float(np.interp(share, [0, COMMON_SHARE], CUTS[::-1]))
            return likeness[:, 0]
        # The stronger the shift, the further the hidden positives stay below the examples, and the lower the cut is.
        cut = np.clip(SHIFTED_CUT * _highest(likeness[background], 3).mean(), *SHIFTED_CUTS)
        self._cuts = cut, cut
        own_likeness, own_typicality = likeness[background, 0], typicality[background, 0]
        bar = min(np.quantile(typicality[examples.positive, 0], SEED_QUANTILE), _highest(own_typicality, SEEDS).min())
        self.targets[background] = (own_typicality >= bar) & (
            own_likeness >= SEED_LIKENESS * _highest(own_likeness, 3).mean()
        )
        return self.regression.held_out(self.targets)

    def _self_train(self, likeness: FloatArray, by_rules: FloatArray | None) -> None:
        background = self._background
        for _ in range(ROUNDS):
            shares = likeness / max(likeness[self._reference].mean(), 0.01)
            if by_rules is not None:
                shares += RULES_WEIGHT * (by_rules - shares)
            shares = shares[background]
            cut = np.clip(np.quantile(shares, 1 - self._hidden_share), *self._cuts)
            self.targets[background] = np.clip((shares - cut) / RAMP + 0.5, 0, 1)
            likeness = self.regression.held_out(self.targets)


def _is_shifted(likeness: FloatArray, typicality: FloatArray, truth: BoolArray, background: BoolArray) -> bool:
    """Whether the classes seem to be in the collection, but look otherwise there than in the examples.

    The regression then learns what parts the two, such as colour, and finds few hidden positives. Typicality learns
    nothing of the kind, and still finds them. A shift affects every class, so all are asked.
    """
    by_likeness, by_typicality = (_hidden_counts(each, truth, background).sum() for each in (likeness, typicality))
    most_typical = _highest(typicality[background], SEEDS).mean() / max(typicality[truth].mean(), 0.01)
    finds_fewer = by_likeness + SHIFT_LEAST_MISSED * truth.shape[1] <= SHIFT_COUNT_RATIO * by_typicality
    is_dimmer = _highest(likeness[background], 3).mean() < SHIFT_LIKENESS
    return bool(finds_fewer and is_dimmer and most_typical > SHIFT_TYPICALITY)


def _highest(values: FloatArray, count: int) -> FloatArray:
    return np.sort(values, axis=0)[-count:]


def _typicality(points: FloatArray, positive: BoolArray, groups: IntArray) -> FloatArray:
    return fit_typicality(points, np.flatnonzero(positive)[:MAX_PROTOTYPES], groups)[1]


def _hidden_counts(values: FloatArray, truth: BoolArray, background: BoolArray) -> FloatArray:
    """Return (classes,): if half of a class's examples reach a value, so do half of its hidden positives."""
    reached = [
        (column[background, None] >= np.quantile(column[positive], COUNTED_QUANTILES)).sum()
        for column, positive in zip(values.T, truth.T, strict=True)
    ]
    return np.asarray(np.minimum(reached / (1 - COUNTED_QUANTILES).sum(), background.sum()))
