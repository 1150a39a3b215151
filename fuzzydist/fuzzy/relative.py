"""Relative attributes: linear rankers learnt from an ordering of the classes (Parikh and Grauman, 2011)."""

import json
from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray

PENALTY = 0.1  # on the squared weights, against the mean loss of a pair, for vectors of unit spread
PER_CLASS = 200  # examples of each class that enter the pairs
MAX_EXAMPLES = 1500


@dataclass(frozen=True)
class Ordering:
    """How strongly each class shows each named attribute."""

    names: tuple[str, ...]
    ranks: FloatArray  # (attributes, classes): higher is stronger, equal is alike, NaN is not ranked


def fit_rankers(vectors: FloatArray, truth: BoolArray, ordering: Ordering, seed: int) -> Arrays:
    """Learn one ranker per attribute from (examples, length) vectors and their (examples, classes) truth."""
    expected = (len(ordering.names), truth.shape[1])
    if ordering.ranks.shape != expected or not ordering.names:
        raise ValueError(
            f"expected ranks of shape {expected} (attributes, classes), found {ordering.ranks.shape}"
        )
    shuffled = np.random.default_rng(seed).permutation(len(truth))
    quota = max(min(PER_CLASS, MAX_EXAMPLES // truth.shape[1]), 1)
    chosen = shuffled[(truth[shuffled] & (truth[shuffled].cumsum(axis=0) <= quota)).any(axis=1)]
    centre = vectors[chosen].mean(axis=0, dtype=np.float64)
    points = vectors[chosen] - centre
    spread = float(np.sqrt((points**2).sum(axis=1).mean())) or 1.0
    weights = []
    for name, ranks in zip(ordering.names, ordering.ranks, strict=True):
        ranked = truth[chosen] & ~np.isnan(ranks)
        rows = ranked.any(axis=1)
        levels = ranked[rows] @ np.nan_to_num(ranks) / ranked[rows].sum(axis=1)
        if len(np.unique(levels)) < 2:
            raise ValueError(f"the attribute {name!r} must give different ranks to at least two classes")
        weights.append(_ranker(points[rows] / spread, levels) / spread)
    matrix = np.stack(weights, axis=1)
    return {
        "relative.names": np.frombuffer(json.dumps(ordering.names).encode(), np.uint8).copy(),
        "relative.centre": centre,
        "relative.weights": matrix,
    }


def _ranker(points: FloatArray, levels: FloatArray) -> FloatArray:
    """Minimise the squared hinge of ordered pairs and the squared gap of alike ones, by Newton's method.

    Each step is a least-squares fit on the Laplacian of the pairs in play, so no pair is ever listed.
    """
    above, alike = levels[:, None] > levels, levels[:, None] == levels
    ridge = PENALTY / len(points) * (above.sum() + alike.sum() / 2) * np.eye(points.shape[1])
    short = above
    for _ in range(12):
        pairs = (short | short.T | alike).astype(np.float64)
        curvature = points.T @ (pairs.sum(axis=1)[:, None] * points - pairs @ points) + ridge
        weights = np.linalg.solve(curvature, points.T @ (short.sum(axis=1) - short.sum(axis=0)))
        values = points @ weights
        short, before = above & (values[:, None] - values < 1), short
        if np.count_nonzero(short != before) <= 1e-3 * np.count_nonzero(before):
            break
    return weights


def relative_names(shared: Arrays) -> tuple[str, ...]:
    """Return the user's names of the relative attributes; none if the model has no ordering."""
    return tuple(json.loads(shared["relative.names"].tobytes())) if "relative.names" in shared else ()


def relative_values(shared: Arrays, vectors: FloatArray) -> FloatArray:
    """Return (images, relative attributes)."""
    if "relative.weights" not in shared:
        return np.zeros((len(vectors), 0))
    values: FloatArray = (vectors - shared["relative.centre"]) @ shared["relative.weights"]
    return values
