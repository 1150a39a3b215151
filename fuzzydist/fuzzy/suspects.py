"""Training examples whose label looks wrong: the other examples, asked without it, give it another."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import STEPS, Space

RIDGE = 0.5
ROUNDS = 3
LEAST_MARGIN = 0.2  # below it an example lies between two classes, and either label will do
LEAST_LIKENESS = 0.3  # below it an example is odd, but of no other class


@dataclass(frozen=True)
class Suspects:
    """Each array is (suspects,), the surest first."""

    examples: IntArray
    likely: IntArray  # the class that it looks like; one past the last is "none of these"
    doubted: IntArray  # the one of its labels that it looks least like


def find_suspects(vectors: FloatArray, truth: BoolArray) -> Suspects:
    """Judge (examples, length) vectors against their (examples, classes) truth."""
    truth = np.column_stack([truth, ~truth.any(axis=1)])
    space = Space.fit(vectors, truth, seed=0)
    points = space.points(vectors)
    basis = np.column_stack([space.kernel(points), points / STEPS, np.ones(len(points), np.float32)])
    # Held out, the only example of a class has nothing to look like.
    judged = truth & (truth.sum(axis=0) > 1)
    everyone = np.arange(len(truth))
    suspect = np.zeros(len(truth), bool)
    for _ in range(ROUNDS):  # wrong labels vouch for each other, so each round learns without the last one's suspects
        likeness = _held_out(basis, truth, ~suspect)
        others = np.where(truth, -np.inf, likeness)
        likely = others.argmax(axis=1)
        behind = np.where(judged, others[everyone, likely, None] - likeness, -np.inf)
        margins = behind.max(axis=1)
        suspect = (margins > 0) & (others[everyone, likely] > LEAST_LIKENESS)
    order = np.argsort(-margins, kind="stable")
    order = order[suspect[order] & (margins[order] > LEAST_MARGIN)]
    return Suspects(order, likely[order], behind[order].argmax(axis=1))


def _held_out(basis: FloatArray, truth: BoolArray, used: BoolArray) -> FloatArray:
    """Return (examples, classes): a ridge regression on the `used` examples, each left out in its turn."""
    from scipy.linalg import cholesky, solve_triangular

    learnt = basis[used].astype(np.float64)
    root = cholesky(learnt.T @ learnt + RIDGE * np.eye(basis.shape[1]), lower=True)
    white = solve_triangular(root.astype(np.float32), basis.T, lower=True).T
    fitted = white @ (white[used].T @ truth[used])
    leverage = (np.einsum("ij,ij->i", white, white) * used)[:, None]
    likeness: FloatArray = (fitted - leverage * truth) / (1 - leverage)
    return likeness
