"""One image's score for one class, split into parts that add up to it."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.merge import sigmoid
from fuzzydist.fuzzy.rules.bank import Votes


@dataclass(frozen=True)
class Attribute:
    name: str
    value: float
    membership: float  # 0 rules the class out, unless memberships are summed
    contribution: float
    edges: FloatArray  # (bins + 1,): the histogram of the class's own examples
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


def shares_of_logit(constant: float, terms: FloatArray) -> tuple[float, FloatArray]:
    """Restate the terms of a logit on the score's scale, keeping their signs and proportions.

    They are scaled by the slope of the sigmoid's chord, from the constant alone to the whole logit.
    """
    total = float(terms.sum())
    start, end = sigmoid(np.array([constant, constant + total])).tolist()
    return start, terms * ((end - start) / total if abs(total) > 1e-6 else start * (1 - start))


def shares_of_product(memberships: FloatArray) -> tuple[float, FloatArray]:
    """Split what a product falls short of 1 among its factors, by their logarithms. Zeros take it all."""
    blame = -np.log(memberships) if memberships.all() else (memberships == 0).astype(np.float64)
    return 1.0, blame * ((memberships.prod() - 1) / (blame.sum() or 1))
