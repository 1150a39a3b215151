"""Within-class whitening (Hatch et al., 2006), which many classes need to tell near ones apart.

Many classes together show in which directions images vary without changing their class, such as framing and light.
Whitening shrinks those directions. No class could learn that from its own few examples.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray

MIN_SHRINKAGE = 0.1  # the least weight of a round covariance, which keeps unused directions for later classes
MAX_LENGTH = 2048  # longer vectors are not whitened, as that would cost more than scoring them
MIN_NORMALISED_LENGTH = 64  # in fewer dimensions, a vector's distance from the centre says too much to be dropped
_MATRIX_STEPS = 2**15 - 1


@dataclass(frozen=True)
class Whitening:
    """Turns whole numbers into whitened ones, whose root mean square length on the examples is 1."""

    matrix: FloatArray  # (length, length): whole numbers, so that no batch size or processor changes a product
    divisor: float  # 0 if each vector is divided by its own length instead

    @classmethod
    def fit(cls, points: FloatArray, truth: BoolArray, *, is_embedding: bool) -> Self | None:
        """Fit on centred (examples, length) points. Return None if they show too little of the classes' variation."""
        from sklearn.covariance import ledoit_wolf_shrinkage

        length = points.shape[1]
        members = [np.flatnonzero(column) for column in truth.T[truth.sum(axis=0) > 1]]
        if length > MAX_LENGTH or not members:
            return None
        residuals = np.concatenate([_contrasts(points[rows]) for rows in members])
        variances, axes = np.linalg.eigh(residuals.T.astype(np.float64) @ residuals / len(residuals))
        if len(residuals) < 2 or variances.mean() <= 0:
            return None
        shrinkage = max(ledoit_wolf_shrinkage(residuals.astype(np.float64), assume_centered=True), MIN_SHRINKAGE)
        matrix = axes / np.sqrt((1 - shrinkage) * variances + shrinkage * variances.mean()) @ axes.T
        matrix = np.rint(matrix * (_MATRIX_STEPS / np.abs(matrix).max()))
        if is_embedding and length >= MIN_NORMALISED_LENGTH:
            return cls(matrix, 0.0)
        return cls(matrix, float(np.linalg.norm(points @ matrix) / np.sqrt(len(points))))

    @classmethod
    def from_arrays(cls, shared: Arrays) -> Self | None:
        if "space.whitening" not in shared:
            return None
        return cls(shared["space.whitening"].astype(np.float64), float(shared["space.whitening_divisor"][0]))

    def arrays(self) -> Arrays:
        return {"space.whitening": self.matrix.astype(np.int16), "space.whitening_divisor": np.array([self.divisor])}

    def __call__(self, points: FloatArray) -> FloatArray:
        whitened: FloatArray = points @ self.matrix
        whitened /= self.divisor or np.maximum(np.linalg.norm(whitened, axis=1, keepdims=True), 1)
        return whitened


def _contrasts(points: FloatArray) -> FloatArray:
    """Return Helmert's contrasts: one fewer than the points, with their covariance, no mean and no correlation."""
    counts = np.arange(1, len(points), dtype=np.float32)[:, None]
    return np.asarray((points[1:] - np.cumsum(points[:-1], axis=0) / counts) * np.sqrt(counts / (counts + 1)))
