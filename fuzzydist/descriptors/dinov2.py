"""The default descriptor: DINOv2's class and mean tokens, and its patch tokens pooled to 4×4 regions."""

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from fuzzydist.descriptors.decode import Pixels
from fuzzydist.descriptors.extractor import Descriptors, Extractor
from fuzzydist.descriptors.layout import unit
from fuzzydist.descriptors.recipe import PATCH, Recipe

REGIONS = 4


class Dinov2(Extractor):
    """Runs the graph of `build_graph` on one thread."""

    def __init__(self, recipe: Recipe, network: bytes) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # That fused operator is slower than the two that it replaces.
        self.session = onnxruntime.InferenceSession(
            network, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )
        self.size = recipe.size
        self.pooling = _pooling(recipe.size // PATCH)
        corners = np.array([(x, y, x + 1, y + 1) for y in range(REGIONS) for x in range(REGIONS)])
        self.positions = (corners / REGIONS).astype(np.float16)

    def tokens(self, square: Pixels) -> NDArray[np.float32]:
        """Return (1 + patches, 384): the class token, then the patches row by row."""
        tokens: NDArray[np.float32] = self.session.run(None, {"pixels": square})[0][0]
        return tokens

    def describe(self, squares: list[Pixels]) -> list[Descriptors]:
        return [self._stored(tokens) for tokens in list(map(self.tokens, squares))]

    def _stored(self, tokens: NDArray[np.float32]) -> Descriptors:
        vector = unit(np.stack([tokens[0], tokens[1:].mean(axis=0)])).ravel() * np.float32(0.5**0.5)
        regions = self.pooling @ tokens[1:]
        # Only a region's direction is used, so its scale need not be stored.
        steps = np.rint(regions * (127 / np.abs(regions).max(axis=1, keepdims=True))).astype(np.int8)
        return Descriptors(vector, steps, self.positions)


def _pooling(grid: int) -> NDArray[np.float32]:
    """Return (regions, patches): the share of each region's area that each patch covers."""
    along = np.repeat(np.eye(grid), REGIONS, axis=0).reshape(REGIONS, grid, grid).mean(axis=1)
    return np.kron(along, along).astype(np.float32)
