"""What the recipes of all networks share: a vector, and a grid of patches that is pooled to 4×4 regions."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.recipe import Descriptors, Recipe, normalise_rows
from fuzzydist.descriptors.weights import WeightFiles
from fuzzydist.errors import ErrorKind, ImageError

REGIONS = 4  # along each side
POSITIONS = (np.array([(x, y, x + 1, y + 1) for y in range(REGIONS) for x in range(REGIONS)]) / REGIONS).astype("f2")
_MOST_EXTRA_TOKENS = 16  # class tokens and registers, which come before the patches

Pixels = NDArray[np.uint8]  # (size, size, 3), or (images, size, size, 3)
Floats = NDArray[np.float32]
Regions = NDArray[np.int8]  # (images, regions, width)


class BatchNetwork(Protocol):
    """A network on a GPU, in one precision. Two threads may call it at once."""

    device: str  # "cpu" where the GPU is only a logical one
    precision: str

    def __call__(self, batches: list[Pixels]) -> tuple[Floats, Regions]:
        """Join the batches, and return (images, length) vectors and their `quantised` regions.

        If any of an image's values is not finite, nor is its vector. Raise `MemoryError` if the device has too little.
        """


class NeuralRecipe(Recipe):
    gpu_packages: ClassVar[tuple[str, ...]] = ("torch",)  # what a GPU's node needs
    # Colours, from 0 to 1 and in the network's order, are normalised as (colour - mean) / std.
    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool

    def published_weights(self) -> WeightFiles:
        """Return the float weights, which is what a GPU takes."""
        raise NotImplementedError

    def batch_networks(self, weights: WeightFiles) -> Iterator[BatchNetwork]:
        """Yield the network for a GPU in float32, and then in each half precision that there is."""
        raise NotImplementedError

    def local_values(self, data: bytes | memoryview) -> Floats:
        return normalise_rows(np.frombuffer(data, np.int8).reshape(-1, self.local_bytes).astype(np.float32))


def vectors_and_patches(pooled: Any, features: Any) -> tuple[Any, Any]:
    """Interpret a network's outputs, which are arrays or tensors. Either may be None.

    Return (images, length) vectors, and (images, patches, width) patches of a square grid, row by row. The patches
    are None if the features are no such grid. Without a pooled output, the vector is the class token or the mean.
    """
    patches, first = None, 0
    if features is not None and features.ndim == 4:
        channels_last = features.shape[2] != features.shape[3]
        rows, columns = features.shape[1:3] if channels_last else features.shape[2:]
        if channels_last:
            features = features.reshape(len(features), rows * columns, -1)
        else:
            features = features.reshape(len(features), -1, rows * columns).swapaxes(1, 2)
        patches = features if rows == columns > 1 else None
    elif features is not None:
        side = math.isqrt(features.shape[1])
        first = features.shape[1] - side**2
        patches = features[:, first:] if side > 1 and first <= _MOST_EXTRA_TOKENS else None
    if pooled is None:
        pooled = features[:, 0] if first and patches is not None else features.mean(1)
    return pooled.reshape(len(pooled), -1), patches


@cache
def pooling(patches: int) -> Floats:
    """Return (regions, patches): the share of each region's area that each patch covers."""
    grid = math.isqrt(patches)
    along = np.repeat(np.eye(grid), REGIONS, axis=0).reshape(REGIONS, grid, grid).mean(axis=1)
    return np.kron(along, along).astype(np.float32)


def regions_of(patches: Floats | None, images: int) -> Floats:
    """Return (images, regions, width), from (images, patches, width). Without patches there are 0 regions."""
    return np.zeros((images, 0, 1), np.float32) if patches is None else pooling(patches.shape[1]) @ patches


def quantised(regions: Floats) -> NDArray[np.int8]:
    """Only a region's direction is used, so its scale need not be stored."""
    scaled = regions * (127 / np.maximum(np.abs(regions).max(axis=-1, keepdims=True), 1e-12))
    return np.asarray(np.rint(scaled, out=scaled), np.int8)


def descriptors_of(vector: Floats, patches: Floats | None) -> Descriptors:
    """Return one image's descriptors, from its vector of length 1 and its (patches, width) patches."""
    if not np.isfinite(vector).all() or (patches is not None and not np.isfinite(patches).all()):
        raise not_finite()
    if patches is None:
        return Descriptors(vector, np.zeros((0, 1), np.int8), POSITIONS[:0])
    side = math.isqrt(len(patches))
    return Descriptors(vector, quantised(pooling(len(patches)) @ patches), POSITIONS, patches.reshape(side, side, -1))


def not_finite() -> ImageError:
    return ImageError(ErrorKind.BAD_VECTOR, "the network gives NaN or infinity for it")
