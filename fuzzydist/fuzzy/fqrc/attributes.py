"""The two attributes that each class learns for itself.

Likeness is a kernel ridge regression on the class's label: about 1 for its images and 0 for those of other
classes. Typicality is 1 less half the mean squared distance to the nearest examples: 1 for a copy of them, 0
as far off as two random training images. Likeness tells classes apart, and typicality catches foreign images.
"""

from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import STEPS, Anchors, Space, squared_lengths

NAMES = ("likeness", "typicality")
RIDGE = 0.2
LINEAR = 0.1  # weight of the linear kernel, which reaches classes that came after the landmarks
JITTER = 0.01
MAX_PROTOTYPES = 64
NEIGHBOURS = 5


def fit_likeness(space: Space, points: FloatArray, truth: BoolArray, target: int) -> tuple[Arrays, FloatArray]:
    """Return one class's arrays, and every class's exact leave-one-out likeness, (examples, classes)."""
    from scipy.linalg import blas, cholesky, lapack, solve_triangular

    # Nyström's features: their products approximate the kernel, and a class needs one weight per landmark.
    among = space.kernel(space.landmarks).astype(np.float64)
    among[np.diag_indices_from(among)] += JITTER
    root = cholesky(among.T, lower=True, overwrite_a=True, check_finite=False)
    curved = solve_triangular(root, space.kernel(points).T, lower=True, check_finite=False).T
    straight = points.astype(np.float64) * (LINEAR**0.5 / STEPS)
    # LAPACK works in place on one triangle, in Fortran's order.
    gram = np.ones((len(points), len(points)), order="F")
    gram[np.diag_indices_from(gram)] += RIDGE
    for part in (curved, straight):
        gram = blas.dsyrk(1, part.T, 1, gram, trans=True, lower=True, overwrite_c=True)
    factor = cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
    inverse_root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    duals = inverse_root.T @ (inverse_root @ truth)
    held_out = truth - duals / squared_lengths(inverse_root.T)[:, None]
    dual = duals[:, target]
    on_landmarks = solve_triangular(root, dual @ curved, lower=True, trans="T", check_finite=False)
    weights = np.concatenate([on_landmarks, dual @ straight * (LINEAR**0.5 / STEPS), [dual.sum()]])
    return {"likeness.weights": weights}, held_out


def fit_typicality(points: FloatArray, chosen: IntArray) -> tuple[Arrays, FloatArray]:
    """Keep the `chosen` examples as prototypes; return them and each example's typicality without itself."""
    distances = Anchors(points[chosen]).squared_distances(points)
    if len(chosen) > 1:
        distances[chosen, np.arange(len(chosen))] = np.inf
    return {"typicality.prototypes": points[chosen].astype(np.int16)}, _typicality(distances)


def _typicality(distances: FloatArray) -> FloatArray:
    """Reduce the last axis, of prototypes. A small class counts fewer, so that an example can be held out."""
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
        # Classes with equally many prototypes lie side by side, and are reduced as one block.
        sizes = np.array([len(each) for each in prototypes])
        self.blocks = [(int(size), np.flatnonzero(sizes == size)) for size in np.unique(sizes)]
        in_blocks = [prototypes[number] for _, numbers in self.blocks for number in numbers]
        self.prototypes = Anchors(np.concatenate(in_blocks))

    def __call__(self, points: FloatArray) -> FloatArray:
        """Return (images, classes, 2), in the order of NAMES."""
        values = np.empty((len(points), self.weights.shape[1], 2))
        kernel = self.space.kernel(points)
        # In 64 bits, so that the size of a batch changes no score; a few rows at a time stay in the cache.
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
