"""Groups of similar images among those that no class explains well: candidates for a new class."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray

DOUBTFUL_THRESHOLD = 0.8  # an image is doubtful if its best possible class scores less
TYPICAL_GROUP_SIZE = 12
MAX_GROUPS = 20
MAX_GROUPED_IMAGES = 2000  # in the sample of unknown and doubtful images, and again in that of the others
NEIGHBOURS = 10
MIN_DOUBTFUL_SHARE = 0.2  # of an image's neighbours


def has_doubtful_neighbours(vectors: FloatArray, doubtful: BoolArray, weights: FloatArray) -> BoolArray:
    """Mark the images that have many doubtful neighbours. Image i stands for `weights[i]` images of the collection.

    Existing classes tag some images of a missing class with confidence. If those were left out of the groups,
    the new class would learn only from its least typical images.
    """
    if len(vectors) <= NEIGHBOURS:
        return np.zeros(len(vectors), bool)
    points = _centred_unit_vectors(vectors).astype(np.float32)
    shares = np.empty(len(points))
    for rows in np.array_split(np.arange(len(points)), len(points) // 256 + 1):
        distances = -points[rows] @ points.T
        distances[np.arange(len(rows)), rows] = np.inf
        nearest = np.argpartition(distances, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
        shares[rows] = (weights * doubtful)[nearest].sum(axis=1) / weights[nearest].sum(axis=1)
    return shares >= MIN_DOUBTFUL_SHARE


def find_groups(vectors: FloatArray) -> list[IntArray]:
    """Cluster (images, length) vectors by Ward's method. Large groups come first, and central images first in each."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(vectors) < 2:
        return [np.arange(1)] * len(vectors)
    points = _centred_unit_vectors(vectors)
    count = min(round((2 * len(points) / TYPICAL_GROUP_SIZE) ** 0.75), MAX_GROUPS) or 1
    numbers = fcluster(linkage(points, "ward"), count, "maxclust")
    groups = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    groups.sort(key=len, reverse=True)
    return [group[np.argsort(-points[group] @ points[group].mean(axis=0), kind="stable")] for group in groups]


def _centred_unit_vectors(vectors: FloatArray) -> FloatArray:
    points: FloatArray = vectors - vectors.mean(axis=0, dtype=np.float64)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    return points
