"""Small networks for the tests. Run as a program, it downloads the published ones that the tests use."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fuzzydist.options import DEFAULT_TEACHER

TIMM_NETWORK, HF_NETWORK = "timm/resnet18.a1_in1k", "facebook/dinov2-small"
TEACHER = DEFAULT_TEACHER.removeprefix("hf:")
PLAIN_COLOURS = {"mean": [0.5] * 3, "std": [0.25] * 3}
PLAIN_FLAGS = ["--mean", "0.5", "--std", "0.25"]


def convolutional_model(
    seed=0, *, outputs=("vector", "map"), shape=("images", 3, 32, 32), kind=TensorProto.FLOAT, width=16, depth=1
):
    """Return a network of random convolutions. Its `map` has a quarter of the picture's side, and `vector` its mean."""
    random, nodes, constants = np.random.default_rng(seed), [], []

    def add(operator, *inputs, output=None, **attributes):
        names = [each if isinstance(each, str) else f"c{len(nodes)}.{n}" for n, each in enumerate(inputs)]
        constants.extend(
            numpy_helper.from_array(each.astype(np.float32), name)
            for name, each in zip(names, inputs, strict=True)
            if not isinstance(each, str)
        )
        nodes.append(helper.make_node(operator, names, [output or f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    x = add("Cast", "image", to=TensorProto.FLOAT)
    x = x if shape[1] == 3 else add("Transpose", x, perm=[0, 3, 1, 2])
    x = add("Conv", x, random.normal(0, 0.2, (width, 3, 4, 4)), random.normal(0, 0.1, width), strides=[4, 4])
    for _ in range(depth):
        kernel = random.normal(0, (2 / 9 / width) ** 0.5, (width, width, 3, 3))
        x = add("Conv", add("Relu", x), kernel, random.normal(0, 0.1, width), pads=[1] * 4)
    add("Flatten", add("GlobalAveragePool", add("Relu", x, output="map")), output="vector")
    add("Softmax", "vector", output="probabilities")
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("image", kind, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def onnx_file(path, seed=0, **design):
    """Save a `convolutional_model`, and return the descriptor that names it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(convolutional_model(seed, **design), path)
    return f"onnx:{path}"


def cosines(one, other):
    return np.vecdot(one, other) / np.linalg.norm(one, axis=-1) / np.linalg.norm(other, axis=-1)


if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    for name in (TIMM_NETWORK, HF_NETWORK, TEACHER):
        snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
