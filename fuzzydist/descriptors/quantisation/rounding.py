"""Rounding a layer's weights to seven bits, so that its outputs change as little as possible."""

import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.neural import Floats

# Weights use seven bits. Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which full-range weights saturate.
WEIGHT_LIMIT = 63
_BLOCK = 576  # inputs whose errors make up for each other: 64 channels of a 3×3 convolution
_DAMPING = 0.1  # as a share of the mean variance; it is high because the probes are few


def weight_scales(weights: Floats) -> Floats:
    """Return (outputs,): the step of each row of (outputs, inputs) weights."""
    return np.asarray(np.maximum(np.abs(weights).max(axis=1), 1e-12) / np.float32(WEIGHT_LIMIT))


def rounded(weights: Floats, scales: Floats, samples: Floats) -> NDArray[np.int8]:
    """Return (outputs, inputs) integers, given (samples, inputs) that the layer has seen.

    The weights of one input are rounded at a time, and those of correlated inputs take up the error.
    This is GPTQ (Frantar et al., 2023).
    """
    steps = weights / scales[:, None]
    blocks = [slice(start, start + _BLOCK) for start in range(0, weights.shape[1], _BLOCK)]
    return np.hstack([_rounded_block(steps[:, block], samples[:, block]) for block in blocks]).astype(np.int8)


def _rounded_block(steps: Floats, samples: Floats) -> Floats:
    hessian = (samples.T @ samples).astype(np.float64)
    hessian[np.diag_indices_from(hessian)] += _DAMPING * hessian.diagonal().mean() + 1e-12
    factor = np.linalg.cholesky(np.linalg.inv(hessian)).astype(np.float32)
    columns = np.ascontiguousarray(steps.T)
    integers, errors = np.empty_like(columns), np.empty_like(columns)
    for number, column in enumerate(columns):
        wanted = column - factor[number, :number] @ errors[:number]
        integers[number] = np.rint(wanted).clip(-WEIGHT_LIMIT, WEIGHT_LIMIT)
        errors[number] = (wanted - integers[number]) / factor[number, number]
    return integers.T
