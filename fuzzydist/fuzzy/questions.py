"""Choosing the images whose answers would teach a class most: doubtful ones that are unlike each other."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import squared_lengths

FEW_EXAMPLES = 10  # with fewer, a class's scores rank well, but its threshold means little
CANDIDATES_PER_QUESTION = 4
GROUP_SHARE = 0.3  # of the questions, those about groups of unsure images
MOST_GROUPED = 1000


def choose_questions(
    vectors: FloatArray,
    scores: FloatArray,
    threshold: float,
    unsure: BoolArray,
    known: FloatArray,
    positives: int,
    count: int,
) -> IntArray:
    """Return the numbers of up to `count` of the (images, length) vectors.

    `known` are the vectors of the class's examples, of which so many are `positives`. While those are few, the
    highest scores are asked about, to find more. After that it is the scores nearest to the threshold, and the
    centres of the largest groups of unsure images that no example lies near.
    """
    if positives < FEW_EXAMPLES:
        return _spread(vectors, -scores, count)
    doubtful = _spread(vectors, np.abs(_logits(scores) - _logits(np.array(threshold))), count)
    first = doubtful[: count - round(GROUP_SHARE * count)]
    others = np.setdiff1d(np.flatnonzero(unsure), first)
    others = others[np.argsort(-scores[others], kind="stable")[:MOST_GROUPED]]
    centres = others[group_centres(vectors[others], np.concatenate([known, vectors[first]]), count - len(first))]
    return np.array(list(dict.fromkeys([*first, *centres, *doubtful]))[:count], np.intp)


def _spread(vectors: FloatArray, order_by: FloatArray, count: int) -> IntArray:
    """Of the images with the lowest values, return some that are unlike each other."""
    candidates = np.argsort(order_by, kind="stable")[: CANDIDATES_PER_QUESTION * count]
    return candidates[farthest_first(vectors[candidates], count)]


def group_centres(vectors: FloatArray, known: FloatArray, count: int) -> IntArray:
    """Return each time the vector that most lowers the sum of all vectors' distances to the `known` and the chosen."""
    distances, nearest = _squared_distances(vectors, vectors), _squared_distances(vectors, known).min(axis=1)
    chosen: list[int] = []
    for _ in range(min(count, len(vectors))):
        gains = np.maximum(nearest[:, None] - distances, 0).sum(axis=0)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return np.array(chosen, np.intp)


def farthest_first(vectors: FloatArray, count: int) -> IntArray:
    """Return the first vector's number, and then each time that of the one farthest from all before it."""
    chosen, distances = list[int](), np.full(len(vectors), np.inf)
    for _ in range(min(count, len(vectors))):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, squared_lengths(vectors - vectors[chosen[-1]]))
        distances[chosen[-1]] = -1
    return np.array(chosen, np.intp)


def inclusion_chances(images: int, expected: int) -> FloatArray:
    """Return, by rank, each image's chance of being in a sample of about the `expected` size.

    The first ranks are certain, and after them each doubling of the rank gets an equal part of the sample. So the
    sample has images from the edge of a class whether that has a hundred images or a hundred thousand.
    """
    certain = float(expected)
    for _ in range(20 if images > expected else 0):
        certain = expected / (1 + np.log(images / certain))
    return np.minimum(certain / np.arange(1, images + 1), 1)


def _squared_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.asarray(squared_lengths(first)[:, None] - 2 * first @ second.T + squared_lengths(second))


def _logits(scores: FloatArray) -> FloatArray:
    bounded = np.clip(scores.astype(np.float64), 1e-30, 1 - 1e-7)
    return np.asarray(np.log(bounded / (1 - bounded)))
