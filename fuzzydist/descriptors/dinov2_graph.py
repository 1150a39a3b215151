"""DINOv2-small as an ONNX graph for one image of a fixed size, built from the published weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from fuzzydist.descriptors.dinov2_weights import MEAN, PATCH, STD, WIDTH, weights_path
from fuzzydist.descriptors.forms.rounding import weight_scales

HEADS = 6
LAYERS = 12

Array = NDArray[Any]
Block = dict[str, tuple[Array, Array]]  # the weight and the bias of each layer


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

    def norm(self, x: str, weight: Array, bias: Array) -> str:
        return self.apply("LayerNormalization", x, weight, bias, epsilon=1e-6)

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
    for block in block_weights(weights):
        tokens = _block(graph, block, tokens)
    tokens = graph.norm(tokens, weights["layernorm.weight"], weights["layernorm.bias"])
    graph.nodes.append(helper.make_node("Identity", [tokens], ["tokens"]))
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
    scale = weight_scales(weight)
    return np.rint(weight / scale[:, None]).astype(np.int8).T, scale


def embedding_weights(weights: dict[str, Array], grid: int) -> tuple[Array, Array, Array, Array]:
    """Return the patches' kernel (WIDTH, PATCH, PATCH, 3) and bias, the first token, and the patches' positions."""
    projection, positions = "embeddings.patch_embeddings.projection", weights["embeddings.position_embeddings"][0]
    kernel, bias = weights[f"{projection}.weight"].transpose(0, 2, 3, 1), weights[f"{projection}.bias"]
    return kernel, bias, weights["embeddings.cls_token"] + positions[0], _resized_positions(positions[1:], grid)


def block_weights(weights: dict[str, Array]) -> Iterator[Block]:
    """Yield each block's layers. Queries, keys and values are one layer, and the layer scales are folded in."""

    def pair(layer: int, *names: str, scaled_by: str = "") -> tuple[Array, Array]:
        weight, bias = (
            np.concatenate([weights[f"encoder.layer.{layer}.{name}.{part}"] for name in names])
            for part in ("weight", "bias")
        )
        if not scaled_by:
            return weight, bias
        scale = weights[f"encoder.layer.{layer}.{scaled_by}.lambda1"]
        return weight * scale[:, None], bias * scale

    for layer in range(LAYERS):
        yield {
            "norm1": pair(layer, "norm1"),
            "attention": pair(layer, *(f"attention.attention.{part}" for part in ("query", "key", "value"))),
            "projection": pair(layer, "attention.output.dense", scaled_by="layer_scale1"),
            "norm2": pair(layer, "norm2"),
            "fc1": pair(layer, "mlp.fc1"),
            "fc2": pair(layer, "mlp.fc2", scaled_by="layer_scale2"),
        }


def _embed(graph: GraphBuilder, weights: dict[str, Array], grid: int) -> str:
    kernel, bias, first_token, positions = embedding_weights(weights, grid)
    x = graph.apply("Reshape", "pixels", np.array([grid, PATCH, grid, PATCH * 3], np.int64))
    x = graph.apply("Transpose", x, perm=[0, 2, 1, 3])
    x = graph.apply("Reshape", x, np.array([1, grid * grid, PATCH * PATCH * 3], np.int64))
    # The colour normalisation is folded into the projection.
    kernel = kernel / np.array(STD, np.float32)
    bias = bias - (kernel * np.array(MEAN, np.float32)).sum(axis=(1, 2, 3))
    kernel = (kernel / np.float32(255)).reshape(WIDTH, -1)
    x = graph.apply("MatMul", graph.apply("Cast", x, to=TensorProto.FLOAT), kernel.T)
    return graph.apply("Concat", first_token, graph.apply("Add", x, positions + bias), axis=1)


def _block(graph: GraphBuilder, block: Block, tokens: str) -> str:
    attended = graph.attention(graph.norm(tokens, *block["norm1"]), *block["attention"])
    tokens = graph.apply("Add", tokens, graph.linear(attended, *block["projection"]))
    x = graph.apply("Gelu", graph.linear(graph.norm(tokens, *block["norm2"]), *block["fc1"]))
    return graph.apply("Add", tokens, graph.linear(x, *block["fc2"]))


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
