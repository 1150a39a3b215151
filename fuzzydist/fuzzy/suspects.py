"""Training examples whose label looks wrong: a regression that has not seen their group predicts another class."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.copies import held_out_groups, members_of
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import STEPS, Space

RIDGE = 0.5
ROUNDS = 3
MIN_MARGIN = 0.5  # below this, most examples are only hard, and their labels are right
SUPPORT = 0.3  # the most that a fitting label makes up for one that does not fit, such as that of a small object
MIN_LIKENESS = 0.3  # below this, an example is unusual but resembles no other class
CLASSES_AT_ONCE = 100  # whose examples are searched for near copies together


@dataclass(frozen=True)
class Suspects:
    """Each array is (suspects,), with the most certain suspect first."""

    examples: IntArray
    likely: IntArray  # the class that it looks like; one past the last is "none of these"
    doubted: IntArray  # the one of its labels that it looks least like


def find_suspects(vectors: FloatArray, truth: BoolArray, stated_groups: IntArray | None = None) -> Suspects:
    """Find the suspects among (examples, length) vectors with their (examples, classes) truth."""
    groups = _groups(vectors, truth, stated_groups)
    truth = np.column_stack([truth, ~truth.any(axis=1)])
    space = Space.fit(vectors, truth, seed=0)
    points = space.points(vectors)
    ridge = _Ridge(np.column_stack([space.kernel(points), points / STEPS, np.ones(len(points), np.float32)]), truth)
    # The only example of a class is not judged: without it, nothing is left of the class to compare it with.
    judged = np.nonzero(truth & (truth.sum(axis=0) > 1))
    rows = np.arange(len(truth))
    suspect = np.zeros(len(truth), bool)
    for _ in range(ROUNDS):  # wrong labels support each other, so each round leaves out the previous suspects
        likeness = ridge.held_out(suspect, groups)
        own = np.full(truth.shape, np.inf, np.float32)
        own[judged] = likeness[judged]
        likeness[truth] = -np.inf
        likely, doubted = likeness.argmax(axis=1), own.argmin(axis=1)
        least, best = own[rows, doubted], own.max(axis=1, where=np.isfinite(own), initial=-np.inf)
        margins = likeness[rows, likely] - np.clip(best, least, least + SUPPORT)
        before, suspect = suspect, (margins > 0) & (likeness[rows, likely] > MIN_LIKENESS)
        if (suspect == before).all():
            break
    order = np.argsort(-margins, kind="stable")
    order = order[suspect[order] & (margins[order] > MIN_MARGIN)]
    return Suspects(order, likely[order], doubted[order])


def _groups(vectors: FloatArray, truth: BoolArray, stated: IntArray | None) -> IntArray:
    """Return (examples,): the groups to hold out. Only a copy with the same label can vouch for an example.

    So with many classes it is enough to compare the examples of some classes at a time, which is much faster.
    """
    blocks, groups = truth.argmax(axis=1) // CLASSES_AT_ONCE, np.zeros(len(truth), np.int64)
    for block in np.unique(blocks):
        rows = blocks == block
        labels = truth[rows, block * CLASSES_AT_ONCE : (block + 1) * CLASSES_AT_ONCE]
        found = held_out_groups(vectors[rows], labels, None if stated is None else stated[rows], labels.T)
        groups[rows] = groups.max() + 1 + found
    return groups


class _Ridge:
    """A ridge regression of the truth on a basis. It is fitted once, and then corrected for the examples left out."""

    def __init__(self, basis: FloatArray, truth: BoolArray) -> None:
        from scipy.linalg import cholesky, solve_triangular
        from scipy.sparse import csr_array

        exact = basis.astype(np.float64)
        factor = cholesky(exact.T @ exact + RIDGE * np.eye(basis.shape[1]), lower=True)
        self.truth = truth
        # The hat matrix is the product of this with its transpose.
        self.whitened = solve_triangular(factor.astype(np.float32), basis.T, lower=True).T
        self.fitted = self.whitened @ (csr_array(truth, dtype=np.float32).T @ self.whitened).T

    def held_out(self, left_out: BoolArray, groups: IntArray) -> FloatArray:
        """Return (examples, classes): the predictions from the other groups' examples that are not `left_out`."""
        whitened, fitted = self._without(left_out) if left_out.any() else (self.whitened, self.fitted)
        truth, used = self.truth, ~left_out
        leverage = (np.einsum("ij,ij->i", whitened, whitened) * used)[:, None]
        likeness: FloatArray = (fitted - leverage * truth) / (1 - leverage)
        for rows in members_of(groups):
            fitted_on = rows[used[rows]]
            hat = whitened[rows].astype(np.float64) @ whitened[fitted_on].T
            residuals = np.linalg.solve(np.eye(len(fitted_on)) - hat[used[rows]], truth[fitted_on] - fitted[fitted_on])
            likeness[rows] = fitted[rows] - hat @ residuals
        return likeness

    def _without(self, left_out: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Return `whitened` and `fitted` of the regression on the other examples, by the Woodbury identity."""
        from scipy.linalg import cholesky, solve_triangular

        removed = self.whitened[left_out].astype(np.float64)
        factor = cholesky(np.eye(len(removed)) - removed @ removed.T, lower=True)
        added = self.whitened @ solve_triangular(factor, removed, lower=True).T.astype(np.float32)
        residuals = solve_triangular(factor, self.truth[left_out] - self.fitted[left_out], lower=True)
        return np.column_stack([self.whitened, added]), self.fitted - added @ residuals.astype(np.float32)
