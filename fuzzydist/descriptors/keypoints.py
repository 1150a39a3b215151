"""The descriptors that need no network: OpenCV's SIFT and ORB, with GIST as the global vector."""

import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.recipe import Extractor, Recipe, normalise_rows
from fuzzydist.descriptors.weights import Weights


class _KeypointRecipe(Recipe):
    default_size, size_range, regions_shown = 256, (32, 1024), 6


class SiftRecipe(_KeypointRecipe):
    local_bytes = 128

    def extractor(self, weights: Weights) -> Extractor:
        from fuzzydist.descriptors.keypoint_extractors import DenseSift

        return DenseSift(self)

    def local_values(self, data: bytes | memoryview) -> NDArray[np.float32]:
        """Return RootSIFT."""
        return normalise_rows(np.sqrt(np.frombuffer(data, np.uint8).reshape(-1, self.local_bytes), dtype=np.float32))


class OrbRecipe(_KeypointRecipe):
    local_bytes = 32

    def extractor(self, weights: Weights) -> Extractor:
        from fuzzydist.descriptors.keypoint_extractors import Orb

        return Orb(self)

    def local_values(self, data: bytes | memoryview) -> NDArray[np.float32]:
        """Return each bit as ±1/16, so that a dot product gives the Hamming distance."""
        bits = np.unpackbits(np.frombuffer(data, np.uint8).reshape(-1, self.local_bytes), axis=1)
        return normalise_rows(bits.astype(np.float32) * 2 - 1)
