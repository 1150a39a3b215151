"""Relative attributes: linear rankers learnt from an ordering of the classes (Parikh and Grauman, 2011)."""

import json
from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray, checksums
from fuzzydist.fuzzy.space import column_spreads, interleave_classes

PENALTY = 1.0  # on the squared weights, for vectors of unit spread. The pairs of one example have a total weight of 1
MAX_EXAMPLES = 800
MAX_DIRECTIONS = 256
FOLDS = 3


@dataclass(frozen=True)
class Ordering:
    """How strongly each class shows each named attribute."""

    names: tuple[str, ...]
    ranks: FloatArray  # (attributes, classes): higher is stronger, equal is tied, NaN is not ranked


def fit_rankers(
    vectors: FloatArray, truth: BoolArray, ordering: Ordering, seed: int, groups: IntArray | None = None
) -> Arrays:
    """Learn one ranker per attribute from (examples, length) vectors and their (examples, classes) truth.

    With the examples' `groups`, also learn each ranker once without each fold, for `held_out_relative_values`.
    """
    expected = (len(ordering.names), truth.shape[1])
    if ordering.ranks.shape != expected or not ordering.names:
        raise ValueError(f"expected (attributes, classes) ranks of shape {expected}, found {ordering.ranks.shape}")
    labelled = np.random.default_rng(seed).permutation(np.flatnonzero(truth.any(axis=1)))
    chosen = interleave_classes(labelled, truth)[:MAX_EXAMPLES]
    centre = vectors.mean(axis=0, dtype=np.float64)
    spread = column_spreads(vectors)
    centred = (vectors[chosen] - centre) / spread
    directions = np.linalg.svd(centred, full_matrices=False)[2][:MAX_DIRECTIONS].T
    moved = {} if groups is None else _moved_to_groups_fold(checksums(vectors), groups)
    points, folds = centred @ directions, _folds(vectors[chosen], moved)
    weights = np.empty((1 if groups is None else 1 + FOLDS, vectors.shape[1], len(ordering.names)))
    for number, (name, ranks) in enumerate(zip(ordering.names, ordering.ranks, strict=True)):
        ranked = truth[chosen] & ~np.isnan(ranks)
        rows = ranked.any(axis=1)
        levels = ranked @ np.nan_to_num(ranks) / np.maximum(ranked.sum(axis=1), 1)
        if len(np.unique(levels[rows])) < 2:
            raise ValueError(f"the attribute {name!r} must give different ranks to at least two classes")
        for fit_number, matrix in enumerate(weights):  # fit 0 leaves no fold out
            kept = rows & (folds + 1 != fit_number)
            kept = kept if len(np.unique(levels[kept])) > 1 else rows
            matrix[:, number] = directions @ _fit_ranker(points[kept], levels[kept]) / spread
    return {
        "relative.names": np.frombuffer(json.dumps(ordering.names).encode(), np.uint8).copy(),
        "relative.centre": centre,
        "relative.weights": weights,
    } | moved


def _moved_to_groups_fold(sums: IntArray, groups: IntArray) -> Arrays:
    """An example's fold follows from its checksum. Return the exceptions that put each group into one fold."""
    least = np.full(groups.max() + 1, sums.max())
    np.minimum.at(least, groups, sums)
    moved, firsts = np.unique(sums[sums != least[groups]], return_index=True)
    folds = least[groups][sums != least[groups]][firsts] % FOLDS
    return {"relative.moved": moved, "relative.folds": folds} if len(moved) else {}


def _folds(vectors: FloatArray, shared: Arrays) -> IntArray:
    sums = checksums(vectors)
    folds = sums % FOLDS
    if "relative.moved" in shared:
        is_moved = np.isin(sums, shared["relative.moved"])
        folds[is_moved] = shared["relative.folds"][np.searchsorted(shared["relative.moved"], sums[is_moved])]
    return folds


def _fit_ranker(points: FloatArray, levels: FloatArray) -> FloatArray:
    """Return (dimensions,) weights that minimise the squared hinge loss of ordered pairs and the squared gap of ties.

    Each Newton step is a least-squares fit on the Laplacian of the active pairs, so the pairs are never listed.
    """
    above, tied = levels[:, None] > levels, levels[:, None] == levels
    ridge = PENALTY / len(points) * (above.sum() + tied.sum() / 2) * np.eye(points.shape[1])
    violated = above
    for _ in range(12):
        pairs = (violated | violated.T | tied).astype(np.float64)
        hessian = points.T @ (pairs.sum(axis=1)[:, None] * points - pairs @ points) + ridge
        weights = np.linalg.solve(hessian, points.T @ (violated.sum(axis=1) - violated.sum(axis=0)))
        values = points @ weights
        violated, previous = above & (values[:, None] - values < 1), violated
        if np.count_nonzero(violated != previous) <= 1e-3 * np.count_nonzero(previous):
            break
    return weights


def relative_names(shared: Arrays) -> tuple[str, ...]:
    """Return the user's names of the relative attributes; none if the model has no ordering."""
    return tuple(json.loads(shared["relative.names"].tobytes())) if "relative.names" in shared else ()


def relative_values(shared: Arrays, vectors: FloatArray) -> FloatArray:
    """Return (images, relative attributes): the value of each ranker."""
    values: FloatArray = (vectors - shared["relative.centre"]) @ shared["relative.weights"][0]
    return values


def held_out_relative_values(shared: Arrays, vectors: FloatArray) -> FloatArray:
    """Return `relative_values`, each from the rankers that were fitted without that vector's fold."""
    if "relative.weights" not in shared:
        return np.zeros((len(vectors), 0))
    by_fold: FloatArray = (vectors - shared["relative.centre"]) @ shared["relative.weights"][1:]
    return by_fold[_folds(vectors, shared), np.arange(len(vectors))]
