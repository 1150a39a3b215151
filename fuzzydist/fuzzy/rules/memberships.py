"""How strongly a rule fires: on one descriptor by a t-norm, on an image by its t-conorm.

Equation numbers are those of Korytkowski et al. Activations are kept as logarithms, since a product of
hundreds of memberships is tiny. A fuzzy set is given by its centre and its *radius*, the distance at which
membership is 1/2, so that the three shapes fire on the same interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.options import Membership, TNorm

LN2 = float(np.log(2))
SILENT = -80.0  # the logarithm that stands for no activation; its exponential is still a normal float32
SMALL = 5e-4  # an activation whose cube is lost beside it in float32
WIDE = 64  # columns
CHUNK = 1 << 19  # values in one temporary array
LEAST_ROWS = 256  # a matrix product with fewer spends its time on reading the rules


@dataclass(frozen=True)
class Logic:
    """The fuzzy operators that rules are read with."""

    t_norm: TNorm
    membership: Membership


def log_membership(distances: FloatArray, shape: Membership) -> FloatArray:
    """Return the logarithm of the membership at the given distances from the centre, in radii."""
    if shape == "gaussian":
        return np.asarray(np.square(distances) * -LN2)  # eq. 2 with the σ of eq. 11
    if shape == "bell":
        return np.asarray(-np.log(1 + np.square(distances)))
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(1 - distances / 2, 0))


class Premises:
    """The IF parts of any number of rules (eq. 1), ready to be matched against descriptors."""

    def __init__(self, centres: FloatArray, radii: FloatArray, logic: Logic) -> None:
        """`centres` is (rules, dimensions). `radii` is the same, or (rules, 1) for descriptors of length 1."""
        self.logic = logic
        self.count = len(centres)
        self.quadratic = logic == Logic("product", "gaussian") and radii.shape[1] == 1 < centres.shape[1]
        if self.quadratic:
            # A product of Gaussians is exp(-k |x - m|²), and expanding the square leaves a matrix product.
            sharpness = LN2 / np.square(radii, dtype=np.float32)
            self.constant = (-sharpness[:, 0] * (1 + np.square(centres).sum(axis=1))).astype(np.float32)
            self.linear = np.ascontiguousarray((2 * sharpness * centres).T, np.float32)
        else:
            self.centres, self.scales = centres.astype(np.float32), (1 / radii).astype(np.float32)

    def on_descriptors(self, local: FloatArray) -> FloatArray:
        """Return the log activations (descriptors, rules) of eq. 12."""
        local = np.asarray(local, np.float32)
        if not (self.count and len(local)):
            return np.zeros((len(local), self.count), np.float32)
        logs: FloatArray
        if self.quadratic:
            logs = local @ self.linear
            logs += self.constant
        else:
            step = max(1, CHUNK // 8 // self.centres.size)
            logs = np.concatenate([self._t_norm(local[at : at + step]) for at in range(0, len(local), step)])
        return np.clip(logs, SILENT, 0, out=logs)

    def on_images(self, local: FloatArray, offsets: IntArray) -> FloatArray:
        """Return the log activations (images, rules) of eq. 21. An image with no descriptor is `SILENT`."""
        logs = np.full((len(offsets) - 1, self.count), SILENT, np.float32)
        for images in self.chunks(offsets):
            bounds = offsets[images.start : images.stop + 1]
            each = self.on_descriptors(local[bounds[0] : bounds[-1]])
            logs[images] = t_conorm(each, bounds - bounds[0], self.logic.t_norm)
        return logs

    def chunks(self, offsets: IntArray) -> Iterator[slice]:
        """Cut the images into runs whose activations take bounded memory."""
        rows = max(LEAST_ROWS, CHUNK // max(self.count, 256))
        # Counting each image as a row too bounds a run of images that have no descriptors.
        runs = (offsets[:-1] + np.arange(len(offsets) - 1)) // rows
        starts = np.flatnonzero(np.diff(runs, prepend=-1)).tolist()
        return (slice(start, stop) for start, stop in pairwise([*starts, len(runs)]))

    def _t_norm(self, local: FloatArray) -> FloatArray:
        distances = local[:, None, :] - self.centres
        distances *= self.scales
        np.abs(distances, out=distances)
        if self.logic.t_norm == "min":  # eq. 13: the least membership is that of the farthest dimension
            return log_membership(distances.max(axis=2), self.logic.membership)
        return np.asarray(log_membership(distances, self.logic.membership).sum(axis=2))


def t_conorm(logs: FloatArray, offsets: IntArray, t_norm: TNorm) -> FloatArray:
    """Join log activations (descriptors, rules) into (images, rules) by the t-norm's dual.

    `logs` is overwritten.
    """
    if t_norm == "min":
        return per_image(np.maximum, logs, offsets, SILENT)
    # The probabilistic sum 1 - Π(1 - f), in a form that keeps the digits of tiny activations.
    # Where f is small, -ln(1 - f) is f + f²/2 to the last digit, and log1p would take most of the time.
    activations = np.exp(logs, out=logs)
    hazards = activations * 0.5
    hazards += 1
    hazards *= activations
    with np.errstate(divide="ignore"):
        if activations.max(initial=0) > SMALL:
            large = activations > SMALL
            hazards[large] = -np.log1p(-activations[large])
        return np.maximum(np.log(-np.expm1(-per_image(np.add, hazards, offsets, 0.0))), SILENT)


def per_image(join: np.ufunc, values: FloatArray, offsets: IntArray, empty: float) -> FloatArray:
    """Reduce (descriptors, columns) to (images, columns), with `empty` for images that have no descriptor."""
    # Three ways to the same result, as reduceat is up to twenty times slower than the others on many columns.
    counts = offsets[1:] - offsets[:-1]
    if len(values) and (counts == counts[0]).all():
        stacked = values.reshape(len(counts), counts[0], values.shape[1])
        return np.asarray(np.ones(counts[0], values.dtype) @ stacked if join is np.add else join.reduce(stacked, 1))
    joined = np.full((len(counts), values.shape[1]), empty, values.dtype)
    if values.shape[1] < WIDE:
        joined[counts > 0] = join.reduceat(values, offsets[:-1][counts > 0], axis=0)
    else:
        for image in np.flatnonzero(counts):
            join.reduce(values[offsets[image] : offsets[image + 1]], axis=0, out=joined[image])
    return joined
