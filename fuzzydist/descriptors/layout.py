"""How each recipe lays out the bytes of the `local` and `positions` columns."""

import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.recipe import Recipe

LOCAL_BYTES = {"dinov2": 384, "sift": 128, "orb": 32, "vectors": 1}


def local_values(recipe: Recipe, data: bytes | memoryview) -> NDArray[np.float32]:
    """Return the (count, dimensions) values that the rules see, from any number of stored descriptors."""
    stored = np.frombuffer(data, np.uint8).reshape(-1, LOCAL_BYTES[recipe.descriptor])
    if recipe.descriptor == "orb":
        return unit(np.unpackbits(stored, axis=1).astype(np.float32) * 2 - 1)
    if recipe.descriptor == "sift":
        return unit(np.sqrt(stored, dtype=np.float32))  # RootSIFT
    return unit(stored.view(np.int8).astype(np.float32))


def position_values(data: bytes | memoryview) -> NDArray[np.float32]:
    """Return (count, 4): left, top, right and bottom of each descriptor, as shares of the image."""
    return np.frombuffer(data, "<f2").reshape(-1, 4).astype(np.float32)


def unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale rows to length 1, in place. A row of zeros stays one."""
    rows *= 1 / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-12)[:, None]
    return rows
