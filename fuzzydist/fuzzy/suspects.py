"""Training examples whose label looks wrong: a regression that has not seen their group predicts another class."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.descriptors.recipe import normalise_rows
from fuzzydist.fuzzy.copies import held_out_groups, members_of
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import STEPS, Space, column_spreads

RIDGE = 0.5
ROUNDS = 3
MIN_MARGIN = 0.5  # below this, most examples are only hard, and their labels are right
SUPPORT = 0.3  # the most that a fitting label makes up for one that does not fit, such as that of a small object
MIN_LIKENESS = 0.3  # below this, an example is unusual but resembles no other class
OTHER_WEIGHT = 0.4  # looking like another class says less than not looking like its own, as classes overlap
COSINE_WEIGHT = 0.7
CLASSES_AT_ONCE = 100  # whose examples are searched for near copies together


@dataclass(frozen=True)
class Suspects:
    """Each array is (suspects,), with the most certain suspect first."""

    examples: IntArray
    likely: IntArray  # the class that it looks like; one past the last is "none of these"
    doubted: IntArray  # the one of its labels that it looks least like
    scores: FloatArray  # from 0 to 1; they rank the suspects, and are no probabilities


def find_suspects(vectors: FloatArray, truth: BoolArray, stated_groups: IntArray | None = None) -> Suspects:
    """Find the few clear suspects among (examples, length) vectors with their (examples, classes) truth."""
    ridge = _fitted_ridge(vectors, truth)
    doubts = _Doubts(_likeness(ridge, _groups(vectors, truth, stated_groups)), ridge.truth)
    return doubts.suspects(doubts.is_suspect & (doubts.margins > MIN_MARGIN), doubts.margins / 2)


def rank_suspects(vectors: FloatArray, truth: BoolArray, stated_groups: IntArray | None = None) -> Suspects:
    """Find every example that looks more like another class than like its own.

    Its near copies have half a say: they show up one wrong label in a burst, and would vouch for a whole wrong burst.
    """
    ridge, groups = _fitted_ridge(vectors, truth), _groups(vectors, truth, stated_groups)
    doubts = _Doubts((_likeness(ridge, np.arange(len(truth))) + _likeness(ridge, groups)) / 2, ridge.truth)
    # An example on the border of two classes is near to trusted ones of both. A mistake is far from its own class.
    units = normalise_rows(((vectors - vectors.mean(axis=0)) / column_spreads(vectors)).astype(np.float32))
    rows, trusted = np.flatnonzero(doubts.margins > -MIN_MARGIN), (ridge.truth & ~doubts.is_suspect[:, None]).T
    cosines, centres = units[rows] @ units.T, normalise_rows(trusted.astype(np.float32) @ units)
    cosines[np.arange(len(rows)), rows] = 0
    own, other = (cosines.max(axis=1, where=trusted[each[rows]], initial=0) for each in (doubts.doubted, doubts.likely))
    nearer = np.zeros(len(truth))
    nearer[rows] = other - own
    untypical = 1 - np.vecdot(units, centres[doubts.doubted])
    strengths = 1 - doubts.own + OTHER_WEIGHT * doubts.other + COSINE_WEIGHT * (nearer + untypical)
    return doubts.suspects(doubts.margins + COSINE_WEIGHT * nearer > 0, strengths / (1 + OTHER_WEIGHT + COSINE_WEIGHT))


class _Doubts:
    """What the (examples, classes) likeness says against the labels. Each array is (examples,)."""

    def __init__(self, likeness: FloatArray, truth: BoolArray) -> None:
        # The only example of a class is not judged: without it, nothing is left of the class to compare it with.
        own = np.where(truth & (truth.sum(axis=0) > 1), likeness, np.inf)
        others = np.where(truth, -np.inf, likeness)
        self.likely, self.other = others.argmax(axis=1), others.max(axis=1)
        self.doubted, self.own = own.argmin(axis=1), own.min(axis=1)
        best = own.max(axis=1, where=np.isfinite(own), initial=-np.inf)
        self.margins = self.other - np.clip(best, self.own, self.own + SUPPORT)
        self.is_suspect = (self.margins > 0) & (self.other > MIN_LIKENESS)

    def suspects(self, chosen: BoolArray, strengths: FloatArray) -> Suspects:
        order = np.argsort(-strengths, kind="stable")
        order = order[chosen[order]]
        return Suspects(order, self.likely[order], self.doubted[order], np.tanh(strengths[order].clip(0)))


def _fitted_ridge(vectors: FloatArray, truth: BoolArray) -> "_Ridge":
    truth = np.column_stack([truth, ~truth.any(axis=1)])
    space = Space.fit(vectors, truth, seed=0)
    points = space.points(vectors)
    return _Ridge(np.column_stack([space.kernel(points), points / STEPS, np.ones(len(points), np.float32)]), truth)


def _likeness(ridge: "_Ridge", groups: IntArray) -> FloatArray:
    """Wrong labels support each other, so each round leaves out the suspects of the one before."""
    suspect = np.zeros(len(groups), bool)
    for _ in range(ROUNDS):
        likeness = ridge.held_out(suspect, groups)
        before, suspect = suspect, _Doubts(likeness, ridge.truth).is_suspect
        if (suspect == before).all():
            break
    return likeness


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
