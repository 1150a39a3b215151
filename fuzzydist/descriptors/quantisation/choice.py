"""Chooses the fastest form of a network that keeps its descriptors."""

import logging
import math
import time
from collections.abc import Iterator

import numpy as np
from onnx import ModelProto

from fuzzydist.descriptors.neural import Floats, Pixels
from fuzzydist.descriptors.probes import agreement, probes
from fuzzydist.descriptors.quantisation.convolutions import convolution_forms, convolutions
from fuzzydist.descriptors.quantisation.graphs import GraphEditor, quantisable, simplified
from fuzzydist.descriptors.quantisation.linear import linear_forms, linear_layers
from fuzzydist.descriptors.quantisation.session import Session, cpu_session

log = logging.getLogger(__name__)

MIN_VECTOR_COSINE, MIN_REGION_COSINE = 0.991, 0.96  # means over the probes, against float32
CHECKED_PROBES = 12
_LINEAR_PROBES, _CONVOLUTION_PROBES = 8, 16  # for calibrating; they are other pictures than those that check
_TOO_FAST_TO_TIME = 0.001  # seconds an image; such a network is left in float32


def fastest_form(model: ModelProto, size: int) -> bytes:
    """Return a network's graph for one image a call: in 8 bits as far as that is faithful and faster, or as it is."""
    model, pictures = simplified(model), probes(size, CHECKED_PROBES, seed=1)
    expected, float_seconds = _tried(model.SerializeToString(), pictures)
    try:
        for description, form in _forms(model, size) if float_seconds > _TOO_FAST_TO_TIME else ():
            found, seconds = _tried(graph := form.SerializeToString(), pictures)
            vectors, regions = agreement(found, expected)
            log.debug("With %s: cosines %.4f and %.4f, %.1f ms.", description, vectors, regions, 1000 * seconds)
            if seconds > float_seconds:
                break
            if vectors >= MIN_VECTOR_COSINE and regions >= MIN_REGION_COSINE:
                log.info("It runs with %s, at a cosine of %.3f to float32.", description, vectors)
                return bytes(graph)
        log.info("It runs in float32, because 8 bits would change its descriptors or save no time.")
    except (OSError, MemoryError):  # these say nothing about the network
        raise
    except Exception as error:  # a graph may hold anything, and the runtime's errors have no common class
        log.info("It runs in float32, because its graph cannot be quantised (%s).", type(error).__name__)
    return bytes(model.SerializeToString())


def _forms(model: ModelProto, size: int) -> Iterator[tuple[str, ModelProto]]:
    """Quantise the kind of layer that has more of the weights."""
    editor = GraphEditor(model := quantisable(model))
    linear, convolutional = (
        sum(math.prod(editor.constants[node.input[1]].dims) for node in nodes)
        for nodes in (linear_layers(editor), convolutions(editor))
    )
    if linear > convolutional:
        yield from linear_forms(model, probes(size, _LINEAR_PROBES, seed=0))
    elif convolutional:
        yield from convolution_forms(model, probes(size, _CONVOLUTION_PROBES, seed=0))


def _tried(graph: bytes, pictures: Pixels) -> tuple[tuple[Floats, Floats], float]:
    """Return a form's vectors and regions, and the CPU seconds that it takes for an image."""
    session, outputs, seconds = Session(cpu_session(graph)), [], []
    for picture in pictures:
        started = time.thread_time()
        outputs.append(session.pooled(picture[None]))
        seconds.append(time.thread_time() - started)
    vectors, regions = map(np.concatenate, zip(*outputs, strict=True))
    return (vectors, regions), min(seconds)
