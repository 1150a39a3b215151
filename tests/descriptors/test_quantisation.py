"""The 8-bit forms of a network, and the choice among them."""

import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from fuzzydist.descriptors.probes import agreement, probes
from fuzzydist.descriptors.quantisation import choice, linear
from fuzzydist.descriptors.quantisation.convolutions import convolution_forms
from fuzzydist.descriptors.quantisation.graphs import simplified, taking_pixels
from fuzzydist.descriptors.quantisation.rounding import WEIGHT_LIMIT, rounded, weight_scales
from fuzzydist.descriptors.quantisation.session import FEATURES, POOLED, Session, cpu_session
from tests.support.networks import convolutional_model

SIZE = 96
CALIBRATION, UNSEEN = probes(SIZE, 8, seed=0), probes(SIZE, 4, seed=7)


def graph_of(model, outputs):
    return simplified(taking_pixels(model, SIZE, [0.5] * 3, [0.25] * 3, False, outputs))


def convolutional_graph():
    model = convolutional_model(shape=(1, 3, SIZE, SIZE), width=32, depth=3)
    return graph_of(model, {POOLED: "vector", FEATURES: "map"})


def graph_with_a_loud_token():
    """Like a transformer's, one of its tokens is a thousand times as large as the others when it enters a layer."""
    random, loudness = np.random.default_rng(0), np.ones((144, 1))
    loudness[0] = 1000
    constants = {"loud": loudness, "weights": random.normal(size=(192, 32)), "bias": random.normal(size=32)}
    nodes = [
        helper.make_node("Reshape", ["image", "shape"], ["tokens"]),
        helper.make_node("Mul", ["tokens", "loud"], ["scaled"]),
        helper.make_node("MatMul", ["scaled", "weights"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["sum"]),
        helper.make_node("Div", ["sum", "loud"], ["out"]),
    ]
    tensors = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()]
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIZE, SIZE])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, None)],
        [*tensors, numpy_helper.from_array(np.array([1, 144, 192]), "shape")],
    )
    return graph_of(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), {FEATURES: "out"}
    )


def outputs_of(graph):
    graph = graph if isinstance(graph, bytes) else graph.SerializeToString()
    return Session(cpu_session(graph)).pooled(UNSEEN)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(16, 700))
def test_rounding_stays_in_seven_bits_and_changes_outputs_less_than_the_nearest_integers_do(seed, inputs):
    random = np.random.default_rng(seed)
    weights = random.normal(size=(24, inputs)).astype(np.float32)
    samples = (random.normal(size=(200, 4)) @ random.normal(size=(4, inputs))).astype(np.float32)
    scales = weight_scales(weights)[:, None]
    integers = rounded(weights, scales[:, 0], samples)
    assert np.abs(integers).max() <= WEIGHT_LIMIT
    ours, nearest = (
        np.linalg.norm((weights - each * scales) @ samples.T) for each in (integers, np.rint(weights / scales))
    )
    assert ours < nearest


def test_a_loud_token_ruins_plain_eight_bits_and_not_ours(monkeypatch):
    graph = graph_with_a_loud_token()
    [(description, form)] = linear.linear_forms(graph, CALIBRATION)
    assert description == "1 of 1 linear layers in 8 bits"
    assert min(agreement(outputs_of(form), outputs_of(graph))) > 0.999
    monkeypatch.setattr(linear, "_TOLERATED_NOISE", np.inf)  # so that all tokens share one scale
    [(_, plain)] = linear.linear_forms(graph, CALIBRATION)
    assert min(agreement(outputs_of(plain), outputs_of(graph))) < 0.9


def test_eight_bit_convolutions_keep_the_descriptors():
    graph = convolutional_graph()
    forms = dict(convolution_forms(graph, CALIBRATION))
    assert list(forms) == ["4 of 4 convolutions in 8 bits", "3 of 4 convolutions in 8 bits"]
    for form in forms.values():
        assert 0.995 < min(agreement(outputs_of(form), outputs_of(graph))) < 1


@pytest.mark.parametrize(
    ("offered", "chosen"),
    [
        ([("other", 1), ("same", 2), ("same", 3)], "form 1"),
        ([("other", 1), ("other", 2)], "float32"),
        ([("other", 1), ("same", 20)], "float32"),
        ([("broken", 1)], "float32"),
    ],
)
def test_the_first_form_that_is_faithful_and_faster_is_chosen(monkeypatch, caplog, offered, chosen):
    """The forms are real graphs. Their times are given, with 10 for float32."""
    graph = convolutional_graph()
    other = convolutional_model(seed=1, shape=(1, 3, SIZE, SIZE), width=32, depth=3)
    graphs = {"same": graph, "other": graph_of(other, {POOLED: "vector", FEATURES: "map"}), "broken": type(graph)()}
    seconds, tried = iter([10, *(seconds for _, seconds in offered)]), choice._tried
    monkeypatch.setattr(
        choice, "_forms", lambda *_: ((f"form {n}", graphs[kind]) for n, (kind, _) in enumerate(offered))
    )
    monkeypatch.setattr(choice, "_tried", lambda *arguments: (tried(*arguments)[0], next(seconds)))
    with caplog.at_level(logging.INFO, "fuzzydist"):
        form = choice.fastest_form(graph, SIZE)
    assert chosen in caplog.messages[-1]
    assert min(agreement(outputs_of(form), outputs_of(graph))) > 0.9999


def test_nan_never_agrees():
    good = np.ones((2, 3), np.float32)
    assert agreement((good, good), (good, good)) == (1, 1)
    assert agreement((good * np.float32([[np.nan], [1]]), good), (good, good)) == (0, 1)
