"""One image's score for one class, split into parts that add up to it."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.merge import sigmoid
from fuzzydist.fuzzy.rules.bank import Votes

ScoreParts = tuple[float, FloatArray]  # a constant and the contributions, which add up to a score


@dataclass(frozen=True)
class Attribute:
    name: str
    value: float
    membership: float  # 0 rules the class out, unless memberships are summed
    contribution: float
    edges: FloatArray  # (bins + 1,): the histogram of the class's positive examples
    counts: IntArray  # (bins,)
    trapezoid: list[float]  # a, b, alpha, beta; an open side has an infinite a or b


@dataclass(frozen=True)
class Explanation:
    """`score` = `constant` + the sum of `rules` + each attribute's contribution."""

    score: float
    constant: float
    rules: FloatArray  # (rules,): empty without rules
    attributes: tuple[Attribute, ...]
    votes: Votes | None  # the rules' raw votes, and the descriptors that fired them


def split_logit(constant: float, terms: FloatArray) -> ScoreParts:
    """Convert the terms of a logit to contributions to the score, keeping their signs and proportions.

    Each term is scaled by the mean slope of the sigmoid between the constant and the whole logit.
    """
    total = float(terms.sum())
    start, end = sigmoid(np.array([constant, constant + total])).tolist()
    return start, terms * ((end - start) / total if abs(total) > 1e-6 else start * (1 - start))


def split_product(memberships: FloatArray) -> ScoreParts:
    """Split 1 − product among the memberships in proportion to their logarithms, or among the zeros, if any."""
    shares = -np.log(memberships) if memberships.all() else (memberships == 0).astype(np.float64)
    return 1.0, shares * ((memberships.prod() - 1) / (shares.sum() or 1))
