"""What all classes share: a centre, a scale, and landmarks that give the vectors a Gaussian kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray

MAX_LANDMARKS = 1024
# Points are whole numbers, STEPS to the examples' spread. Up to four spreads from the centre their float32
# products are then exact in any order of summation, so no batch size or processor changes a distance.
STEPS = 1024
FARTHEST = 2**15 - 1  # so that a point fits 16 bits
SHARPNESS = 0.4  # of the kernel, against the variance within a class
MIXED_UNITS = 10  # a column that varies this many times more than the middle one is taken to be in other units
LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Space:
    centre: FloatArray  # (length,)
    spread: FloatArray  # (length,): divided by this, the examples lie 1 from the centre, as a root mean square
    sharpness: float  # the kernel is exp(-sharpness * squared distance in spreads)
    landmarks: FloatArray  # (landmarks, length): points

    @classmethod
    def fit(cls, vectors: FloatArray, truth: BoolArray, seed: int) -> Self:
        """Fit on (examples, length) vectors and their (examples, classes) truth."""
        centre = vectors.mean(axis=0, dtype=np.float64)
        spread = spreads(vectors)
        points = _points(vectors, centre, spread)
        groups = [np.flatnonzero(column) for column in truth.T if column.sum() > 1]
        variances = [points[group].var(axis=0, ddof=1).sum() / STEPS**2 for group in groups]
        within = float(np.clip(np.mean(variances), 0.02, 1)) if groups else 1.0
        chosen = take_turns(np.random.default_rng(seed).permutation(len(truth)), truth)[:MAX_LANDMARKS]
        return cls(centre, spread, SHARPNESS / within, points[chosen])

    @classmethod
    def from_arrays(cls, shared: Arrays) -> Self:
        spread, sharpness = shared["space.scales"][:-1], float(shared["space.scales"][-1])
        return cls(shared["space.centre"], spread, sharpness, shared["space.landmarks"].astype(np.float32))

    def arrays(self) -> Arrays:
        return {
            "space.centre": self.centre,
            "space.scales": np.append(self.spread, self.sharpness),
            "space.landmarks": self.landmarks.astype(np.int16),
        }

    def points(self, vectors: FloatArray) -> FloatArray:
        """Return (images, length): the vectors centred, scaled and rounded."""
        return _points(vectors, self.centre, self.spread)

    def kernel(self, points: FloatArray) -> FloatArray:
        """Return (images, landmarks) similarities in 0..1."""
        exponents = self._anchors.squared_distances(points)
        exponents *= np.float32(-self.sharpness)
        # Smaller values would be subnormal numbers, which make products very slow.
        similarities: FloatArray = np.exp(np.maximum(exponents, -20, out=exponents), out=exponents)
        return similarities

    @cached_property
    def _anchors(self) -> "Anchors":
        return Anchors(self.landmarks)


def spreads(vectors: FloatArray) -> FloatArray:
    """Return what to divide each column by, for a total variance of 1.

    An embedding's columns share one divisor, which keeps its distances. In a table of mixed units one column would
    then drown the others, so there none may vary more than the middle one.
    """
    deviations = vectors.std(axis=0, dtype=np.float64)
    varying = np.sort(deviations[vectors.max(axis=0) > vectors.min(axis=0)])
    units = np.ones(len(deviations))
    if not len(varying) or not (middle := varying[(len(varying) - 1) // 2]):
        return units
    if varying[-1] > MIXED_UNITS * middle:
        units = np.maximum(deviations / middle, 1)
    return np.asarray(units * np.linalg.norm(deviations / units))


def check_vectors(vectors: FloatArray, length: int | None = None) -> None:
    if vectors.ndim != 2 or vectors.shape[1] == 0:
        raise ValueError(f"expected one vector of numbers per image, found an array of shape {vectors.shape}")
    if length is not None and vectors.shape[1] != length:
        raise ValueError(f"expected vectors of length {length} as in training, found {vectors.shape[1]}")
    if not np.isfinite(vectors).all():
        raise ValueError("expected finite numbers in the vectors, found NaN or infinity")
    if vectors.itemsize > 4 and (largest := np.abs(vectors).max(initial=0)) > LARGEST:
        raise ValueError(f"expected numbers that fit 32 bits in the vectors, found {largest:.3g}: scale them down")


def take_turns(rows: IntArray, truth: BoolArray) -> IntArray:
    """Reorder `rows` so that the classes of the (examples, classes) truth, and "none of these", alternate."""
    turns = np.full(len(rows), -1)
    places = np.full(len(truth), -1)
    places[rows] = np.arange(len(rows))
    for column in truth.T:
        own = np.sort(places[column & (places >= 0)])
        turn = np.arange(len(own))
        turns[own] = np.where(turns[own] < 0, turn, np.minimum(turns[own], turn))
    turns[turns < 0] = np.arange(np.count_nonzero(turns < 0))
    return rows[np.argsort(turns, kind="stable")]


def _points(vectors: FloatArray, centre: FloatArray, spread: FloatArray) -> FloatArray:
    steps = vectors - centre
    steps *= STEPS / spread
    points: FloatArray = np.rint(np.clip(steps, -FARTHEST, FARTHEST, out=steps), dtype=np.float32)
    return points


def squared_lengths(points: FloatArray) -> FloatArray:
    lengths: FloatArray = np.einsum("ij,ij->i", points, points)
    return lengths


class Anchors:
    """Points that many others are measured against."""

    def __init__(self, anchors: FloatArray) -> None:
        # Scaling by a power of two keeps the sums exact.
        self.doubled = np.multiply(anchors, -2 * STEPS**-2, dtype=np.float32)
        self.lengths = squared_lengths(anchors.astype(np.float32, copy=False)) * np.float32(STEPS**-2)

    def __len__(self) -> int:
        return len(self.lengths)

    def squared_distances(self, points: FloatArray) -> FloatArray:
        """Return (points, anchors), in squared spreads."""
        distances: FloatArray = points @ self.doubled.T
        distances += self.lengths
        distances += (squared_lengths(points) * np.float32(STEPS**-2))[:, None]
        return np.maximum(distances, 0, out=distances)
