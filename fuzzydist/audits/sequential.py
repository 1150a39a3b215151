"""Audits that go on asking until they can promise a precision, or plainly cannot.

Both kinds keep their confidence although they look at the answers after each one.
"""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fuzzydist.audits.estimates import RISK, fewest_answers
from fuzzydist.fuzzy.features import FloatArray, IntArray

KEPT_SHARES = (0.88, 0.75, 0.55, 0.3, 0.1)  # of the tags, by the higher thresholds that are tested
WRONG_ALLOWANCE = 20  # an audit ends after so many answers that this many would be wrong at its precision
SPENDING = 0.5  # by a share of its answers, a test has spent that share to this power of its risk
# A threshold is given up when its chance to pass is below the first, and the last threshold at the second.
LEAST_CHANCE, LEAST_CHANCE_OF_LAST = 0.1, 0.02
PRIOR_ANSWERS = 10


@dataclass(frozen=True)
class Progress:
    asked: list[int]  # the tags whose answers count, in order
    upcoming: list[int]  # the next few to ask about; none if the audit has ended
    threshold: float | None  # the lowest that has passed


def sequential_audit(scores: FloatArray, lowest: float, precision: float) -> "RankedAudit | SampledAudit":
    """`scores` are those of all tags from the `lowest` threshold on, in random order."""
    kind = RankedAudit if len(scores) <= _most_answers(precision) else SampledAudit
    return kind(scores, lowest, precision)


def _most_answers(precision: float) -> int:
    return math.ceil(round(WRONG_ALLOWANCE / (1 - precision), 6))


class RankedAudit:
    """For few tags. It tests each threshold from the highest down until one fails (Angelopoulos et al., 2021).

    The first test takes most of the risk. What it cannot use goes to a last test, of all tags together.
    """

    def __init__(self, scores: FloatArray, lowest: float, precision: float) -> None:
        self.scores, self._lowest, self._precision, self.most_answers = scores, lowest, precision, len(scores)

    def reachable(self) -> IntArray:
        return np.argsort(-self.scores, kind="stable")

    def progress(self, answers: Mapping[int, bool], left_out: Collection[int] = ()) -> Progress:
        from scipy.special import bdtr

        tags = [tag for tag in self.reachable().tolist() if tag not in left_out]
        first, error = fewest_answers(self._precision), 1 - self._precision
        risk, spare = self._precision**first, RISK - self._precision**first
        asked, wrong, threshold = list[int](), 0, None
        for count, tag in enumerate(tags if len(tags) >= first else (), 1):
            if tag not in answers:
                return Progress(asked, [each for each in tags[count - 1 :] if each not in answers][:3], threshold)
            asked.append(tag)
            wrong += not answers[tag]
            # A threshold cannot part equal scores.
            is_last, may_cut = count == len(tags), count == len(tags) or self.scores[tags[count]] < self.scores[tag]
            if count >= first and may_cut:
                if bdtr(wrong, count, error) <= (risk + spare * is_last) * (1 + 1e-9):
                    threshold = self._lowest if is_last else float(self.scores[tag])
                else:
                    risk = 0
            if bdtr(wrong, len(tags), error) > (risk + spare) * (1 + 1e-9):
                break
        return Progress(asked, [], threshold)


class SampledAudit:
    """For many tags. It tests a few thresholds on random tags, with equal shares of the risk.

    Each test spends its risk bit by bit as the answers come (Lan and DeMets, 1983), with exact binomial probabilities.
    """

    def __init__(self, scores: FloatArray, lowest: float, precision: float) -> None:
        self.scores, self.precision, self.most_answers = scores, precision, _most_answers(precision)
        ranked = np.sort(scores)[::-1]
        cuts = [float(ranked[int(share * len(ranked))]) for share in KEPT_SHARES]
        # Only the scores decide which thresholds are tested. One with few tags would waste its share of the risk.
        self.thresholds = [lowest]
        self.thresholds += sorted(
            {cut for cut in cuts if 2 * fewest_answers(precision) <= (scores >= cut).sum() < len(scores)}
        )
        self._sizes = [min(int((scores >= each).sum()), self.most_answers) for each in self.thresholds]
        self._allowed = [allowed_wrong(precision, RISK / len(self._sizes), size) for size in self._sizes]

    def reachable(self) -> IntArray:
        """Return the tags that may come to be asked about. Some more are taken, as some may be left out."""
        firsts = (np.flatnonzero(self.scores >= each)[: 2 * self.most_answers] for each in self.thresholds)
        return np.unique(np.concatenate(list(firsts)))

    def progress(self, answers: Mapping[int, bool], left_out: Collection[int] = ()) -> Progress:
        """Go through the tags in their order, as far as they have answers.

        Only the tags of the lowest threshold that is still tried are asked about. That one never falls, so each higher
        one's answers are a random sample of its tags too.
        """
        counts, passed = np.zeros((2, len(self.thresholds)), np.int64), np.zeros(len(self.thresholds), bool)
        asked, tried, upcoming = list[int](), 0, list[int]()
        tags = (tag for tag in self.reachable().tolist() if tag not in left_out)
        for tag in tags:
            if self.scores[tag] < self.thresholds[tried]:
                continue
            if tag not in answers:
                later = (each for each in tags if self.scores[each] >= self.thresholds[tried] and each not in answers)
                upcoming = [tag, *itertools.islice(later, 2)]
                break
            asked.append(tag)
            counts[int(answers[tag]), tried:] += self.scores[tag] >= np.array(self.thresholds[tried:])
            passed |= [
                wrong <= allowed[wrong + right] for allowed, (wrong, right) in zip(self._allowed, counts.T, strict=True)
            ]
            while tried < len(passed) and not passed[tried] and self._is_hopeless(tried, counts, len(asked)):
                tried += 1
            if tried == len(passed) or passed[tried]:
                break
        return Progress(asked, upcoming, self.thresholds[int(passed.argmax())] if passed.any() else None)

    def _is_hopeless(self, number: int, counts: IntArray, asked: int) -> bool:
        """Whether a threshold would hardly pass with all the answers that are left. This cannot raise the risk."""
        from scipy.special import betaln

        wrong, right = counts[:, number].tolist()
        left = min(self.most_answers - asked, self._sizes[number] - wrong - right)
        more_wrong = np.arange(min(self._allowed[number][wrong + right + left] - wrong, left) + 1)
        errors = PRIOR_ANSWERS * (1 - self.precision) / 2
        a, b = wrong + errors, right + PRIOR_ANSWERS - errors
        # The beta-binomial distribution of the wrong answers to come.
        logs = betaln(a + more_wrong, b + left - more_wrong) - betaln(more_wrong + 1, left - more_wrong + 1)
        chance = np.exp(logs - betaln(a, b)).sum() / (left + 1)
        return bool(chance < (LEAST_CHANCE if number < len(self.thresholds) - 1 else LEAST_CHANCE_OF_LAST))


@lru_cache(64)
def allowed_wrong(precision: float, risk: float, most: int) -> IntArray:
    """Return (most + 1,): with how many wrong ones each number of answers passes, or -1 if it cannot.

    If each answer is right with a chance of just the `precision`, the test ever passes with at most the `risk`.
    """
    allowed, spent = np.full(most + 1, -1), 0.0
    chances = np.ones(1)  # of each number of wrong answers, without having passed
    for answers in range(1, most + 1):
        chances = np.convolve(chances, [precision, 1 - precision])
        costs = np.cumsum(chances)
        passing = int(np.searchsorted(spent + costs, risk * (answers / most) ** SPENDING, side="right"))
        allowed[answers], spent = passing - 1, spent + chances[:passing].sum()
        chances[:passing] = 0
    return allowed
