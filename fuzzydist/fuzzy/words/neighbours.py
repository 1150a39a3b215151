"""What similar images say of an image: a kernel ridge regression on the index's own vectors."""

import numpy as np

from fuzzydist.fuzzy.features import FloatArray


def directions(vectors: FloatArray, centre: FloatArray) -> FloatArray:
    """Return (images, length): the vectors of length 1 that point from the collection's centre to each image."""
    centred = (vectors - centre).astype(np.float32, copy=False)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    return np.asarray(centred)


def kernel(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the Gaussian kernel between two sets of `directions`."""
    return np.asarray(np.exp(first @ second.T - 1))


def held_out_weights(points: FloatArray, ridges: FloatArray) -> FloatArray:
    """Return (points, points). Times the points' values, it gives what the other points predict for each.

    A point with a smaller ridge counts for more.
    """
    inverse = np.linalg.inv(kernel(points, points) + np.diag(ridges))
    return np.asarray(np.eye(len(points)) - inverse / np.diag(inverse)[:, None], np.float32)
