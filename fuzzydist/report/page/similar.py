"""Which images look alike: the near copies that fold into one tile, and an image's nearest examples."""

from collections.abc import Iterator

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.space import Anchors, Space

GREY_SIDE = 12  # in pixels; an image this small stays the same when it is cropped or shifted a little
# Copies must pass both tests. Distinct scenes can have close vectors, and parts on a conveyor the same outlines.
COPY_DISTANCE = 0.1  # squared, as a share of the mean one between two of the images
COPY_CORRELATION = 0.7  # of the edges of the small grey images
_ROWS_AT_ONCE = 512


def nearest(vectors: FloatArray, examples: FloatArray, count: int) -> IntArray:
    """Return (images, count): the numbers of each image's nearest examples, the nearest first."""
    count, found = min(count, len(examples)), []
    for _, distances in _squared_distances(vectors, examples):
        numbers = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(distances, numbers, axis=1), axis=1)
        found.append(np.take_along_axis(numbers, order, axis=1))
    return np.concatenate(found)


def near_copies(vectors: FloatArray, greys: FloatArray) -> IntArray:
    """Return (images,): the first image of which each is a near copy, or else its own number.

    `greys` is (images, GREY_SIDE, GREY_SIDE). Every copy is near that first image itself, so no chain forms.
    """
    edges, firsts = _edges(greys), np.full(len(vectors), -1)
    for start, distances in _squared_distances(vectors, vectors):
        correlations = edges[start : start + len(distances)] @ edges.T
        for number, is_copy in enumerate((distances <= 2 * COPY_DISTANCE) & (correlations >= COPY_CORRELATION), start):
            if firsts[number] < 0:
                firsts[is_copy & (firsts < 0)] = number
                firsts[number] = number
    return firsts


def _squared_distances(vectors: FloatArray, others: FloatArray) -> Iterator[tuple[int, FloatArray]]:
    """Yield a first row, and the distances from some rows to all `others`, which have a total variance of 1."""
    space = Space.fit(others, np.ones((len(others), 1), bool), seed=0)
    anchors = Anchors(space.points(others))
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        yield start, anchors.squared_distances(space.points(vectors[start : start + _ROWS_AT_ONCE]))


def _edges(greys: FloatArray) -> FloatArray:
    """Return a unit vector of each image's gradients. Straight edges through it, such as a horizon, do not count."""
    across, down = np.diff(greys, axis=2), np.diff(greys, axis=1)
    parts = (across - across.mean(axis=1, keepdims=True), down - down.mean(axis=2, keepdims=True))
    gradients = np.concatenate([part.reshape(len(greys), -1) for part in parts], axis=1)
    edges: FloatArray = np.sign(gradients) * np.sqrt(np.abs(gradients))  # so that no single strong edge decides
    edges /= np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), 1e-9)
    return edges
