"""An image's descriptors as an index stores them, and the way back to numbers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.decode import Picture, Pixels, squeezed
from fuzzydist.descriptors.recipe import Recipe


@dataclass(frozen=True)
class Descriptors:
    """What a recipe makes of one image."""

    vector: NDArray[np.float32]  # (length,)
    local: NDArray[np.int8] | NDArray[np.uint8]  # (count, bytes per descriptor); count may be 0
    positions: NDArray[np.float16]  # (count, 4): left, top, right, bottom, as shares of the upright image

    def columns(self) -> dict[str, object]:
        positions = self.positions.astype("<f2").tobytes()
        return {"vector": self.vector, "local": self.local.tobytes(), "positions": positions}


class Extractor(ABC):
    size: int

    @abstractmethod
    def describe(self, squares: list[Pixels]) -> list[Descriptors]:
        """Describe pictures that are squeezed to `size`, each on its own."""

    def __call__(self, picture: Picture) -> Descriptors:
        return self.describe([squeezed(picture, self.size)])[0]


def make_extractor(recipe: Recipe, network: bytes | None) -> Extractor:
    """Return the recipe's extractor, which uses one thread."""
    if network is not None:
        from fuzzydist.descriptors.dinov2 import Dinov2

        return Dinov2(recipe, network)
    from fuzzydist.descriptors.keypoint_extractors import Keypoints

    return Keypoints(recipe)
