"""An ONNX file on a GPU. That takes the package onnxruntime-gpu; without it, the same code runs on a CPU."""

import copy
import warnings
from collections.abc import Iterator

import numpy as np
import onnxruntime
from onnx import ModelProto

from fuzzydist.descriptors.neural import Boxes, Floats, Pixels, Regions, grid_boxes, quantised
from fuzzydist.descriptors.quantisation.session import Session, session_options

_CUDA = "CUDAExecutionProvider"
_OUT_OF_MEMORY = ("failed to allocate memory", "out of memory", "alloc_failed")  # the runtime has no class for it


class OnnxNetwork:
    """The runtime gives each of the calls that run at once a stream of its own."""

    def __init__(self, model: ModelProto, precision: str) -> None:
        providers: list[object] = ["CPUExecutionProvider"]
        if _CUDA in onnxruntime.get_available_providers():
            onnxruntime.preload_dlls()  # finds the CUDA libraries that pip has installed
            # By default, every new batch size would start a search for the fastest convolutions.
            providers.insert(0, (_CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
        session = onnxruntime.InferenceSession(model.SerializeToString(), session_options(), providers)
        self.device, self.precision = "cuda" if _CUDA in session.get_providers() else "cpu", precision
        self._session = Session(session)

    def __call__(self, batches: list[Pixels]) -> tuple[Floats, Regions, Boxes]:
        try:
            vectors, regions = self._session.pooled(np.concatenate(batches))
        except Exception as error:
            if any(words in str(error).lower() for words in _OUT_OF_MEMORY):
                raise MemoryError(str(error)) from None
            raise
        bad = ~np.isfinite(regions).all(axis=(1, 2))
        vectors[bad], regions[bad] = np.nan, 0
        return vectors, quantised(regions), grid_boxes(regions)

    def comparable(self, pixels: Pixels) -> tuple[Floats, Regions]:
        return self([pixels])[:2]


def onnx_networks(model: ModelProto) -> Iterator[OnnxNetwork]:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    yield OnnxNetwork(model, "float32")
    try:
        with warnings.catch_warnings(action="ignore"):  # it warns of every tiny weight
            half = OnnxNetwork(convert_float_to_float16(copy.deepcopy(model), keep_io_types=True), "float16")
    except Exception:  # not every graph has a valid half-precision form
        return
    yield half
