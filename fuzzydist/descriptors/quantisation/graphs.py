"""Running, observing and rewriting ONNX graphs.

A network's graph takes `pixels` (images, size, size, 3; uint8), and gives `pooled`, `features` or both.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from fuzzydist.descriptors.neural import Pixels
from fuzzydist.descriptors.quantisation.session import FEATURES, PIXELS, POOLED, Session, cpu_session, session_options
from fuzzydist.temporary import temporary_folder

Array = NDArray[Any]
_LOWEST_OPSET = 13  # the first with a scale for each channel


class GraphEditor:
    """Makes a new graph from an old one's nodes and from added ones."""

    def __init__(self, model: ModelProto) -> None:
        self.old, self.nodes = model, list[NodeProto]()
        self.constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self.outputs = {output.name for output in model.graph.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in model.graph.node:
            for name in node.input:
                self.consumers[name].append(node)
        self.opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        self._prefix = f"fuzzydist.{len(model.graph.node)}.{len(self.constants)}."  # another for each edit of a graph

    def value(self, name: str) -> Array:
        return numpy_helper.to_array(self.constants[name])

    def only_consumer(self, name: str, *operators: str) -> NodeProto | None:
        """Return the node that alone reads a tensor, if it is one of these operators."""
        found = self.consumers[name]
        return found[0] if len(found) == 1 and found[0].op_type in operators and name not in self.outputs else None

    def add(self, operator: str, *inputs: str | Array | np.generic, output: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input that is not a name becomes a constant."""
        output = output or f"{self._prefix}n{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def keep(self, node: NodeProto, inputs: Sequence[str] | None = None) -> None:
        self.nodes.append(copy := NodeProto())
        copy.CopyFrom(node)
        if inputs is not None:
            copy.input[:] = inputs

    def model(self, inputs: Any = None, outputs: Any = None) -> ModelProto:
        old = self.old
        unused = self.consumers.keys() - {name for node in self.nodes for name in node.input}
        constants = [tensor for name, tensor in self.constants.items() if name not in unused]
        graph = helper.make_graph(self.nodes, "network", inputs or old.graph.input, outputs or old.graph.output)
        versions = {"com.microsoft": 1} | {each.domain: each.version for each in old.opset_import}
        opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, functions=old.functions, ir_version=max(old.ir_version, 4)
        )
        model.graph.initializer.extend(constants)  # not through `make_graph`, which would copy them twice
        return model

    def _constant(self, value: Array | np.generic) -> str:
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name


def graph_inputs(model: ModelProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights among the inputs."""
    constants = {tensor.name for tensor in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in constants]


def input_shape(model: ModelProto) -> list[int]:
    """Return the shape of the first input, with 0 for a free dimension."""
    return [max(each.dim_value, 0) for each in graph_inputs(model)[0].type.tensor_type.shape.dim]


def taking_pixels(
    model: ModelProto, size: int, mean: Sequence[float], std: Sequence[float], bgr: bool, outputs: dict[str, str]
) -> ModelProto:
    """Return the network's graph: `model`, behind its colours' normalisation. `outputs` maps our names to its own."""
    editor, [image], shape = GraphEditor(model), graph_inputs(model), input_shape(model)
    kind = image.type.tensor_type.elem_type
    x = editor.add("Gather", PIXELS, np.array([2, 1, 0]), axis=3) if bgr else PIXELS
    if kind != TensorProto.UINT8:
        x = editor.add("Sub", editor.add("Cast", x, to=TensorProto.FLOAT), np.float32(255) * np.array(mean, "f4"))
        x = editor.add("Cast", editor.add("Mul", x, 1 / (np.float32(255) * np.array(std, "f4"))), to=kind)
    if shape[1] == 3:
        x = editor.add("Transpose", x, perm=[0, 3, 1, 2])
    editor.add("Identity", x, output=image.name)
    for node in model.graph.node:
        editor.keep(node)
    for ours, own in outputs.items():
        editor.add("Cast", own, to=TensorProto.FLOAT, output=ours)
    pixels = helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, [shape[0] or "images", size, size, 3])
    return editor.model([pixels], [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs])


def simplified(model: ModelProto) -> ModelProto:
    """Return a network's graph for one image, with its constants and batch normalisations folded."""
    import onnxruntime

    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = input_shape(model)[0] or 1
    with temporary_folder() as folder:
        options = session_options()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folder / "simplified.onnx")
        # That fusion would hide the linear layers from the quantisation, behind reshapes.
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
        )
        return onnx.load(options.optimized_model_filepath)


def quantisable(model: ModelProto) -> ModelProto:
    is_old = GraphEditor(model).opset < _LOWEST_OPSET
    return onnx.version_converter.convert_version(model, _LOWEST_OPSET) if is_old else model


def observed(model: ModelProto, names: Iterable[str], pictures: Pixels) -> Iterator[dict[str, Array]]:
    """Yield, for each picture, the values of the tensors with these names."""
    names, count = list(dict.fromkeys(names)), len(model.graph.output)
    model.graph.output.extend(helper.make_empty_tensor_value_info(n) for n in names if n not in (POOLED, FEATURES))
    try:
        session = Session(cpu_session(model.SerializeToString()))
    finally:
        del model.graph.output[count:]
    for picture in pictures:
        yield dict(zip(names, session.tensors(picture[None], names), strict=True))
