"""DINOv2-small as an ONNX graph for one image of a fixed size, built from the published weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from fuzzydist.descriptors.dinov2_weights import PATCH, WIDTH, weights_path

HEADS = 6
LAYERS = 12
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
# Weights use seven bits. Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which full-range weights saturate.
WEIGHT_LIMIT = 63

Array = NDArray[Any]


class GraphBuilder:
    """Collects nodes and constants. Its linear and attention layers use 8-bit integers."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def name(self, value: str | Array) -> str:
        if isinstance(value, str):
            return value
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def apply(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        output = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, [self.name(x) for x in inputs], [output], **attributes))
        return output

    def norm(self, x: str, weights: dict[str, Array], name: str) -> str:
        return self.apply("LayerNormalization", x, weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon=1e-6)

    def linear(self, x: str, weight: Array, bias: Array) -> str:
        """`weight` is (outputs, inputs), as PyTorch stores it."""
        return self.apply("DynamicQuantizeMatMul", x, *_quantise(weight), "", bias, domain="com.microsoft")

    def attention(self, x: str, weight: Array, bias: Array) -> str:
        """`weight` and `bias` give the queries, keys and values, one after the other."""
        levels, scale, zero = outputs = [f"{x}.{part}" for part in ("levels", "scale", "zero")]
        self.nodes.append(helper.make_node("DynamicQuantizeLinear", [x], outputs))
        integers, scales = _quantise(weight)
        return self.apply(
            "QAttention", levels, integers, bias, scale, scales, "", zero, num_heads=HEADS, domain="com.microsoft"
        )


def build_graph(size: int, builder: type[GraphBuilder] = GraphBuilder) -> bytes:
    """Return a graph from `pixels` (size, size, 3; uint8) to `tokens` (1, 1 + patches, WIDTH).

    The 8-bit operator takes one activation scale per call, so a batch would make an image's tokens depend on the
    other images. The graph therefore takes a single image.
    """
    weights = load_file(weights_path())
    graph = builder()
    tokens = _embed(graph, weights, size // PATCH)
    for layer in range(LAYERS):
        prefix = f"encoder.layer.{layer}."
        layer_weights = {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}
        tokens = _block(graph, layer_weights, tokens)
    graph.nodes.append(helper.make_node("Identity", [graph.norm(tokens, weights, "layernorm")], ["tokens"]))
    body = helper.make_graph(
        graph.nodes,
        "dinov2",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, [size, size, 3])],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [1, 1 + (size // PATCH) ** 2, WIDTH])],
        graph.constants,
    )
    operators = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(body, opset_imports=operators, ir_version=9).SerializeToString())


def _quantise(weight: Array) -> tuple[Array, Array]:
    """Return the integers (inputs, outputs) and the scales (outputs,) of an (outputs, inputs) weight."""
    scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(WEIGHT_LIMIT)
    return np.rint(weight / scale[:, None]).astype(np.int8).T, scale


def _embed(graph: GraphBuilder, weights: dict[str, Array], grid: int) -> str:
    x = graph.apply("Reshape", "pixels", np.array([grid, PATCH, grid, PATCH * 3], np.int64))
    x = graph.apply("Transpose", x, perm=[0, 2, 1, 3])
    x = graph.apply("Reshape", x, np.array([1, grid * grid, PATCH * PATCH * 3], np.int64))
    # The colour normalisation is folded into the projection.
    kernel = weights["embeddings.patch_embeddings.projection.weight"].transpose(0, 2, 3, 1) / DEVIATION
    bias = weights["embeddings.patch_embeddings.projection.bias"] - (kernel * MEAN).sum(axis=(1, 2, 3))
    kernel = (kernel / np.float32(255)).reshape(WIDTH, -1)
    positions = weights["embeddings.position_embeddings"][0]
    x = graph.apply("MatMul", graph.apply("Cast", x, to=TensorProto.FLOAT), kernel.T)
    x = graph.apply("Add", x, _resized_positions(positions[1:], grid) + bias)
    return graph.apply("Concat", weights["embeddings.cls_token"] + positions[0], x, axis=1)


def _block(graph: GraphBuilder, weights: dict[str, Array], tokens: str) -> str:
    def residual(x: str, branch: str, name: str, layer_scale: str) -> str:
        scale = weights[f"{layer_scale}.lambda1"]
        weight, bias = weights[f"{name}.weight"] * scale[:, None], weights[f"{name}.bias"] * scale
        return graph.apply("Add", x, graph.linear(branch, weight, bias))

    parts = [f"attention.attention.{part}" for part in ("query", "key", "value")]
    attended = graph.attention(
        graph.norm(tokens, weights, "norm1"),
        np.concatenate([weights[f"{part}.weight"] for part in parts]),
        np.concatenate([weights[f"{part}.bias"] for part in parts]),
    )
    tokens = residual(tokens, attended, "attention.output.dense", "layer_scale1")
    x = graph.linear(graph.norm(tokens, weights, "norm2"), weights["mlp.fc1.weight"], weights["mlp.fc1.bias"])
    return residual(tokens, graph.apply("Gelu", x), "mlp.fc2", "layer_scale2")


def _resized_positions(positions: Array, grid: int) -> Array:
    """Resize the square of position embeddings as transformers does: bicubic, a = -0.75, edges repeated."""
    side = round(len(positions) ** 0.5)
    centres = (np.arange(grid) + 0.5) * side / grid - 0.5
    taps = np.floor(centres)[:, None].astype(int) + np.arange(-1, 3)
    t = np.abs(centres[:, None] - taps)
    cubic = np.where(t <= 1, (1.25 * t - 2.25) * t * t + 1, -0.75 * (((t - 5) * t + 8) * t - 4))
    mix = np.zeros((grid, side))
    np.add.at(mix, (np.arange(grid)[:, None], taps.clip(0, side - 1)), cubic)
    resized = np.einsum("ay,bx,yxc->abc", mix, mix, positions.reshape(side, side, -1), optimize=True)
    return np.asarray(resized.reshape(grid * grid, -1), np.float32)
