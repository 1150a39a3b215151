"""The two attributes that each class learns: likeness tells classes apart, and typicality catches foreign images.

Likeness is a kernel ridge regression on the class's label. It is about 1 for the class's images and 0 for others.
Typicality is 1 minus half the mean squared distance to the nearest prototypes, which are stored examples. It is 1
for a copy of them, and 0 at the distance between two random training images.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray, checksums
from fuzzydist.fuzzy.space import Anchors, Space

NAMES = ("likeness", "typicality")
MAX_PROTOTYPES = 64
NEIGHBOURS = 5
ENOUGH_EXAMPLES = 20  # a class needs this many to rule out most foreign images


def fit_typicality(points: FloatArray, chosen: IntArray, groups: IntArray) -> tuple[Arrays, FloatArray]:
    """Return the `chosen` points as the prototypes' array, and (examples,): the typicality without the own group."""
    distances = Anchors(points[chosen]).squared_distances(points)
    own = groups[:, None] == groups[chosen]
    own[own.all(axis=1)] = False  # with no other prototype left, the value is optimistic
    # A prototype of the image's own group counts as far as the farthest other one.
    distances = np.where(own, distances.max(axis=1, where=~own, initial=0, keepdims=True), distances)
    return {"typicality.prototypes": points[chosen].astype(np.int16)}, _typicality(distances)


def _typicality(distances: FloatArray) -> FloatArray:
    """Reduce (..., prototypes) squared distances. A small class uses fewer neighbours, so that one can be held out."""
    neighbours = int(np.clip(distances.shape[-1] - 1, 1, NEIGHBOURS))
    nearest = np.sort(distances, axis=-1)[..., :neighbours]
    typicality: FloatArray = 1 - nearest.mean(axis=-1, dtype=np.float64) / 2
    return typicality


def likeness_of(space: Space, points: FloatArray, weights: FloatArray) -> FloatArray:
    """Return (images, classes), from each class's `likeness.weights` as a column."""
    values, kernel = np.empty((len(points), weights.shape[1])), space.kernel(points)
    # Float64 keeps the batch size from changing a score. Taking a few rows at a time keeps them in the cache.
    step = max(32, weights.shape[1])
    for rows in (slice(start, start + step) for start in range(0, len(points), step)):
        basis = np.concatenate([kernel[rows], points[rows]], axis=1, dtype=np.float64)
        values[rows] = basis @ weights[:-1] + weights[-1]
    return values


class AttributeBank:
    """The likeness and typicality of any number of classes, computed together."""

    def __init__(self, space: Space, classes: Sequence[Arrays]) -> None:
        self.space, self._classes = space, classes
        self.weights = np.stack([arrays["likeness.weights"] for arrays in classes], axis=1)
        self.prototypes = [arrays["typicality.prototypes"] for arrays in classes]
        # Classes with the same number of prototypes are stored side by side, and reduced as one block.
        sizes = np.array([len(each) for each in self.prototypes])
        self.blocks = [(int(size), np.flatnonzero(sizes == size)) for size in np.unique(sizes)]

    def __call__(self, points: FloatArray) -> FloatArray:
        """Return (images, classes, 2), in the order of NAMES."""
        values = np.empty((len(points), self.weights.shape[1], 2))
        values[..., 0] = self.likeness(points)
        distances, start = self._together.squared_distances(points), 0
        for size, numbers in self.blocks:
            block = distances[:, start : start + size * len(numbers)]
            values[:, numbers, 1] = _typicality(block.reshape(len(points), len(numbers), size))
            start += block.shape[1]
        return values

    def likeness(self, points: FloatArray) -> FloatArray:
        """Return (images, classes)."""
        return likeness_of(self.space, points, self.weights)

    def own_offsets(self, vectors: FloatArray) -> FloatArray:
        """Return (images, classes): what gives an image of the background the likeness that it has when held out."""
        sums, offsets = self._offsets
        if not len(sums):
            return np.zeros((1, 1))
        places = np.searchsorted(sums, found := checksums(vectors))
        return np.asarray(
            offsets.take(places, axis=0, mode="clip") * (sums.take(places, mode="clip") == found)[:, None]
        )

    def typicality_where(self, points: FloatArray, wanted: BoolArray) -> FloatArray:
        """Return the typicalities that are `wanted`, an (images, classes) mask, and 0 for the others."""
        values = np.zeros(wanted.shape)
        for number in np.flatnonzero(wanted.any(axis=0)).tolist():
            images = np.flatnonzero(wanted[:, number])
            values[images, number] = _typicality(self._each[number].squared_distances(points[images]))
        return values

    @cached_property
    def _offsets(self) -> tuple[IntArray, FloatArray]:
        """The sorted checksums of all classes' backgrounds, and (checksums, classes) offsets."""
        own = [arrays.get("background.checksums", np.zeros(0, np.uint32)) for arrays in self._classes]
        sums = np.unique(np.concatenate(own))
        offsets = np.zeros((len(sums), len(own)), np.float32)
        for number, arrays in enumerate(self._classes):
            offsets[np.searchsorted(sums, own[number]), number] = arrays.get("background.offsets", 0)
        return sums, offsets

    @cached_property
    def _together(self) -> Anchors:
        return Anchors(np.concatenate([self.prototypes[number] for _, numbers in self.blocks for number in numbers]))

    @cached_property
    def _each(self) -> list[Anchors]:
        return [Anchors(prototypes) for prototypes in self.prototypes]


def too_small(arrays: Arrays) -> bool:
    """Whether a class has too few examples for its typicality to catch most foreign images."""
    return "typicality.prototypes" in arrays and len(arrays["examples.positive"]) < ENOUGH_EXAMPLES
