"""Tuning boosted rules together, by gradient, as far as the number of examples bears it."""

from dataclasses import replace

import numpy as np

from fuzzydist.fuzzy.features import Features, FloatArray, IntArray
from fuzzydist.fuzzy.memberships import LN2, per_image
from fuzzydist.fuzzy.merge import sigmoid
from fuzzydist.fuzzy.rules_base import Rules, soft_votes
from fuzzydist.fuzzy.rules_proposals import Background

BATCH = 800  # descriptors of each side per step
LEAST_BATCH = 4  # images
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
    sides: tuple[IntArray, IntArray],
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
    size = max(LEAST_BATCH, round(BATCH / np.diff(examples.offsets)[np.concatenate(sides)].mean()))
    batches = np.hstack(
        [random.choice(side, (steps, size), p=weights[side] / weights[side].sum()) for side in sides]
    )
    wanted = np.repeat([1.0, 0.0], size)
    velocity, power = np.zeros_like(pulls), np.zeros(len(rules))
    for step, batch in enumerate(batches):
        parts = [examples.local[examples.offsets[image] : examples.offsets[image + 1]] for image in batch]
        local, counts = np.concatenate(parts), [len(part) for part in parts]
        shares = np.exp((local @ pulls.T).clip(-2 * SHARPEST, 2 * SHARPEST))
        sums = per_image(np.add, shares, np.cumsum([0, *counts]), 0.0)
        votes = soft_votes(np.log(sums) - pulls @ background.mean, levels, slopes)
        misses = wanted - sigmoid(GAIN * len(rules) * (votes - 0.5) @ importances)
        wishes = misses[:, None] * votes * (1 - votes) * np.sign(slopes)  # (images, rules)
        shares *= np.repeat((wishes / sums).astype(np.float32), counts, axis=0)
        gradient = shares.T @ local - np.outer(wishes.sum(axis=0), background.mean).astype(np.float32)
        whitened = gradient @ background.precision
        power += ((whitened * gradient).sum(axis=1) - power) / min(step + 1, 10)
        velocity += (1 - MOMENTUM) * (whitened / np.sqrt(power + 1e-12)[:, None] - velocity)
        pace = boldness * (1 - step / steps) / np.abs(slopes)
        pulls += (STEP * pace)[:, None] * velocity
        pulls /= np.maximum(np.linalg.norm(pulls, axis=1, keepdims=True) / (2 * SHARPEST), 1)
        levels = levels - THRESHOLD_STEP * pace * np.sign(wishes.sum(axis=0))
        importances = np.maximum(
            importances + boldness * IMPORTANCE_STEP * misses @ (votes - 0.5) / len(batch), 1e-3
        )
    lengths = np.maximum(np.linalg.norm(pulls, axis=1, keepdims=True), 1e-6)
    return replace(
        rules,
        centres=pulls / lengths,
        radii=np.sqrt(2 * LN2 / lengths),
        importances=importances / importances.sum(),
        thresholds=levels - lengths[:, 0] + pulls @ background.mean,
    )
