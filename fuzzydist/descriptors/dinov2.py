"""The default descriptor: DINOv2's class and mean tokens, and its patch tokens pooled to 4×4 regions."""

import hashlib
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.dinov2_weights import HUB_REPOSITORY, HUB_REVISION, PATCH, WIDTH
from fuzzydist.descriptors.recipe import Descriptors, Extractor, Recipe, normalise_rows
from fuzzydist.errors import UsageError

REGIONS = 4  # along each side


class Dinov2Recipe(Recipe):
    default_size, size_range, local_bytes = 168, (56, 518), WIDTH

    @classmethod
    def new(cls, descriptor: str, size: int | None) -> Self:
        recipe = super().new(descriptor, size)
        if recipe.size % PATCH:
            raise UsageError(
                f"{descriptor} needs a size that is a multiple of {PATCH}, found {size}. "
                f"Use --size {round(recipe.size / PATCH) * PATCH}."
            )
        return replace(recipe, weights=f"{HUB_REPOSITORY}@{HUB_REVISION}")

    def load_weights(self) -> bytes:
        """Return the ONNX graph. Building it takes seconds, so it is kept in the model hub's cache of derived files."""
        from huggingface_hub.constants import HF_ASSETS_CACHE

        # The file's name has two digests. The first is of the recipe and the code. The second detects damaged content.
        code = Path(__file__).with_name("dinov2_graph.py").read_bytes()
        folder, key = Path(HF_ASSETS_CACHE, "fuzzydist"), _digest(self.to_json().encode() + code)
        with suppress(OSError):
            for path in folder.glob(f"{key}-*.onnx"):
                if path.stem == f"{key}-{_digest(graph := path.read_bytes())}":
                    return graph

        from fuzzydist.descriptors.dinov2_graph import build_graph

        graph = build_graph(self.size)
        with suppress(OSError):  # if the cache cannot be written, each run builds the graph again
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as temporary:
                Path(temporary, "graph").write_bytes(graph)
                Path(temporary, "graph").replace(folder / f"{key}-{_digest(graph)}.onnx")
        return graph

    def extractor(self, weights: bytes | None) -> "Dinov2Extractor":
        return Dinov2Extractor(self, weights)

    def local_values(self, data: bytes | memoryview) -> NDArray[np.float32]:
        return normalise_rows(np.frombuffer(data, np.int8).reshape(-1, WIDTH).astype(np.float32))


class Dinov2Extractor(Extractor):
    def __init__(self, recipe: Recipe, graph: bytes | None) -> None:
        import onnxruntime

        super().__init__(recipe)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # SkipLayerNormalization is slower than the two operators that it would replace.
        self.session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )
        self.grid = recipe.size // PATCH
        self.pooling = _pooling(self.grid)
        corners = np.array([(x, y, x + 1, y + 1) for y in range(REGIONS) for x in range(REGIONS)])
        self.positions = (corners / REGIONS).astype(np.float16)

    def tokens(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Run the network. Return (1 + patches, WIDTH): the class token, then the patches row by row."""
        tokens: NDArray[np.float32] = self.session.run(None, {"pixels": pixels})[0][0]
        return tokens

    def describe(self, batch: list[NDArray[np.uint8]]) -> list[Descriptors]:
        # The network runs on the whole batch before any pooling, which keeps its weights in the processor's cache.
        return [self._pooled(tokens) for tokens in list(map(self.tokens, batch))]

    def _pooled(self, tokens: NDArray[np.float32]) -> Descriptors:
        vector = normalise_rows(np.stack([tokens[0], tokens[1:].mean(axis=0)])).ravel() * np.float32(0.5**0.5)
        regions = self.pooling @ tokens[1:]
        # Only a region's direction is used, so its scale need not be stored.
        quantised = np.rint(regions * (127 / np.abs(regions).max(axis=1, keepdims=True))).astype(np.int8)
        return Descriptors(vector, quantised, self.positions, tokens[1:].reshape(self.grid, self.grid, WIDTH))


def _pooling(grid: int) -> NDArray[np.float32]:
    """Return (regions, patches): the share of each region's area that each patch covers."""
    along = np.repeat(np.eye(grid), REGIONS, axis=0).reshape(REGIONS, grid, grid).mean(axis=1)
    return np.kron(along, along).astype(np.float32)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
