"""Exporting a PyTorch network to ONNX."""

import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx
import torch

from fuzzydist.descriptors.forms.session import FEATURES, POOLED, Session, cpu_session
from fuzzydist.descriptors.gpu.torch_network import Backbone, Colours, CpuNetwork
from fuzzydist.descriptors.neural import regions_of
from fuzzydist.descriptors.probes import agreement, probes

log = logging.getLogger(__name__)

MAX_PARAMETERS = 480_000_000  # in float32, a graph with more would not fit one protobuf message
_MIN_COSINE = 0.9999


class _WithoutNone(torch.nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(output for output in self.backbone(x) if output is not None)


def exported(
    backbone: Backbone, colours: Colours, taking_pixels: Callable[[onnx.ModelProto, dict[str, str]], onnx.ModelProto]
) -> onnx.ModelProto | None:
    """Return the network's graph, or None if there is none that gives the same descriptors."""
    if sum(parameter.numel() for parameter in backbone.parameters()) > MAX_PARAMETERS:
        return None
    example, pictures = torch.zeros(1, 3, colours.size, colours.size), probes(colours.size, 2, seed=1)
    names = zip((POOLED, FEATURES), backbone(example), strict=True)
    outputs = {name: f"{name}.exported" for name, value in names if value is not None}
    try:
        # The tracing exporter is deprecated, but takes a fraction of the other's time and needs no further package.
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory(prefix="fuzzydist-") as folder:
            path = Path(folder, "network.onnx")
            module = _WithoutNone(backbone).eval()
            torch.onnx.export(
                module, (example,), str(path), output_names=[*outputs.values()], opset_version=20, dynamo=False
            )
            model = taking_pixels(onnx.load(path), outputs)
        found = Session(cpu_session(model.SerializeToString())).pooled(pictures)
    except Exception:  # the exporter's and the runtime's errors have no common class
        log.debug("The export failed.", exc_info=True)
        return None
    vectors, patches = CpuNetwork(backbone, colours)(pictures)
    return model if min(agreement(found, (vectors, regions_of(patches, len(pictures))))) >= _MIN_COSINE else None
