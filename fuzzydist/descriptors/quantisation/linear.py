"""8-bit linear layers, which are most of a transformer. Their inputs are scaled anew for every image."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto

from fuzzydist.descriptors.neural import Floats, Pixels
from fuzzydist.descriptors.quantisation.graphs import GraphEditor, observed
from fuzzydist.descriptors.quantisation.rounding import rounded, weight_scales

FLOAT_SHARES = (0, 0.1, 0.25, 0.5)  # of the layers, the noisiest first, that each form leaves in float32
_TOKENS = 128  # sampled from each probe
# In many transformers a few tokens have huge values, and one scale for all tokens rounds the rest to nothing.
# A scale for each token costs time, so a layer gets it only above this noise, and if that lowers the noise enough.
_TOLERATED_NOISE, _WORTHWHILE_GAIN = 0.03, 1.5


@dataclass(frozen=True)
class _Layer:
    integers: NDArray[np.int8]  # (inputs, outputs)
    scales: Floats  # (outputs,)
    bias_correction: Floats  # (outputs,): the mean of what rounding the weights took away
    scales_tokens: bool
    noise: float  # from rounding the inputs, as a share of a typical token's output


def linear_layers(editor: GraphEditor) -> list[NodeProto]:
    weights = {name for name, each in editor.constants.items() if len(each.dims) == 2}
    products = (node for node in editor.old.graph.node if node.op_type == "MatMul" and node.input[1] in weights)
    return [node for node in products if editor.constants[node.input[1]].data_type == TensorProto.FLOAT]


def linear_forms(model: ModelProto, pictures: Pixels) -> Iterator[tuple[str, ModelProto]]:
    """Yield forms with their descriptions, from the fastest to the most exact."""
    editor, random = GraphEditor(model), np.random.default_rng(0)
    nodes = linear_layers(editor)
    samples: dict[str, list[Floats]] = defaultdict(list)
    ranges: dict[str, list[float]] = defaultdict(list)
    for tensors in observed(model, (node.input[0] for node in nodes), pictures):
        for name, values in tensors.items():
            samples[name].append(random.permutation(values.reshape(-1, values.shape[-1]))[:_TOKENS].copy())
            ranges[name].append(np.ptp(values))
    layers = {
        node.output[0]: _layer(
            editor.value(node.input[1]), np.concatenate(samples[node.input[0]]), float(np.mean(ranges[node.input[0]]))
        )
        for node in nodes
    }
    noisiest = sorted(layers, key=lambda name: -layers[name].noise)
    for count in sorted({round(share * len(layers)) for share in FLOAT_SHARES} - {len(layers)}):
        description = f"{len(layers) - count} of {len(layers)} linear layers in 8 bits"
        yield description, _rewritten(model, {name: layers[name] for name in noisiest[count:]})


def _layer(weights: Floats, samples: Floats, value_range: float) -> _Layer:
    """`weights` is (inputs, outputs), and `samples` is (tokens, inputs)."""
    largest = np.maximum(np.abs(samples).max(axis=1), 1e-12)
    relative = samples / largest[:, None]
    # Rounding to steps of 1 adds noise with a variance of 1/12 to each input.
    per_step = np.linalg.norm(weights) / 12**0.5 / np.maximum(np.linalg.norm(samples @ weights, axis=1), 1e-12)
    shared_noise = float(np.mean(per_step * value_range / 255))
    own_noise = float(np.mean(per_step * largest * np.ptp(relative) / 255))
    scales_tokens = shared_noise > max(_TOLERATED_NOISE, _WORTHWHILE_GAIN * own_noise)
    scales = weight_scales(weights.T)
    integers = rounded(weights.T, scales, relative - relative.mean(axis=0)).T
    correction = np.median(samples, axis=0) @ (weights - integers * scales)
    return _Layer(integers, scales, correction, scales_tokens, own_noise if scales_tokens else shared_noise)


def _rewritten(model: ModelProto, layers: dict[str, _Layer]) -> ModelProto:
    editor, absorbed = GraphEditor(model), set()
    for node in model.graph.node:
        if layer := layers.get(node.output[0]):
            output, bias = node.output[0], layer.bias_correction
            addition = editor.only_consumer(output, "Add")
            for name in addition.input if addition else ():
                if addition and name in editor.constants and editor.value(name).shape == bias.shape:
                    output, bias = addition.output[0], bias + editor.value(name)
                    absorbed.add(output)
            _add_layer(editor, node.input[0], layer, bias.astype(np.float32), output)
        elif node.output[0] not in absorbed:
            editor.keep(node)
    return editor.model()


def _add_layer(editor: GraphEditor, x: str, layer: _Layer, bias: Floats, output: str) -> None:
    product, weights = "DynamicQuantizeMatMul", (layer.integers, layer.scales)
    if not layer.scales_tokens:
        editor.add(product, x, *weights, "", bias, output=output, domain="com.microsoft")
        return
    high, low = (
        editor.add(operator, x, np.array([-1])) if editor.opset >= 18 else editor.add(operator, x, axes=[-1])
        for operator in ("ReduceMax", "ReduceMin")
    )
    largest = editor.add("Max", high, editor.add("Neg", low), np.float32(1e-12))
    relative = editor.add("Mul", x, editor.add("Reciprocal", largest))
    y = editor.add("Mul", editor.add(product, relative, *weights, domain="com.microsoft"), largest)
    editor.add("Add", y, bias, output=output)
