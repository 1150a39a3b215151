"""Regions that follow a picture's content: the centres of a spherical k-means on its own patches.

It starts from the patches that are least alike, so a small odd object keeps a centre, where a grid would average it
away. `gpu/clusters.py` does the same for a batch of tensors.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.recipe import normalise_rows

CLUSTERS = 16
STEPS = 3


def clustered_regions(patches: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float16]]:
    """Return (CLUSTERS, width) centres of length 1 and their (CLUSTERS, 4) boxes, from one image's (patches, width)."""
    units = normalise_rows(patches.copy())
    seeds, similarities = _farthest_first(units)
    members = (seeds[:, None] == np.arange(len(units))).astype(np.float32)
    for step in range(STEPS):
        nearest = similarities.argmax(axis=1) == np.arange(CLUSTERS)[:, None]
        # An empty cluster keeps its earlier members, and so its centre and its box.
        np.copyto(members, nearest, where=nearest.any(axis=1, keepdims=True))
        centres = normalise_rows(members @ units)
        if step < STEPS - 1:
            similarities = units @ centres.T
    return centres, np.concatenate(box_corners(members, patch_moments(len(units))), axis=1).astype(np.float16)


def _farthest_first(units: NDArray[np.float32]) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return the patches that start the clusters, and (patches, CLUSTERS): every patch's similarity to them."""
    seeds, similarities = np.empty(CLUSTERS, np.intp), np.empty((CLUSTERS, len(units)), np.float32)
    closest = units @ units.sum(axis=0)  # the sum of a patch's similarities to all, without a matrix of them
    for number, row in enumerate(similarities):
        seeds[number] = seed = closest.argmin()
        np.dot(units, units[seed], out=row)
        closest = np.maximum(closest, row) if number else row
    return seeds, similarities.T


@cache
def patch_moments(patches: int) -> NDArray[np.float32]:
    """Return (patches, 5): the means of 1, x, y, x² and y² over each patch of a square image with sides of 1."""
    side = math.isqrt(patches)
    middles = (np.indices((side, side))[::-1].reshape(2, -1).T + 0.5) / side
    return np.column_stack([np.ones(patches), middles, middles**2 + 1 / (12 * patches)]).astype(np.float32)


def box_corners(members: Any, moments: Any) -> tuple[Any, Any]:
    """Return the boxes' top left and bottom right, from (..., clusters, patches) of 0 and 1, in arrays or tensors.

    A filled rectangle reaches √3 standard deviations from its mean, so that is how far a box reaches. One far patch
    would widen it greatly, so members beyond √3 times the root mean square distance are left out first.
    """
    mean, variance = _spread(members, moments)
    middles, squares = 2 * moments[:, 1:3].T, moments[:, 3] + moments[:, 4]
    for _ in range(2):  # the farthest members hide the next
        # Over a patch, the mean squared distance from a cluster's mean m is (x² + y²) - 2 m·(x, y) + m·m.
        members = members * (squares - mean @ middles <= (3 * variance - mean * mean).sum(-1)[..., None])
        mean, variance = _spread(members, moments)
    reach = (3 * variance) ** 0.5
    return (mean - reach).clip(0, 1), (mean + reach).clip(0, 1)


def _spread(members: Any, moments: Any) -> tuple[Any, Any]:
    """Return the mean and the variance of x and y over the area of each cluster."""
    sums = members @ moments
    means = sums / sums[..., :1]
    return means[..., 1:3], means[..., 3:] - means[..., 1:3] ** 2
