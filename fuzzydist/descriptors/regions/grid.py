"""Regions in fixed places: the cells of a 4×4 grid, each the mean of the patches that it covers."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

_SIDE = 4
POSITIONS = (np.array([(x, y, x + 1, y + 1) for y in range(_SIDE) for x in range(_SIDE)]) / _SIDE).astype("f2")


@cache
def pooling(patches: int) -> NDArray[np.float32]:
    """Return (regions, patches): the share of each region's area that each patch covers."""
    grid = math.isqrt(patches)
    along = np.repeat(np.eye(grid), _SIDE, axis=0).reshape(_SIDE, grid, grid).mean(axis=1)
    return np.kron(along, along).astype(np.float32)


def grid_regions(patches: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float16]]:
    """Return (regions, width) means and their (regions, 4) boxes, from one image's (patches, width)."""
    return pooling(len(patches)) @ patches, POSITIONS
