"""Exporting a PyTorch network to ONNX."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import onnx
import torch

from fuzzydist.descriptors.gpu.torch_network import Backbone, CpuNetwork
from fuzzydist.descriptors.networks.recipe import NetworkRecipe
from fuzzydist.descriptors.neural import regions_of
from fuzzydist.descriptors.probes import agreement, probes
from fuzzydist.descriptors.quantisation.session import FEATURES, POOLED, Session, cpu_session
from fuzzydist.temporary import temporary_folder

log = logging.getLogger(__name__)

MAX_PARAMETERS = 480_000_000  # in float32, a graph with more would not fit one protobuf message
_MIN_COSINE = 0.9999
_OPSET = 20
_SMOOTH_RESIZE = "aten::_upsample_bicubic2d_aa"


class _WithoutNone(torch.nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(output for output in self.backbone(x) if output is not None)


def exported(backbone: Backbone, recipe: NetworkRecipe) -> onnx.ModelProto | None:
    """Return the network's graph, or None if there is none that gives the same descriptors."""
    if sum(parameter.numel() for parameter in backbone.parameters()) > MAX_PARAMETERS:
        return None
    example, pictures = torch.zeros(1, 3, recipe.size, recipe.size), probes(recipe.size, 2, seed=1)
    names = zip((POOLED, FEATURES), backbone(example), strict=True)
    outputs = {name: f"{name}.exported" for name, value in names if value is not None}
    try:
        # The tracing exporter is deprecated, but takes a fraction of the other's time and needs no further package.
        with _quiet_exporter(), temporary_folder() as folder:
            path = folder / "network.onnx"
            module = _WithoutNone(backbone).eval()
            torch.onnx.export(
                module, (example,), str(path), output_names=[*outputs.values()], opset_version=_OPSET, dynamo=False
            )
            model = recipe.taking_pixels(onnx.load(path), outputs)
        found = Session(cpu_session(model.SerializeToString())).pooled(pictures)
    except (OSError, MemoryError):  # these say nothing about the network
        raise
    except Exception:  # the exporter's and the runtime's errors have no common class
        log.debug("The export failed.", exc_info=True)
        return None
    vectors, patches = CpuNetwork(backbone, recipe)(pictures)
    return model if min(agreement(found, (vectors, regions_of(patches, len(pictures))))) >= _MIN_COSINE else None


def _smooth_resize(graph: Any, x: Any, size: Any, *_: Any) -> Any:
    """Many transformers resize their position embeddings so, and the exporter has no rule for it."""
    absent = graph.op("Constant", value_t=torch.tensor([]))
    cubic = {"mode_s": "cubic", "cubic_coeff_a_f": -0.5, "exclude_outside_i": 1, "antialias_i": 1}
    return graph.op("Resize", x, absent, absent, size, axes_i=[2, 3], **cubic)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """When it fails, the exporter's C++ part prints the whole graph to stdout, which is for a command's result."""
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        exporter: Any = torch.onnx  # its type hints leave out the tracing exporter's functions
        exporter.register_custom_op_symbolic(_SMOOTH_RESIZE, _smooth_resize, _OPSET)
        stack.callback(exporter.unregister_custom_op_symbolic, _SMOOTH_RESIZE, _OPSET)
        sys.stdout.flush()
        stack.callback(os.close, stdout := os.dup(1))
        stack.callback(os.dup2, stdout, 1)
        os.dup2(stack.enter_context(open(os.devnull, "w")).fileno(), 1)
        yield
