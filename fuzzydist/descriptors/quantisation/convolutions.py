"""8-bit convolutions. ONNX Runtime's fast ones need fixed scales for their inputs and outputs, which the probes give.

The graph gets a QuantizeLinear and a DequantizeLinear around each such tensor, and the runtime fuses them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import ModelProto, NodeProto, TensorProto

from fuzzydist.descriptors.neural import Floats, Pixels
from fuzzydist.descriptors.quantisation.graphs import GraphEditor, observed
from fuzzydist.descriptors.quantisation.rounding import rounded, weight_scales

_WINDOWS = 196  # sampled from each probe
# Large maps hold edges and textures, which the probes have too, so each channel's range is known and can be evened out.
# Small maps hold objects, and a channel that is silent on the probes may be loud on a photo.
_LARGE_MAP = 400  # positions
_EQUALISATION = 0.75  # the exponent; 1 would give all loud channels the same range
_SCALING_PASSES_THROUGH = ("Relu", "MaxPool", "Add")


@dataclass
class _Observed:
    """What the probes have shown of one tensor. Each list has a (channels,) array for each probe."""

    positions: int = 0
    lows: list[Floats] = field(default_factory=list)
    highs: list[Floats] = field(default_factory=list)
    means: list[Floats] = field(default_factory=list)


def convolutions(editor: GraphEditor) -> list[NodeProto]:
    return [
        node
        for node in editor.old.graph.node
        if node.op_type == "Conv"
        and all(name in editor.constants for name in node.input[1:])
        and len(editor.constants[node.input[1]].dims) == 4
        and editor.constants[node.input[1]].data_type == TensorProto.FLOAT
    ]


def convolution_forms(model: ModelProto, pictures: Pixels) -> Iterator[tuple[str, ModelProto]]:
    """Yield forms with their descriptions, from the fastest to the most exact. The first layers suffer most."""
    nodes = convolutions(GraphEditor(model))
    for skipped in sorted({0, len(nodes) // 4}):
        description = f"{len(nodes) - skipped} of {len(nodes)} convolutions in 8 bits"
        yield description, _Quantiser(model, nodes[skipped:], pictures).rewritten()


class _Quantiser:
    def __init__(self, model: ModelProto, nodes: list[NodeProto], pictures: Pixels) -> None:
        self.editor, self.nodes = GraphEditor(model), {node.output[0]: node for node in nodes}
        self.tensors: dict[str, _Observed] = defaultdict(_Observed)
        self.windows: dict[str, list[Floats]] = defaultdict(list)  # by convolution: (windows, channels, rows, columns)
        self._observe(pictures)
        self.divisors = self._equalising_divisors()
        self.steps: dict[str, np.float32] = {}
        self.dequantised: dict[str, str] = {}

    def rewritten(self) -> ModelProto:
        for node in self.editor.old.graph.node:
            inputs = [self.dequantised.get(name, name) for name in node.input]
            self.editor.keep(node, [inputs[0], *self._add_weights(node)] if node.output[0] in self.nodes else inputs)
            for name in self.tensors.keys() & node.output:
                self._add_rounding(name)
        return self.editor.model()

    def _observe(self, pictures: Pixels) -> None:
        editor, random, names = self.editor, np.random.default_rng(0), []
        for output, node in self.nodes.items():
            activation = editor.only_consumer(output, "Relu", "Clip")  # rounding from 0 upward includes it
            names += [node.input[0], activation.output[0] if activation else output]
        for tensors in observed(editor.old, names, pictures):
            for name, values in tensors.items():
                seen, channels = self.tensors[name], values[0].reshape(values.shape[1], -1)
                seen.positions = channels.shape[1]
                seen.lows.append(channels.min(axis=1))
                seen.highs.append(channels.max(axis=1))
                seen.means.append(channels.mean(axis=1))
            for output, node in self.nodes.items():
                rows, columns = editor.constants[node.input[1]].dims[2:]
                padded = np.pad(tensors[node.input[0]][0], ((0, 0), (rows // 2,) * 2, (columns // 2,) * 2), "edge")
                windows = sliding_window_view(padded, (rows, columns), axis=(1, 2)).transpose(1, 2, 0, 3, 4)
                chosen = random.permutation(windows.shape[0] * windows.shape[1])[:_WINDOWS]
                self.windows[output].append(windows[np.divmod(chosen, windows.shape[1])])

    def _equalising_divisors(self) -> dict[str, Floats]:
        """Return (channels,) divisors for the tensors whose loud channels can be turned down, by name.

        The convolutions that write such a tensor divide, and those that read it multiply, so the result is the same.
        """
        divisors: dict[str, Floats] = {}
        for group in self._linked_tensors():
            seen = [self.tensors[name] for name in sorted(group & self.tensors.keys())]
            if len({len(each.lows[0]) for each in seen}) == 1 and min(each.positions for each in seen) >= _LARGE_MAP:
                peaks = [np.abs([*each.lows, *each.highs]).max(axis=0) for each in seen]
                loudness = np.max([peak / max(peak.max(), 1e-12) for peak in peaks], axis=0)
                divisors |= dict.fromkeys(group, np.maximum(loudness, max(np.median(loudness), 0.01)) ** _EQUALISATION)
        return divisors

    def _linked_tensors(self) -> list[set[str]]:
        """Return the sets of tensors that must be scaled alike, if only our convolutions write and read them."""
        groups: dict[str, set[str]] = {name: {name} for name in self.nodes}
        fixed = {*self.editor.outputs, *self.editor.constants}
        for node in self.editor.old.graph.node:
            if node.op_type in _SCALING_PASSES_THROUGH:
                joined = set[str]().union(*(groups.get(name, {name}) for name in (*node.input, *node.output)))
                groups |= dict.fromkeys(joined, joined)
            elif node.output[0] not in self.nodes:
                fixed.update(node.input, node.output)
        return [group for name, group in groups.items() if name == min(group) and not group & fixed]

    def _add_rounding(self, name: str) -> None:
        seen, divisors = self.tensors[name], self.divisors.get(name, np.float32(1))
        low, high = np.divide(seen.lows, divisors).min(initial=0), np.divide(seen.highs, divisors).max(initial=1e-6)
        step = self.steps[name] = np.float32((high - low) / 255)
        zero = np.uint8(round(-low / step))
        levels = self.editor.add("QuantizeLinear", name, step, zero)
        self.dequantised[name] = self.editor.add("DequantizeLinear", levels, step, zero)

    def _add_weights(self, node: NodeProto) -> tuple[str, str]:
        """Return the names of a convolution's rounded weights and bias."""
        editor, source, target = self.editor, node.input[0], node.output[0]
        kernel, means = editor.value(node.input[1]), np.mean(self.tensors[source].means, axis=0)
        outputs, groups = len(kernel), len(means) // kernel.shape[1]

        def for_each_weight(channels: Floats) -> Floats:
            """Spread a value for each input channel to (outputs, the weights of one output)."""
            return channels.reshape(groups, -1).repeat(outputs // groups, axis=0).repeat(kernel[0, 0].size, axis=1)

        before = self.divisors.get(source, np.ones(len(means), np.float32))
        after = self.divisors.get(target, np.ones(outputs, np.float32))
        weights = kernel.reshape(outputs, -1) * for_each_weight(before) / after[:, None]
        bias = (editor.value(node.input[2]) if len(node.input) > 2 else 0) / after
        # The bias is stored in 32 bits, in steps that are the product of the input's and the weights'.
        scales = np.maximum(weight_scales(weights), np.abs(bias) / self.steps[source] / 2**30).astype(np.float32)
        if groups == 1:
            samples = (np.concatenate(self.windows[target]) - means[:, None, None]) / before[:, None, None]
            integers = rounded(weights, scales, samples.reshape(len(samples), -1))
        else:
            integers = np.rint(weights / scales[:, None]).astype(np.int8)
        bias = bias + np.vecdot(weights - integers * scales[:, None], for_each_weight(means / before))
        bias_steps = scales * self.steps[source]
        return (
            editor.add("DequantizeLinear", integers.reshape(kernel.shape), scales, np.zeros(outputs, np.int8), axis=0),
            editor.add("DequantizeLinear", np.rint(bias / bias_steps).astype(np.int32), bias_steps, axis=0),
        )
