"""The default descriptor: DINOv2's class and mean tokens, and its patch tokens pooled to 4×4 regions."""

import math

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

from fuzzydist.vision.decode import Picture
from fuzzydist.vision.descriptors import Descriptors
from fuzzydist.vision.layout import REGIONS, pooling, unit
from fuzzydist.vision.recipe import Recipe


class Dinov2:
    """Runs the graph of `build_graph` on one thread."""

    def __init__(self, recipe: Recipe, network: bytes) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self.size = recipe.size
        self.pooling = pooling(math.isqrt(self.session.get_outputs()[0].shape[1] - 1))
        corners = np.array([(x, y, x + 1, y + 1) for y in range(REGIONS) for x in range(REGIONS)])
        self.positions = (corners / REGIONS).astype(np.float16)

    def tokens(self, picture: Picture) -> NDArray[np.float32]:
        """Return (1 + cells, 384): the class token, then the regions or patches row by row."""
        # The whole image is squeezed into the square: a crop would lose objects at the edges.
        pixels = picture.pixels.resize((self.size, self.size), Image.Resampling.BICUBIC, reducing_gap=3.0)
        tokens: NDArray[np.float32] = self.session.run(None, {"pixels": np.asarray(pixels)})[0][0]
        return tokens

    def __call__(self, picture: Picture) -> Descriptors:
        tokens = self.tokens(picture)
        vector = unit(np.stack([tokens[0], tokens[1:].mean(axis=0)])).ravel() * np.float32(0.5**0.5)
        regions = self.pooling @ tokens[1:]
        # Only a region's direction is used, so its scale need not be stored.
        steps = np.rint(regions * (127 / np.abs(regions).max(axis=1, keepdims=True))).astype(np.int8)
        return Descriptors(vector, steps, self.positions)
