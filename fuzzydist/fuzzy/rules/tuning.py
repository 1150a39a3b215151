"""Tuning the boosted rules together by gradient descent. More descriptors allow more and longer steps."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.merge import sigmoid
from fuzzydist.fuzzy.rules.base import Rules, TrainingSet, soft_votes
from fuzzydist.fuzzy.rules.covariance import Covariance
from fuzzydist.fuzzy.rules.memberships import LN2, reduce_per_image

BATCH_DESCRIPTORS = 800  # of each side per step
# A step sees about this many descriptors of an image that has at least twice as many. That is cheaper, fits more
# images in a step, and keeps a rule from relying on single descriptors.
SUBSAMPLE_SIZE = 25
SUBSAMPLED_BATCH_DESCRIPTORS = 400  # of each side per step
MAX_STEPS = 200
FULL_RATE_DESCRIPTORS = 24  # per dimension; with fewer, the learning rate is lower in proportion
CENTRE_STEP = 1.2  # the first step's change to a rule's vote logit, for a typical descriptor
THRESHOLD_STEP = 0.1
IMPORTANCE_STEP = 0.1
MOMENTUM = 0.7
GAIN = 2.0  # the log odds that the vote of a rule of average importance stands for
MAX_GAMMA = 32.0  # beyond this, activations would underflow


def tune(rules: Rules, data: TrainingSet, covariance: Covariance, rng: np.random.Generator) -> Rules:
    """Lower the logistic loss of round Gaussian rules.

    For descriptors of length 1, -γ |x - m|² is x · 2γm minus a constant, and the t-conorm of small activations
    is their sum. So a rule's log activation is a log-sum-exp of dot products with its `coefficients` 2γm.
    Each step is whitened by the descriptors' covariance, and has the same length for every rule.
    """
    examples, weights = data.examples, data.weights
    steps = int(np.clip(data.descriptors_per_dimension, 1, MAX_STEPS))
    learning_rate = min(1.0, data.descriptors_per_dimension / FULL_RATE_DESCRIPTORS)
    gamma = LN2 / np.square(rules.radii)
    coefficients = (2 * gamma * rules.centres).astype(np.float32)
    # Thresholds are measured from the descriptors' mean, so that they need not follow each move of a centre.
    thresholds = rules.thresholds + 2 * gamma[:, 0] - coefficients @ covariance.mean
    importances, slopes = rules.importances.copy(), rules.slopes
    mean_count = examples.counts[np.concatenate(data.sides)].mean()
    stride = max(1, int(mean_count / SUBSAMPLE_SIZE))
    batch_descriptors = BATCH_DESCRIPTORS if stride == 1 else SUBSAMPLED_BATCH_DESCRIPTORS * stride
    size = math.ceil(batch_descriptors / mean_count)
    batches = np.hstack([rng.choice(side, (steps, size), p=weights[side] / weights[side].sum()) for side in data.sides])
    targets = np.repeat([1.0, 0.0], size)
    velocity, second_moment = np.zeros_like(coefficients), np.zeros(len(rules))
    signs, initial_rates, mean = np.sign(slopes), learning_rate / np.abs(slopes), covariance.mean
    for step, (rows, bounds, scales) in enumerate(subsample(examples.offsets, batches, stride, rng)):
        local = examples.local.take(rows, axis=0)
        activations = local @ coefficients.T
        np.exp(activations.clip(-2 * MAX_GAMMA, 2 * MAX_GAMMA, out=activations), out=activations)
        sums = reduce_per_image(np.add, activations, bounds, 0.0)
        centred_votes = soft_votes(np.log(sums * scales) - coefficients @ mean, thresholds, slopes) - 0.5
        # Back-propagate the residuals through the votes' logistic curves, and then through the log-sum-exp.
        residuals = targets - sigmoid(centred_votes @ importances * (GAIN * len(rules)))
        deltas = residuals[:, None] * (0.25 - centred_votes * centred_votes) * signs  # (images, rules)
        delta_sums = deltas.sum(axis=0)
        activations *= (deltas / sums).astype(np.float32).repeat(bounds[1:] - bounds[:-1], axis=0)
        gradient = activations.T @ local
        gradient -= delta_sums.astype(np.float32)[:, None] * mean
        whitened = gradient @ covariance.precision
        second_moment += (np.vecdot(whitened, gradient) - second_moment) / min(step + 1, 10)
        whitened *= ((1 - MOMENTUM) / np.sqrt(second_moment + 1e-12)).astype(np.float32)[:, None]
        velocity *= MOMENTUM
        velocity += whitened
        rates = (1 - step / steps) * initial_rates
        coefficients += (CENTRE_STEP * rates).astype(np.float32)[:, None] * velocity
        coefficients /= np.maximum(np.sqrt(np.vecdot(coefficients, coefficients)) / (2 * MAX_GAMMA), 1)[:, None]
        thresholds -= THRESHOLD_STEP * rates * np.sign(delta_sums)
        importances = importances + learning_rate * IMPORTANCE_STEP / len(residuals) * (residuals @ centred_votes)
        importances = np.maximum(importances, 1e-3)
    lengths = np.maximum(np.linalg.norm(coefficients, axis=1, keepdims=True), 1e-6)
    return replace(
        rules,
        centres=coefficients / lengths,
        radii=np.sqrt(2 * LN2 / lengths),
        importances=importances / importances.sum(),
        thresholds=thresholds - lengths[:, 0] + coefficients @ covariance.mean,
    )


def subsample(
    offsets: IntArray, batches: IntArray, stride: int, rng: np.random.Generator
) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
    """Take every `stride`-th descriptor of the images in each row of `batches`, starting at a random one.

    For each batch, yield `rows` (descriptors,) into `local`, `bounds` (images + 1,) of each image within `rows`,
    and `scales` (images, 1): how many descriptors each sampled one stands for.
    """
    counts = offsets[batches + 1] - offsets[batches]
    kept = np.maximum(counts // stride, 1)
    firsts = offsets[batches] + (rng.integers(counts - (kept - 1) * stride) if stride > 1 else 0)
    bounds = np.cumsum(np.pad(kept, ((0, 0), (1, 0))), axis=1)
    firsts -= bounds[:, :-1] * stride
    ramp, scales = np.arange(bounds.max()) * stride, (counts / kept).astype(np.float32)[..., None]
    for step, ends in enumerate(bounds):
        yield firsts[step].repeat(kept[step]) + ramp[: ends[-1]], ends, scales[step]
