"""Groups of similar images for a person to name: candidates for a new class, or for a model's first classes."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray

DOUBTFUL_THRESHOLD = 0.8  # an image is doubtful if its best possible class scores less
TYPICAL_GROUP_SIZE = 12
MAX_GROUPS = 20
MAX_GROUPED_IMAGES = 2000  # in the sample of unknown and doubtful images, and again in that of the others
# With no model, the groups are smaller and more, so that a rare class gets one of its own.
FIRST_GROUP_SIZE = 8
MAX_FIRST_GROUPS = 120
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
    """Group the (images, length) vectors that no class explains well. Large groups come first."""
    count = min(round((2 * len(vectors) / TYPICAL_GROUP_SIZE) ** 0.75), MAX_GROUPS)
    return sorted(_ward_groups(vectors, count), key=len, reverse=True)


def groups_to_name(vectors: FloatArray) -> list[IntArray]:
    """Group a whole collection's (images, length) vectors. Similar groups follow each other."""
    return _ward_groups(vectors, min(round(len(vectors) / FIRST_GROUP_SIZE), MAX_FIRST_GROUPS))


def _ward_groups(vectors: FloatArray, count: int) -> list[IntArray]:
    """Cluster by Ward's method. The groups are in the order of the tree's leaves, with central images first in each."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(vectors) < 2:
        return [np.arange(1)] * len(vectors)
    points = _centred_unit_vectors(vectors)
    numbers = fcluster(linkage(points, "ward"), max(count, 1), "maxclust")
    groups = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    return [group[np.argsort(-points[group] @ points[group].mean(axis=0), kind="stable")] for group in groups]


def _centred_unit_vectors(vectors: FloatArray) -> FloatArray:
    points: FloatArray = vectors - vectors.mean(axis=0, dtype=np.float64)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    return points
