"""Choosing the images that the teacher is asked about: first a diverse sample, and then what each word needs."""

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.words.neighbours import kernel

FIRST_SHARE = 0.4  # of the teacher's images, those in the diverse sample
LATER_ROUNDS = 3
MAX_DIVERSE_CANDIDATES = 10_000
FOUND_MATCH = 2.5  # an image with this match counts as found
ENOUGH_FOUND = 25  # a word with fewer images is rare
DOUBTFUL_MATCH = 2.2
# A word that is not rare spends this share of its images on doubtful cases, and leaves the rest to the diverse sample.
# More doubtful cases would fill the gaps between the classes, by which `label_images` tells them apart.
DOUBTFUL_SHARE = 1 / 3
RIDGE = 0.3
COPY_COSINE = 0.98  # an image this close to one that is chosen would teach nothing new
_ROWS_AT_ONCE = 4096


def round_ends(budget: int, candidates: int) -> list[int]:
    """Return how many images have been chosen at the end of each round."""
    if candidates <= budget:
        return [candidates]
    first = max(round(FIRST_SHARE * budget), 1)
    return sorted({round(end) for end in np.linspace(first, budget, LATER_ROUNDS + 1)})


def diverse_order(points: FloatArray, lots: FloatArray, count: int) -> IntArray:
    """Return up to `count` of the first points, each likely to be far from those before it, as k-means++ seeds are.

    `lots` is (points,): uniform numbers in (0, 1) that belong to the images. So a few more images change few choices.
    """
    points = points[: max(MAX_DIVERSE_CANDIDATES, count)]
    # The largest weight over an exponential variable is a draw in proportion to the weights.
    luck, weights, order = -1 / np.log(lots[: len(points)]), np.ones(len(points)), list[int]()
    for _ in range(min(count, len(points))):
        order.append(int(np.argmax(weights * luck)))
        # The floor lets copies be drawn once nothing else is left.
        weights = np.minimum(weights, np.square((1 - points @ points[order[-1]]) / 2) + 1e-12)
        weights[order[-1]] = 0
    return np.array(order, np.int64)


def next_images(
    points: FloatArray, chosen: IntArray, answered: IntArray, matches: FloatArray, diverse: IntArray, count: int
) -> IntArray:
    """Return `count` more of the points. `matches` is (answered, words), for those chosen images that were readable.

    The matches are carried over to all points by regression. Even weak ones point the way, so a rare word can be
    found when the diverse sample had no image of it (compare Coleman et al., 2022).
    """
    expected, nearest = _expected_matches(points, answered, matches)
    is_rare = (matches >= FOUND_MATCH).sum(axis=0) < ENOUGH_FOUND
    # Each word has a queue of images, and the last queue is the diverse sample.
    queues = [
        iter(np.argsort(-column if rare else np.abs(column - DOUBTFUL_MATCH), kind="stable"))
        for column, rare in zip(expected.T, is_rare, strict=True)
    ]
    queues.append(iter(diverse))
    shares = np.append(np.where(is_rare, 1, DOUBTFUL_SHARE), (1 - DOUBTFUL_SHARE) * (~is_rare).sum())
    is_free = nearest < COPY_COSINE
    is_free[chosen] = False
    taken, picks = np.zeros(len(queues)), list[int]()
    while len(picks) < count and shares.any():
        turn = int(np.argmax(shares / (taken + 1)))
        row = next((int(row) for row in queues[turn] if is_free[row]), None)
        if row is None:
            shares[turn] = 0
            continue
        is_free[row] = False
        if not picks or (points[picks] @ points[row]).max() < COPY_COSINE:
            picks.append(row)
            taken[turn] += 1
    return np.array(picks, np.int64)


def _expected_matches(points: FloatArray, answered: IntArray, matches: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return every point's predicted matches, (points, words), and its cosine to the nearest answered one."""
    known, mean = points[answered], matches.mean(axis=0)
    duals = np.linalg.solve(kernel(known, known) + RIDGE * np.eye(len(known)), matches - mean).astype(np.float32)
    expected, nearest = np.empty((len(points), len(mean)), np.float32), np.empty(len(points))
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        similarities = kernel(points[rows], known)
        expected[rows], nearest[rows] = similarities @ duals + mean, 1 + np.log(similarities.max(axis=1))
    return expected, nearest
