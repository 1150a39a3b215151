"""The kernel ridge regression behind likeness, with exact values for held-out groups."""

import numpy as np

from fuzzydist.fuzzy.copies import members_of
from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import STEPS, Space, squared_lengths

RIDGE = 0.2
LINEAR_WEIGHT = 0.1  # of the linear kernel, which also covers classes added after the landmarks were chosen
WHITENED_LINEAR_WEIGHT = 1.0  # many classes have few landmarks each
JITTER = 0.01  # keeps the landmarks' kernel matrix positive definite


class Kernel:
    """The sum of a Gaussian, a linear and a constant kernel, on fixed points.

    Float32 halves the time of a regression. The ridge keeps the rounding error of a likeness near 0.001.
    """

    def __init__(self, space: Space, points: FloatArray) -> None:
        from scipy.linalg import cholesky, solve_triangular

        # Products of Nyström features approximate the Gaussian kernel, so a class needs only one weight per landmark.
        landmark_kernel = space.kernel(space.landmarks)
        landmark_kernel[np.diag_indices_from(landmark_kernel)] += JITTER
        self._factor = cholesky(landmark_kernel.T, lower=True, overwrite_a=True, check_finite=False)
        self._gaussian = solve_triangular(self._factor, space.kernel(points).T, lower=True, check_finite=False).T
        self._linear_scale = (WHITENED_LINEAR_WEIGHT if space.whitening else LINEAR_WEIGHT) ** 0.5 / STEPS
        self._linear = points * np.float32(self._linear_scale)

    def gram(self) -> FloatArray:
        """Return the lower triangle of (points, points), in Fortran order, on which LAPACK works in place."""
        from scipy.linalg import blas

        gram: FloatArray = np.ones((len(self._linear), len(self._linear)), np.float32, order="F")
        for part in (self._gaussian, self._linear):
            gram = blas.ssyrk(1, part.T, 1, gram, trans=True, lower=True, overwrite_c=True)
        return gram

    def likeness_arrays(self, duals: FloatArray) -> Arrays:
        """Return the array with which a class computes the regression that has these (points,) dual coefficients."""
        from scipy.linalg import solve_triangular

        landmarks = solve_triangular(self._factor, duals @ self._gaussian, lower=True, trans="T", check_finite=False)
        linear = duals @ self._linear * self._linear_scale
        return {"likeness.weights": np.concatenate([landmarks, linear, [duals.sum()]], dtype=np.float64)}


class Regression:
    """A regression on the kernel's points, each with a weight. Once it is set up, new targets cost very little."""

    def __init__(self, kernel: Kernel, groups: IntArray, weights: FloatArray | float = 1) -> None:
        from scipy.linalg import cholesky, lapack

        self.kernel, gram = kernel, kernel.gram()
        gram[np.diag_indices_from(gram)] += RIDGE / weights
        factor = cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
        self._inverse_factor = inverse = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
        # A group's held-out residuals are its dual coefficients, divided by its block of the Gram matrix's inverse.
        self._diagonal = squared_lengths(inverse.T)
        self._blocks = [(rows, np.linalg.inv(inverse[:, rows].T @ inverse[:, rows])) for rows in members_of(groups)]

    def duals(self, targets: FloatArray | BoolArray) -> FloatArray:
        return np.asarray(self._inverse_factor.T @ (self._inverse_factor @ targets.astype(np.float32)))

    def held_out(self, targets: FloatArray | BoolArray) -> FloatArray:
        """Return what a fit without each point's group would predict, for (points,) or (points, columns) targets."""
        duals = self.duals(targets)
        residuals = (duals.T / self._diagonal).T
        for rows, inverse_block in self._blocks:
            residuals[rows] = inverse_block @ duals[rows]
        return np.asarray(targets - residuals, np.float64)
