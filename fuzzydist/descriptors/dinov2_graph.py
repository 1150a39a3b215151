"""DINOv2-small as an ONNX graph for one image of a fixed size, built from the published weights."""

import numpy as np
from onnx import TensorProto, helper
from safetensors.numpy import load_file

from fuzzydist.descriptors.dinov2_weights import (
    HEADS,
    MEAN,
    PATCH,
    STD,
    WIDTH,
    Array,
    Block,
    block_weights,
    embedding_weights,
    weights_path,
)
from fuzzydist.descriptors.quantisation.graphs import GraphEditor
from fuzzydist.descriptors.quantisation.rounding import weight_scales


class GraphBuilder(GraphEditor):
    """Adds layers to an empty graph. Its linear and attention layers use 8-bit integers."""

    def __init__(self) -> None:
        empty = helper.make_graph([], "dinov2", [], [])
        super().__init__(helper.make_model(empty, opset_imports=[helper.make_opsetid("", 20)], ir_version=9))

    def norm(self, x: str, weight: Array, bias: Array) -> str:
        return self.add("LayerNormalization", x, weight, bias, epsilon=1e-6)

    def linear(self, x: str, weight: Array, bias: Array) -> str:
        """`weight` is (outputs, inputs), as PyTorch stores it."""
        return self.add("DynamicQuantizeMatMul", x, *_quantise(weight), "", bias, domain="com.microsoft")

    def attention(self, x: str, weight: Array, bias: Array) -> str:
        """`weight` and `bias` give the queries, keys and values, one after the other."""
        levels, scale, zero = outputs = [f"{x}.{part}" for part in ("levels", "scale", "zero")]
        self.nodes.append(helper.make_node("DynamicQuantizeLinear", [x], outputs))
        integers, scales = _quantise(weight)
        return self.add(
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
    for block in block_weights(weights):
        tokens = _block(graph, block, tokens)
    tokens = graph.norm(tokens, weights["layernorm.weight"], weights["layernorm.bias"])
    graph.add("Identity", tokens, output="tokens")
    inputs = [helper.make_tensor_value_info("pixels", TensorProto.UINT8, [size, size, 3])]
    outputs = [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [1, 1 + (size // PATCH) ** 2, WIDTH])]
    return bytes(graph.model(inputs, outputs).SerializeToString())


def _quantise(weight: Array) -> tuple[Array, Array]:
    """Return the integers (inputs, outputs) and the scales (outputs,) of an (outputs, inputs) weight."""
    scale = weight_scales(weight)
    return np.rint(weight / scale[:, None]).astype(np.int8).T, scale


def _embed(graph: GraphBuilder, weights: dict[str, Array], grid: int) -> str:
    kernel, bias, first_token, positions = embedding_weights(weights, grid)
    x = graph.add("Reshape", "pixels", np.array([grid, PATCH, grid, PATCH * 3], np.int64))
    x = graph.add("Transpose", x, perm=[0, 2, 1, 3])
    x = graph.add("Reshape", x, np.array([1, grid * grid, PATCH * PATCH * 3], np.int64))
    # The colour normalisation is folded into the projection.
    kernel = kernel / np.array(STD, np.float32)
    bias = bias - (kernel * np.array(MEAN, np.float32)).sum(axis=(1, 2, 3))
    kernel = (kernel / np.float32(255)).reshape(WIDTH, -1)
    x = graph.add("MatMul", graph.add("Cast", x, to=TensorProto.FLOAT), kernel.T)
    return graph.add("Concat", first_token, graph.add("Add", x, positions + bias), axis=1)


def _block(graph: GraphBuilder, block: Block, tokens: str) -> str:
    attended = graph.attention(graph.norm(tokens, *block["norm1"]), *block["attention"])
    tokens = graph.add("Add", tokens, graph.linear(attended, *block["projection"]))
    x = graph.add("Gelu", graph.linear(graph.norm(tokens, *block["norm2"]), *block["fc1"]))
    return graph.add("Add", tokens, graph.linear(x, *block["fc2"]))
