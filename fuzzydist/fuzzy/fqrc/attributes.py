"""The two attributes that each class learns: likeness tells classes apart, and typicality catches foreign images.

Likeness is a kernel ridge regression on the class's label. It is about 1 for the class's images and 0 for others.
Typicality is 1 minus half the mean squared distance to the nearest prototypes, which are stored examples. It is 1
for a copy of them, and 0 at the distance between two random training images.
"""

from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import STEPS, Anchors, Space, squared_lengths

NAMES = ("likeness", "typicality")
RIDGE = 0.2
LINEAR_WEIGHT = 0.1  # of the linear kernel, which also covers classes added after the landmarks were chosen
JITTER = 0.01  # keeps the landmarks' kernel matrix positive definite
MAX_PROTOTYPES = 64
NEIGHBOURS = 5


def fit_likeness(space: Space, points: FloatArray, truth: BoolArray, target: int) -> tuple[Arrays, FloatArray]:
    """Return the target class's arrays, and (examples, classes): every class's exact leave-one-out likeness."""
    from scipy.linalg import blas, cholesky, lapack, solve_triangular

    # Products of Nyström features approximate the Gaussian kernel, so a class needs only one weight per landmark.
    landmark_kernel = space.kernel(space.landmarks).astype(np.float64)
    landmark_kernel[np.diag_indices_from(landmark_kernel)] += JITTER
    landmark_factor = cholesky(landmark_kernel.T, lower=True, overwrite_a=True, check_finite=False)
    gaussian = solve_triangular(landmark_factor, space.kernel(points).T, lower=True, check_finite=False).T
    linear = points.astype(np.float64) * (LINEAR_WEIGHT**0.5 / STEPS)
    # LAPACK works in place on one triangle, in Fortran order.
    gram = np.ones((len(points), len(points)), order="F")
    gram[np.diag_indices_from(gram)] += RIDGE
    for part in (gaussian, linear):
        gram = blas.dsyrk(1, part.T, 1, gram, trans=True, lower=True, overwrite_c=True)
    factor = cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
    inverse_factor = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    duals = inverse_factor.T @ (inverse_factor @ truth)
    held_out = truth - duals / squared_lengths(inverse_factor.T)[:, None]
    dual = duals[:, target]
    landmark_weights = solve_triangular(landmark_factor, dual @ gaussian, lower=True, trans="T", check_finite=False)
    weights = np.concatenate([landmark_weights, dual @ linear * (LINEAR_WEIGHT**0.5 / STEPS), [dual.sum()]])
    return {"likeness.weights": weights}, held_out


def fit_typicality(points: FloatArray, chosen: IntArray) -> tuple[Arrays, FloatArray]:
    """Return the `chosen` points as the prototypes' array, and (examples,): the leave-one-out typicality."""
    distances = Anchors(points[chosen]).squared_distances(points)
    if len(chosen) > 1:
        distances[chosen, np.arange(len(chosen))] = np.inf
    return {"typicality.prototypes": points[chosen].astype(np.int16)}, _typicality(distances)


def _typicality(distances: FloatArray) -> FloatArray:
    """Reduce (..., prototypes) squared distances. A small class uses fewer neighbours, so that one can be held out."""
    neighbours = int(np.clip(distances.shape[-1] - 1, 1, NEIGHBOURS))
    nearest = np.sort(distances, axis=-1)[..., :neighbours]
    typicality: FloatArray = 1 - nearest.mean(axis=-1, dtype=np.float64) / 2
    return typicality


class AttributeBank:
    """The likeness and typicality of any number of classes, computed together."""

    def __init__(self, space: Space, classes: Sequence[Arrays]) -> None:
        self.space = space
        self.weights = np.stack([arrays["likeness.weights"] for arrays in classes], axis=1)
        prototypes = [arrays["typicality.prototypes"] for arrays in classes]
        # Classes with the same number of prototypes are stored side by side, and reduced as one block.
        sizes = np.array([len(each) for each in prototypes])
        self.blocks = [(int(size), np.flatnonzero(sizes == size)) for size in np.unique(sizes)]
        in_blocks = [prototypes[number] for _, numbers in self.blocks for number in numbers]
        self.prototypes = Anchors(np.concatenate(in_blocks))

    def __call__(self, points: FloatArray) -> FloatArray:
        """Return (images, classes, 2), in the order of NAMES."""
        values = np.empty((len(points), self.weights.shape[1], 2))
        kernel = self.space.kernel(points)
        # Float64 keeps the batch size from changing a score. Taking a few rows at a time keeps them in the cache.
        step = max(32, self.weights.shape[1])
        for rows in (slice(start, start + step) for start in range(0, len(points), step)):
            basis = np.concatenate([kernel[rows], points[rows]], axis=1, dtype=np.float64)
            values[rows, :, 0] = basis @ self.weights[:-1] + self.weights[-1]
        distances, start = self.prototypes.squared_distances(points), 0
        for size, numbers in self.blocks:
            block = distances[:, start : start + size * len(numbers)]
            values[:, numbers, 1] = _typicality(block.reshape(len(points), len(numbers), size))
            start += block.shape[1]
        return values
