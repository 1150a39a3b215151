"""Tuning boosted rules together, by gradient, as far as the number of examples bears it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fuzzydist.fuzzy.features import Features, FloatArray, IntArray
from fuzzydist.fuzzy.merge import sigmoid
from fuzzydist.fuzzy.rules.base import Rules, Sides, soft_votes
from fuzzydist.fuzzy.rules.memberships import LN2, per_image
from fuzzydist.fuzzy.rules.proposals import Background

BATCH = 800  # descriptors of each side per step
LEAST_BATCH = 4  # images
# Of an image with twice as many descriptors or more, a step sees about this many. That is cheaper, fits more images
# in a step, and keeps a rule from leaning on single descriptors.
SAMPLED = 25
SAMPLED_BATCH = 400  # descriptors of each side per step
LEAST_STEPS, MOST_STEPS = 20, 200
FULL_PACE = 24  # descriptors per dimension; with fewer, steps are shorter in proportion
STEP = 1.2  # the first step's change to a rule's vote logit, for a typical descriptor
THRESHOLD_STEP = 0.1
IMPORTANCE_STEP = 0.1
MOMENTUM = 0.7
GAIN = 2.0  # the log odds that the vote of a rule of average importance stands for
SHARPEST = 25.0  # k; beyond this, activations would underflow


def tune(
    rules: Rules,
    examples: Features,
    sides: Sides,
    weights: FloatArray,
    background: Background,
    plenty: float,
    random: np.random.Generator,
) -> Rules:
    """Lower the logistic loss of round Gaussian rules, on the positive and the negative images in `sides`.

    For descriptors of length 1, -k |x - m|² is x · 2km less a constant, and the t-conorm of small activations
    is their sum. So a rule's log activation is a log-sum-exp of dot products with its `pull` 2km.
    Steps are whitened by the background, and of one length for every rule. `plenty` is the number of
    descriptors per dimension on the smaller side.
    """
    steps = int(np.clip(plenty, LEAST_STEPS, MOST_STEPS))
    boldness = min(1.0, plenty / FULL_PACE)
    sharpness = LN2 / np.square(rules.radii)
    pulls = (2 * sharpness * rules.centres).astype(np.float32)
    # Measured from the background's mean, a threshold need not follow each move of its centre.
    levels = rules.thresholds + 2 * sharpness[:, 0] - pulls @ background.mean
    importances, slopes = rules.importances.copy(), rules.slopes
    usual = np.diff(examples.offsets)[np.concatenate(sides)].mean()
    stride = max(1, int(usual / SAMPLED))
    size = max(LEAST_BATCH, round((BATCH if stride == 1 else SAMPLED_BATCH * stride) / usual))
    batches = np.hstack([random.choice(side, (steps, size), p=weights[side] / weights[side].sum()) for side in sides])
    wanted = np.repeat([1.0, 0.0], size)
    velocity, power = np.zeros_like(pulls), np.zeros(len(rules))
    signs, reach, mean = np.sign(slopes), boldness / np.abs(slopes), background.mean
    for step, (rows, bounds, scales) in enumerate(thinned(examples.offsets, batches, stride, random)):
        local = examples.local.take(rows, axis=0)
        shares = local @ pulls.T
        np.exp(shares.clip(-2 * SHARPEST, 2 * SHARPEST, out=shares), out=shares)
        sums = per_image(np.add, shares, bounds, 0.0)
        centred_votes = soft_votes(np.log(sums * scales) - pulls @ mean, levels, slopes) - 0.5
        misses = wanted - sigmoid(centred_votes @ importances * (GAIN * len(rules)))
        wishes = misses[:, None] * (0.25 - centred_votes * centred_votes) * signs  # (images, rules)
        wished = wishes.sum(axis=0)
        shares *= (wishes / sums).astype(np.float32).repeat(bounds[1:] - bounds[:-1], axis=0)
        gradient = shares.T @ local
        gradient -= wished.astype(np.float32)[:, None] * mean
        whitened = gradient @ background.precision
        power += (np.vecdot(whitened, gradient) - power) / min(step + 1, 10)
        whitened *= ((1 - MOMENTUM) / np.sqrt(power + 1e-12)).astype(np.float32)[:, None]
        velocity *= MOMENTUM
        velocity += whitened
        pace = (1 - step / steps) * reach
        pulls += (STEP * pace).astype(np.float32)[:, None] * velocity
        pulls /= np.maximum(np.sqrt(np.vecdot(pulls, pulls)) / (2 * SHARPEST), 1)[:, None]
        levels -= THRESHOLD_STEP * pace * np.sign(wished)
        importances = np.maximum(
            importances + boldness * IMPORTANCE_STEP / len(misses) * (misses @ centred_votes), 1e-3
        )
    lengths = np.maximum(np.linalg.norm(pulls, axis=1, keepdims=True), 1e-6)
    return replace(
        rules,
        centres=pulls / lengths,
        radii=np.sqrt(2 * LN2 / lengths),
        importances=importances / importances.sum(),
        thresholds=levels - lengths[:, 0] + pulls @ background.mean,
    )


def thinned(
    offsets: IntArray, batches: IntArray, stride: int, random: np.random.Generator
) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
    """Take every `stride`-th descriptor of the images in each row of `batches`, from a random first one.

    Yield their rows, the images' offsets among those, and (images, 1): how many descriptors each stands for.
    """
    counts = offsets[batches + 1] - offsets[batches]
    kept = np.maximum(counts // stride, 1)
    firsts = offsets[batches] + (random.integers(counts - (kept - 1) * stride) if stride > 1 else 0)
    bounds = np.cumsum(np.pad(kept, ((0, 0), (1, 0))), axis=1)
    firsts -= bounds[:, :-1] * stride
    ramp, scales = np.arange(bounds.max()) * stride, (counts / kept).astype(np.float32)[..., None]
    for step, ends in enumerate(bounds):
        yield firsts[step].repeat(kept[step]) + ramp[: ends[-1]], ends, scales[step]
