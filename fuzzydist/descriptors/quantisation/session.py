"""Running a network's ONNX graph. Workers need only this module of the package."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.neural import Floats, Pixels, regions_of, vectors_and_patches

# The names of the graph's input and outputs. No exporter would choose them.
PIXELS, POOLED, FEATURES = "fuzzydist.pixels", "fuzzydist.pooled", "fuzzydist.features"


def session_options() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, and need no log
    return options


def cpu_session(graph: bytes | Path | None) -> Any:
    import onnxruntime

    # SkipLayerNormalization is slower than the two operators that it would replace.
    return onnxruntime.InferenceSession(
        graph, session_options(), ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


class Session:
    def __init__(self, session: Any) -> None:
        self._session, self._outputs = session, [output.name for output in session.get_outputs()]
        images = session.get_inputs()[0].shape[0]
        self._fixed_batch = images if isinstance(images, int) else None

    def __call__(self, pixels: Pixels) -> tuple[Floats, Floats | None]:
        """Return the vectors and the patches of (images, size, size, 3) pixels."""
        step = self._fixed_batch or len(pixels)
        parts = [self.tensors(pixels[start : start + step], self._outputs) for start in range(0, len(pixels), step)]
        joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        outputs = {name: values[: len(pixels)] for name, values in zip(self._outputs, joined, strict=True)}
        return vectors_and_patches(outputs.get(POOLED), outputs.get(FEATURES))

    def pooled(self, pixels: Pixels) -> tuple[Floats, Floats]:
        """Return the vectors and the regions."""
        vectors, patches = self(pixels)
        return vectors, regions_of(patches, len(pixels))

    def tensors(self, pixels: Pixels, names: list[str]) -> list[NDArray[Any]]:
        """A graph for a fixed number of images gets copies of these, to make up that number."""
        if self._fixed_batch and len(pixels) < self._fixed_batch:
            pixels = np.resize(pixels, (self._fixed_batch, *pixels.shape[1:]))
        return list(self._session.run(names, {PIXELS: pixels}))
