"""Training examples whose label looks wrong: a regression that has not seen their group predicts another class."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.copies import held_out_groups, members_of
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import STEPS, Space

RIDGE = 0.5
ROUNDS = 3
MIN_MARGIN = 0.2  # below this, an example lies between two classes, and either label will do
MIN_LIKENESS = 0.3  # below this, an example is unusual but resembles no other class


@dataclass(frozen=True)
class Suspects:
    """Each array is (suspects,), with the most certain suspect first."""

    examples: IntArray
    likely: IntArray  # the class that it looks like; one past the last is "none of these"
    doubted: IntArray  # the one of its labels that it looks least like


def find_suspects(vectors: FloatArray, truth: BoolArray, stated_groups: IntArray | None = None) -> Suspects:
    """Find the suspects among (examples, length) vectors with their (examples, classes) truth."""
    groups = held_out_groups(vectors, truth, stated_groups, truth.T)
    truth = np.column_stack([truth, ~truth.any(axis=1)])
    space = Space.fit(vectors, truth, seed=0)
    points = space.points(vectors)
    basis = np.column_stack([space.kernel(points), points / STEPS, np.ones(len(points), np.float32)])
    # The only example of a class is not judged: without it, nothing is left of the class to compare it with.
    judged = truth & (truth.sum(axis=0) > 1)
    rows = np.arange(len(truth))
    suspect = np.zeros(len(truth), bool)
    for _ in range(ROUNDS):  # wrong labels support each other, so each round leaves out the previous suspects
        likeness = _held_out(basis, truth, ~suspect, groups)
        others = np.where(truth, -np.inf, likeness)
        likely = others.argmax(axis=1)
        gaps = np.where(judged, others[rows, likely, None] - likeness, -np.inf)
        margins = gaps.max(axis=1)
        suspect = (margins > 0) & (others[rows, likely] > MIN_LIKENESS)
    order = np.argsort(-margins, kind="stable")
    order = order[suspect[order] & (margins[order] > MIN_MARGIN)]
    return Suspects(order, likely[order], gaps[order].argmax(axis=1))


def _held_out(basis: FloatArray, truth: BoolArray, used: BoolArray, groups: IntArray) -> FloatArray:
    """Return (examples, classes): the predictions of a ridge regression on the `used` examples of the other groups."""
    from scipy.linalg import cholesky, solve_triangular

    training = basis[used].astype(np.float64)
    factor = cholesky(training.T @ training + RIDGE * np.eye(basis.shape[1]), lower=True)
    whitened = solve_triangular(factor.astype(np.float32), basis.T, lower=True).T
    fitted = whitened @ (whitened[used].T @ truth[used])
    leverage = (np.einsum("ij,ij->i", whitened, whitened) * used)[:, None]
    likeness: FloatArray = (fitted - leverage * truth) / (1 - leverage)
    for rows in members_of(groups):
        fitted_on = rows[used[rows]]
        hat = whitened[rows].astype(np.float64) @ whitened[fitted_on].T
        residuals = np.linalg.solve(np.eye(len(fitted_on)) - hat[used[rows]], truth[fitted_on] - fitted[fitted_on])
        likeness[rows] = fitted[rows] - hat @ residuals
    return likeness
