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
LOG_ZERO = -80.0  # stands for the logarithm of no activation; its exponential is still a normal float32
SMALL_ACTIVATION = 5e-4  # an activation whose cube is negligible beside it in float32
MANY_COLUMNS = 64
CHUNK_VALUES = 1 << 19  # in one temporary array
MIN_CHUNK_ROWS = 256  # a matrix product with fewer rows spends most of its time reading the rules


@dataclass(frozen=True)
class Logic:
    """The fuzzy operators with which rules are evaluated."""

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
            # A product of Gaussians is exp(-γ |x - m|²), and expanding the square leaves a matrix product.
            gamma = LN2 / np.square(radii, dtype=np.float32)
            self.constant = (-gamma[:, 0] * (1 + np.square(centres).sum(axis=1))).astype(np.float32)
            self.linear = np.ascontiguousarray((2 * gamma * centres).T, np.float32)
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
            step = max(1, CHUNK_VALUES // 8 // self.centres.size)
            logs = np.concatenate([self._t_norm(local[at : at + step]) for at in range(0, len(local), step)])
        return np.clip(logs, LOG_ZERO, 0, out=logs)

    def on_images(self, local: FloatArray, offsets: IntArray) -> FloatArray:
        """Return the log activations (images, rules) of eq. 21. An image with no descriptor gets `LOG_ZERO`."""
        logs = np.full((len(offsets) - 1, self.count), LOG_ZERO, np.float32)
        for images, chunk in self.on_chunks(local, offsets):
            logs[images] = chunk
        return logs

    def on_chunks(self, local: FloatArray, offsets: IntArray) -> Iterator[tuple[slice, FloatArray]]:
        """Yield a slice of the images and their log activations (images, rules), in chunks of bounded memory."""
        rows = max(MIN_CHUNK_ROWS, CHUNK_VALUES // max(self.count, 256))
        # Each image counts as one more row, so that a chunk of images without descriptors is bounded too.
        chunks = (offsets[:-1] + np.arange(len(offsets) - 1)) // rows
        for start, stop in pairwise([*np.flatnonzero(np.diff(chunks, prepend=-1)).tolist(), len(chunks)]):
            logs = self.on_descriptors(local[offsets[start] : offsets[stop]])
            yield slice(start, stop), t_conorm(logs, offsets[start : stop + 1] - offsets[start], self.logic.t_norm)

    def _t_norm(self, local: FloatArray) -> FloatArray:
        distances = local[:, None, :] - self.centres
        distances *= self.scales
        np.abs(distances, out=distances)
        if self.logic.t_norm == "min":  # eq. 13: the least membership is that of the farthest dimension
            return log_membership(distances.max(axis=2), self.logic.membership)
        return np.asarray(log_membership(distances, self.logic.membership).sum(axis=2))


def t_conorm(logs: FloatArray, offsets: IntArray, t_norm: TNorm) -> FloatArray:
    """Reduce log activations (descriptors, rules) to (images, rules) by the t-norm's dual. This overwrites `logs`."""
    if t_norm == "min":
        return reduce_per_image(np.maximum, logs, offsets, LOG_ZERO)
    # The probabilistic sum 1 - Π(1 - f), in a form that keeps the digits of tiny activations.
    # Where f is small, -ln(1 - f) is f + f²/2 to the last digit, and log1p would take most of the time.
    activations = np.exp(logs, out=logs)
    hazards = activations * 0.5
    hazards += 1
    hazards *= activations
    with np.errstate(divide="ignore"):
        if activations.max(initial=0) > SMALL_ACTIVATION:
            large = activations > SMALL_ACTIVATION
            hazards[large] = -np.log1p(-activations[large])
        return np.maximum(np.log(-np.expm1(-reduce_per_image(np.add, hazards, offsets, 0.0))), LOG_ZERO)


def reduce_per_image(ufunc: np.ufunc, values: FloatArray, offsets: IntArray, empty: float) -> FloatArray:
    """Reduce (descriptors, columns) to (images, columns), with `empty` for images that have no descriptor."""
    # All three branches give the same result. On many columns, reduceat is up to twenty times slower than the others.
    counts = offsets[1:] - offsets[:-1]
    if len(values) and (counts == counts[0]).all():
        stacked = values.reshape(len(counts), counts[0], values.shape[1])
        return np.asarray(np.ones(counts[0], values.dtype) @ stacked if ufunc is np.add else ufunc.reduce(stacked, 1))
    reduced = np.full((len(counts), values.shape[1]), empty, values.dtype)
    if values.shape[1] < MANY_COLUMNS:
        reduced[counts > 0] = ufunc.reduceat(values, offsets[:-1][counts > 0], axis=0)
    else:
        for image in np.flatnonzero(counts):
            ufunc.reduce(values[offsets[image] : offsets[image + 1]], axis=0, out=reduced[image])
    return reduced
