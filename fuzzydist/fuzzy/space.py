"""The feature space that all classes share: a centre, a scale, and the landmarks of a Gaussian kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray, Truth
from fuzzydist.fuzzy.whitening import Whitening

MAX_LANDMARKS = 1024
# A *point* is a vector that is centred, divided by the spread, multiplied by STEPS and rounded. Within four spreads of
# the centre, float32 products of points are exact in any order of summation. So no batch size or processor changes
# a distance.
STEPS = 1024
MAX_COORDINATE = 2**15 - 1  # so that a point fits 16 bits
RELATIVE_GAMMA = 0.4  # the kernel's γ is this, divided by the variance within a class
MIXED_UNITS_RATIO = 10  # a column with this many times the median deviation is taken to be in other units
FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Space:
    centre: FloatArray  # (length,)
    spread: FloatArray  # (length,): the divisor that gives the centred examples a root mean square length of 1
    gamma: float  # the kernel is exp(-gamma * squared distance in spreads)
    landmarks: FloatArray  # (landmarks, length): points
    whitening: Whitening | None = None

    @classmethod
    def fit(cls, vectors: FloatArray, truth: BoolArray, seed: int, *, whiten: bool = False) -> Self:
        """Fit on (examples, length) vectors and their (examples, classes) truth."""
        centre = vectors.mean(axis=0, dtype=np.float64)
        spread = column_spreads(vectors)
        points = _points(vectors, centre, spread)
        whitening = Whitening.fit(points, truth, is_embedding=_is_embedding(vectors)) if whiten else None
        points = _whitened(points, whitening)
        groups = [np.flatnonzero(column) for column in truth.T[truth.sum(axis=0) > 1]]
        variances = [points[group].var(axis=0, ddof=1).sum() / STEPS**2 for group in groups]
        within_class = float(np.clip(np.mean(variances), 0.02, 1)) if groups else 1.0
        chosen = interleave_classes(np.random.default_rng(seed).permutation(len(truth)), truth)[:MAX_LANDMARKS]
        return cls(centre, spread, RELATIVE_GAMMA / within_class, points[chosen], whitening)

    @classmethod
    def from_arrays(cls, shared: Arrays) -> Self:
        spread, gamma = shared["space.scales"][:-1], float(shared["space.scales"][-1])
        landmarks = shared["space.landmarks"].astype(np.float32)
        return cls(shared["space.centre"], spread, gamma, landmarks, Whitening.from_arrays(shared))

    def arrays(self) -> Arrays:
        return {
            "space.centre": self.centre,
            "space.scales": np.append(self.spread, self.gamma),
            "space.landmarks": self.landmarks.astype(np.int16),
        } | (self.whitening.arrays() if self.whitening else {})

    @property
    def within_class_variance(self) -> float:
        """In squared spreads."""
        return RELATIVE_GAMMA / self.gamma

    def points(self, vectors: FloatArray) -> FloatArray:
        """Return (images, length): the vectors centred, scaled, perhaps whitened, and rounded."""
        return _whitened(_points(vectors, self.centre, self.spread), self.whitening)

    def kernel(self, points: FloatArray) -> FloatArray:
        """Return (images, landmarks) similarities in 0..1."""
        exponents = self._anchors.squared_distances(points)
        exponents *= np.float32(-self.gamma)
        # Smaller values would be subnormal numbers, which make products very slow.
        similarities: FloatArray = np.exp(np.maximum(exponents, -20, out=exponents), out=exponents)
        return similarities

    @cached_property
    def _anchors(self) -> "Anchors":
        return Anchors(self.landmarks)


def column_spreads(vectors: FloatArray) -> FloatArray:
    """Return (length,): the divisor of each column that gives the vectors a total variance of 1.

    An embedding's columns share one divisor, which preserves its distances. In a table of mixed units one column
    would then dominate the others, so there each wider column is scaled down to the median deviation.
    Vectors of length 1 are an embedding, however unequal their columns are, as those of a ResNet are.
    """
    deviations = vectors.std(axis=0, dtype=np.float64)
    varying = np.sort(deviations[vectors.max(axis=0) > vectors.min(axis=0)])
    units = np.ones(len(deviations))
    if not len(varying) or not (median := varying[(len(varying) - 1) // 2]):
        return units
    if varying[-1] > MIXED_UNITS_RATIO * median and not _is_embedding(vectors):
        units = np.maximum(deviations / median, 1)
    return np.asarray(units * np.linalg.norm(deviations / units))


def check_vectors(vectors: FloatArray, length: int | None = None) -> None:
    if vectors.ndim != 2 or vectors.shape[1] == 0:
        raise ValueError(f"expected one vector of numbers per image, found an array of shape {vectors.shape}")
    if length is not None and vectors.shape[1] != length:
        raise ValueError(f"expected vectors of length {length} as in training, found {vectors.shape[1]}")
    if not np.isfinite(vectors).all():
        raise ValueError("expected finite numbers in the vectors, found NaN or infinity")
    if vectors.itemsize > 4 and (largest := np.abs(vectors).max(initial=0)) > FLOAT32_MAX:
        raise ValueError(f"expected numbers that fit 32 bits in the vectors, found {largest:.3g}: scale them down")


def interleave_classes(rows: IntArray, truth: Truth) -> IntArray:
    """Reorder `rows` to cycle through the classes of the (examples, classes) truth. Unlabelled rows are one class."""
    return rows[np.argsort(places_in_classes(rows, truth), kind="stable")]


def places_in_classes(rows: IntArray, truth: Truth) -> IntArray:
    """Return (rows,): 0 for the first row of each class, 1 for the second, and so on. Of several, the lowest counts."""
    members, classes = truth[rows].nonzero()
    by_class = np.lexsort((members, classes))
    members, classes = members[by_class], classes[by_class]
    places = np.full(len(rows), len(rows))
    np.minimum.at(places, members, np.arange(len(members)) - np.searchsorted(classes, classes))
    unlabelled = places == len(rows)
    places[unlabelled] = np.arange(np.count_nonzero(unlabelled))
    return places


def _is_embedding(vectors: FloatArray) -> bool:
    return bool(np.allclose(squared_lengths(vectors), 1, atol=0.01))


def _points(vectors: FloatArray, centre: FloatArray, spread: FloatArray) -> FloatArray:
    steps = vectors - centre
    steps *= STEPS / spread
    return _rounded(steps)


def _whitened(points: FloatArray, whitening: Whitening | None) -> FloatArray:
    return _rounded(whitening(points) * STEPS) if whitening else points


def _rounded(steps: FloatArray) -> FloatArray:
    points: FloatArray = np.rint(np.clip(steps, -MAX_COORDINATE, MAX_COORDINATE, out=steps), dtype=np.float32)
    return points


def squared_lengths(points: FloatArray) -> FloatArray:
    lengths: FloatArray = np.einsum("ij,ij->i", points, points)
    return lengths


class Anchors:
    """Fixed points, prepared so that the distances to them take one matrix product."""

    def __init__(self, anchors: FloatArray) -> None:
        # Scaling by a power of two keeps the sums exact.
        self.scaled = np.multiply(anchors, -2 * STEPS**-2, dtype=np.float32)
        self.lengths = squared_lengths(anchors.astype(np.float32, copy=False)) * np.float32(STEPS**-2)

    def squared_distances(self, points: FloatArray) -> FloatArray:
        """Return (points, anchors): the squared distances, with the spread as the unit of length."""
        distances: FloatArray = points @ self.scaled.T
        distances += self.lengths
        distances += (squared_lengths(points) * np.float32(STEPS**-2))[:, None]
        return np.maximum(distances, 0, out=distances)


def has_outgrown_space(first_examples: int, examples: int) -> bool:
    """Whether a model began with too few examples to fill its landmarks, and now has twice as many."""
    return first_examples < MAX_LANDMARKS and examples >= 2 * first_examples
