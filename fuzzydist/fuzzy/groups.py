"""Groups of similar images among those that no class explains well: candidates for a new class."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray

DOUBTFUL_BELOW = 0.8  # the best score of a possible class
USUAL_SIZE = 12
MOST_GROUPS = 20
GROUPED = 2000  # the sample of unknown and doubtful images, and that of the others
NEIGHBOURS = 10
DOUBTFUL_NEIGHBOURS = 0.2


def look_alikes(vectors: FloatArray, doubtful: BoolArray, weights: FloatArray) -> BoolArray:
    """Mark the images that have many doubtful neighbours. Each stands for `weights` images of its collection.

    An old class takes part of a missing one with confidence. Without that part, the new class would learn
    only from its oddest images.
    """
    if len(vectors) <= NEIGHBOURS:
        return np.zeros(len(vectors), bool)
    points = _directions(vectors).astype(np.float32)
    shares = np.empty(len(points))
    for rows in np.array_split(np.arange(len(points)), len(points) // 256 + 1):
        distances = -points[rows] @ points.T
        distances[np.arange(len(rows)), rows] = np.inf
        nearest = np.argpartition(distances, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
        shares[rows] = (weights * doubtful)[nearest].sum(axis=1) / weights[nearest].sum(axis=1)
    return shares >= DOUBTFUL_NEIGHBOURS


def find_groups(vectors: FloatArray) -> list[IntArray]:
    """Split (images, length) vectors by Ward's method. The largest group comes first, and its most central image."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(vectors) < 2:
        return [np.arange(1)] * len(vectors)
    points = _directions(vectors)
    count = min(round((2 * len(points) / USUAL_SIZE) ** 0.75), MOST_GROUPS) or 1
    numbers = fcluster(linkage(points, "ward"), count, "maxclust")
    groups = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    groups.sort(key=len, reverse=True)
    return [group[np.argsort(-points[group] @ points[group].mean(axis=0), kind="stable")] for group in groups]


def _directions(vectors: FloatArray) -> FloatArray:
    points: FloatArray = vectors - vectors.mean(axis=0, dtype=np.float64)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    return points
