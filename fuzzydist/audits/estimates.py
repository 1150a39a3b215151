"""What one class's answers say of the whole collection: its precision, its true count, and a safe threshold.

An answer is weighted by the images of its stratum that it stands for. Intervals are Clopper and Pearson's, on the
effective size of the weighted sample (Korn and Graubard, 1998).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fuzzydist.audits.strata import STRATA, stratum_of
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.metrics import lower_bound

RISK = 0.1  # a promise, and an interval, hold with 90% confidence
_MOST_ANSWERS = 10_000  # more than this are not asked for
_SLACK = 0.02  # an effective size this little below a whole number counts as that number


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __add__(self, other: "Estimate") -> "Estimate":
        """Add an independent estimate. The distances to the bounds add in squares (Zou and Donner, 2008)."""
        value = self.value + other.value
        below = math.hypot(self.value - self.low, other.value - other.low)
        above = math.hypot(self.high - self.value, other.high - other.value)
        return Estimate(value, value - below, value + above)

    def __truediv__(self, divisor: float) -> "Estimate":
        return Estimate(self.value / divisor, self.low / divisor, self.high / divisor)


@dataclass(frozen=True)
class ClassAudit:
    sizes: IntArray  # (2, strata): the collection's images that are not tagged with the class, and those that are
    scores: FloatArray  # (answers,)
    tagged: BoolArray  # (answers,)
    correct: BoolArray  # (answers,)

    def weights(self) -> FloatArray:
        """Return (answers,): how many images of the collection each answer stands for."""
        return _weights(self.sizes.sum(axis=0), stratum_of(self.scores))

    def precision(self) -> Estimate | None:
        """Return the share of the class's tags that are right, or None if no tag has an answer."""
        return self._right_tags() / int(self.sizes[1].sum()) if self.tagged.any() else None

    def true_count(self) -> Estimate:
        """Return how many images of the collection show the class, tagged or not."""
        total, strata = self._right_tags(), stratum_of(self.scores)
        # Each stratum is estimated alone, because the lowest may hold a million times the images of another.
        for stratum, size in enumerate(self.sizes[0].tolist()):
            correct = self.correct[~self.tagged & (strata == stratum)]
            total += _count(size, np.full(len(correct), size / max(len(correct), 1)), correct)
        return total

    def safe_threshold(self, precision: float) -> float | None:
        """Return the lowest threshold at which the answers show this precision, or None if they show it at none."""
        return self._safe_threshold(precision, 1)

    def answers_needed(self, precision: float) -> int | None:
        """Return how many more answers would give a safe threshold, if they came out like those so far.

        Return None if no number would do, because too many answers are wrong, or the collection has too few tags.
        """
        answers = len(self.scores)
        most = min(int(self.sizes.sum()), _MOST_ANSWERS)
        total = answers
        while total < most:
            total = min(math.ceil(total * 1.15), most)
            if self._safe_threshold(precision, total / answers) is not None:
                return total - answers
        return None

    def tags_needed(self, precision: float) -> int | None:
        """Return how many tags a collection like this one would need for a safe threshold, if any number would do."""
        growth = 1.0
        while (growth := growth * 1.25) * len(self.scores) < 2 * _MOST_ANSWERS:
            sizes = np.rint(self.sizes * growth).astype(np.int64)
            if replace(self, sizes=sizes)._safe_threshold(precision, growth) is not None:
                return int(sizes[1].sum())
        return None

    def highest_promise(self, below: float) -> float | None:
        """Return the highest precision, in hundredths from 0.5 on, that the answers show at some threshold."""
        candidates = (hundredths / 100 for hundredths in range(math.ceil(100 * below) - 1, 49, -1))
        return next((each for each in candidates if self.safe_threshold(each) is not None), None)

    def tags_below(self, threshold: float) -> tuple[int, int]:
        """Estimate how many of the tags score below a threshold, and how many of those are right."""
        scores, correct = self.scores[self.tagged], self.correct[self.tagged]
        weights = _weights(self.sizes[1], stratum_of(scores)) * (scores < threshold)
        return round(weights.sum()), round(weights[correct].sum())

    def _right_tags(self) -> Estimate:
        weights = _weights(self.sizes[1], stratum_of(self.scores[self.tagged]))
        return _count(int(self.sizes[1].sum()), weights, self.correct[self.tagged])

    def _safe_threshold(self, precision: float, growth: float) -> float | None:
        """Test the thresholds from the highest down, as if each answer had been given `growth` times.

        Stopping at the first failure needs no correction for multiple tests (Angelopoulos et al., 2021). But then one
        early wrong answer would end it. So the risk is shared among a few starts, each further down than the last.
        A start that is reached with no failure adds its share to the run that reaches it (Wiens, 2003).
        """
        order = np.argsort(-self.scores, kind="stable")[: np.count_nonzero(self.scores >= 0)]
        scores, weights, correct = self.scores[order], self.weights()[order], self.correct[order]
        shares = np.cumsum(weights * correct) / np.cumsum(weights)
        repeats = np.minimum(growth, weights)  # a stratum gives no more answers than it has images
        sizes = np.cumsum(weights) ** 2 / np.cumsum(weights**2 / repeats)
        # The promise is about the tags without an answer. Where they are few, their own chance adds variance. They
        # count as no fewer than the answers, because the promise is also about images that are yet to come.
        answers = np.cumsum(repeats)
        sizes = 1 / (1 / sizes + 1 / np.maximum(np.cumsum(weights) - answers, answers))
        starts = _starts(precision, sizes.max(initial=0))
        threshold, reached, running = None, 0, 0
        for place in np.flatnonzero(np.diff(scores, append=-np.inf)):  # a threshold cannot part equal scores
            while reached < len(starts) and sizes[place] + _SLACK >= starts[reached]:
                reached, running = reached + 1, running + 1
            if running and lower_bound(shares[place], sizes[place], RISK * running / len(starts)) >= precision:
                # Going on past the last right answer would add no tag that is known to be right.
                threshold = float(scores[np.flatnonzero(correct[: place + 1])[-1]])
            else:
                running = 0
        return threshold


def fewest_answers(precision: float) -> int:
    """Return how many tags must be checked, and all be right, to promise this precision among many tags."""
    return math.ceil(math.log(RISK) / math.log(precision))


def _starts(precision: float, largest: float) -> list[int]:
    """Return the sample sizes at which tests start: the least that pass with 0, 2, 6, 14, ... wrong answers."""
    from scipy.special import bdtr

    sizes = np.arange(1, int(largest + _SLACK) + 1)
    starts: list[int] = []
    while True:
        count = len(starts) + 1
        allowed = 2 ** np.arange(1, count + 1)[:, None] - 2
        passes = bdtr(np.minimum(allowed, sizes), sizes, 1 - precision) <= RISK / count
        if not passes.any(axis=1).all():
            return starts
        starts = sizes[passes.argmax(axis=1)].tolist()


def _weights(sizes: IntArray, strata: IntArray) -> FloatArray:
    """Return (answers,): how many images each stands for. A stratum with no answer joins the next lower one."""
    answers = np.bincount(strata, minlength=STRATA)
    joined = np.maximum.accumulate(np.where(answers > 0, np.arange(STRATA), -1))
    merged = np.bincount(joined[joined >= 0], sizes[joined >= 0], STRATA)
    weights: FloatArray = merged[strata] / answers[strata]
    return weights


def _count(images: int, weights: FloatArray, correct: BoolArray) -> Estimate:
    """Return how many of the `images` are right. Those with an answer are known, so a full audit is exact."""
    known, others = int(correct.sum()), np.maximum(weights - 1, 0)
    estimated = float(others.sum())
    unrepresented = max(images - len(correct) - estimated, 0)  # they may all be right, or all wrong
    guessed = unrepresented * weights[correct].sum() / weights.sum() if len(correct) else 0
    value = min(float(known + others[correct].sum() + guessed), images)
    if not estimated:
        return Estimate(value, known, known + unrepresented)
    share = float(others @ correct / estimated)
    # The images without an answer are a finite sample too, which adds its variance.
    size = 1 / (others @ others / estimated**2 + 1 / estimated)
    low, high = lower_bound(share, size, RISK / 2), 1 - lower_bound(1 - share, size, RISK / 2)
    return Estimate(value, known + low * estimated, known + high * estimated + unrepresented)
