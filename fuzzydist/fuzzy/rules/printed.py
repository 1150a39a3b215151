"""Boosted fuzzy rules exactly as printed: Korytkowski et al., eqs. 3-19."""

from dataclasses import replace

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.rules.base import Rules, TrainingSet, patches
from fuzzydist.fuzzy.rules.memberships import LN2, Logic, Premises

# The paper leaves these three open.
ROUNDS = 50
IMAGES_PER_SIDE = 30
MIN_RADIUS = 1e-3  # for a dimension in which all neighbours agree, where eq. 11 gives σ = 0
TOLERANCE = 1e-4  # eq. 11 puts the outermost neighbours at exactly 1/2, and rounding must not push them out


def learn_as_printed(data: TrainingSet, logic: Logic, rng: np.random.Generator) -> Rules:
    """Learn from the first positive images, and as many negative ones."""
    count = min(IMAGES_PER_SIDE, *map(len, data.sides))
    images = np.concatenate([side[:count] for side in data.sides])
    positive = np.arange(2 * count) < count
    rules = boost_descriptors(data.examples.take(images), positive, data.weights[images], logic, rng)
    return replace(rules, patch_examples=np.where(rules.patch_examples < 0, -1, images[rules.patch_examples]))


def boost_descriptors(
    examples: Features, positive: BoolArray, weights: FloatArray, logic: Logic, rng: np.random.Generator
) -> Rules:
    """Boost over all descriptors. Each starts with the weight of its image; in eq. 4 those are all equal."""
    from_positive = np.repeat(positive, examples.counts)
    distribution: FloatArray = np.repeat(weights, examples.counts).astype(np.float64)
    distribution /= distribution.sum()
    accepted = []
    for _ in range(ROUNDS):
        chances = distribution[from_positive]
        seed = rng.choice(np.flatnonzero(from_positive), p=chances / chances.sum())
        rows = nearest_per_image(examples, positive, examples.local[seed])
        centre, radii = fuzzy_sets(examples.local[rows])
        logs = Premises(centre[None], radii[None], logic).on_descriptors(examples.local)[:, 0]
        correct = (logs >= -LN2 - TOLERANCE) == from_positive  # eq. 14
        error = float(distribution[~correct].sum())  # eq. 15
        if error == 0:  # α is infinite, so eq. 19 makes this the only rule
            accepted = [(centre, radii, 1.0, rows)]
        if error == 0 or error > 0.5:
            break
        alpha, distribution = reweigh(distribution, correct)
        if alpha > TOLERANCE:  # a rule that repeats its predecessor has ε = 1/2, and so no importance
            accepted.append((centre, radii, alpha, rows))
    if not accepted:
        return Rules.empty(examples.local.shape[1])
    centres, radii, alphas, rows = (np.array(column) for column in zip(*accepted, strict=True))
    thresholds, slopes = np.full(len(accepted), -LN2), np.zeros(len(accepted))
    return Rules(centres, radii, alphas / alphas.sum(), thresholds, slopes, *patches(examples, rows))  # eq. 19


def nearest_per_image(examples: Features, positive: BoolArray, seed: FloatArray) -> IntArray:
    """Return the row of each positive image's descriptor nearest to `seed` (eq. 7), nearest first."""
    local, offsets = examples.local, examples.offsets
    spans = [(offsets[image], offsets[image + 1]) for image in np.flatnonzero(positive & (examples.counts > 0))]
    rows = np.array([start + np.square(local[start:stop] - seed).sum(axis=1).argmin() for start, stop in spans])
    return np.asarray(rows[np.square(local[rows] - seed).sum(axis=1).argsort(kind="stable")])


def fuzzy_sets(neighbours: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the centre (eq. 10) and the radii d/2 (eqs. 9, 11), each (dimensions,), of (neighbours, dimensions)."""
    radii = np.ptp(neighbours, axis=0) / 2
    return neighbours.max(axis=0) - radii, np.maximum(radii, MIN_RADIUS)


def reweigh(distribution: FloatArray, correct: BoolArray) -> tuple[float, FloatArray]:
    """Return α (eq. 17) and the next weights (eq. 18), which shrink only where the rule was correct."""
    error = distribution[~correct].sum()
    alpha = 0.5 * float(np.log((1 - error) / error))
    shrunk = distribution * np.exp(-alpha * correct)
    return alpha, shrunk / shrunk.sum()
