"""Boosted fuzzy rules exactly as printed: Korytkowski et al., eqs. 3-19."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.rules.base import Rules, Sides, patches
from fuzzydist.fuzzy.rules.memberships import LN2, Logic, Premises

# The paper leaves these three open.
ROUNDS = 50
IMAGES_PER_SIDE = 30
LEAST_RADIUS = 1e-3  # for a dimension in which all neighbours agree, where eq. 11 gives σ = 0
ROUNDING = 1e-4  # eq. 11 puts the outermost neighbours at exactly 1/2, and rounding must not push them out


def learn_as_printed(
    examples: Features,
    sides: Sides,
    weights: FloatArray,
    logic: Logic,
    random: np.random.Generator,
) -> Rules:
    """Learn from the first positive images in `sides`, and as many of the negative ones."""
    count = min(IMAGES_PER_SIDE, *map(len, sides))
    images = np.concatenate([side[:count] for side in sides])
    rules = boost_descriptors(examples.take(images), np.arange(2 * count) < count, weights[images], logic, random)
    return replace(rules, patch_examples=np.where(rules.patch_examples < 0, -1, images[rules.patch_examples]))


def boost_descriptors(
    examples: Features, positive: BoolArray, weights: FloatArray, logic: Logic, random: np.random.Generator
) -> Rules:
    """Boost over all descriptors; each starts with its image's weight (all equal in eq. 4)."""
    counts = np.diff(examples.offsets)
    wanted = np.repeat(positive, counts)
    distribution: FloatArray = np.repeat(weights, counts).astype(np.float64)
    distribution /= distribution.sum()
    found = []
    for _ in range(ROUNDS):
        seed = random.choice(np.flatnonzero(wanted), p=distribution[wanted] / distribution[wanted].sum())
        rows = nearest_per_image(examples, positive, examples.local[seed])
        centre, radii = fuzzy_sets(examples.local[rows])
        logs = Premises(centre[None], radii[None], logic).on_descriptors(examples.local)[:, 0]
        right = (logs >= -LN2 - ROUNDING) == wanted  # eq. 14
        error = float(distribution[~right].sum())  # eq. 15
        if error == 0:  # α is infinite, so eq. 19 leaves this rule alone
            found = [(centre, radii, 1.0, rows)]
        if error == 0 or error > 0.5:
            break
        alpha, distribution = reweigh(distribution, right)
        if alpha > ROUNDING:  # a rule that repeats its predecessor has ε = 1/2, and so no importance
            found.append((centre, radii, alpha, rows))
    if not found:
        return Rules.none(examples.local.shape[1])
    centres, radii, alphas, rows = (np.array(column) for column in zip(*found, strict=True))
    half, unused = np.full(len(found), -LN2), np.zeros(len(found))
    return Rules(centres, radii, alphas / alphas.sum(), half, unused, *patches(examples, rows))  # eq. 19


def nearest_per_image(examples: Features, positive: BoolArray, seed: FloatArray) -> IntArray:
    """Return the row of each positive image's descriptor nearest to `seed` (eq. 7), nearest first."""
    rows: IntArray = np.array(
        [
            start + np.square(examples.local[start:stop] - seed).sum(axis=1).argmin()
            for own, (start, stop) in zip(positive, pairwise(examples.offsets), strict=True)
            if own and stop > start
        ]
    )
    order: IntArray = np.square(examples.local[rows] - seed).sum(axis=1).argsort(kind="stable")
    return rows[order]


def fuzzy_sets(neighbours: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the centre (eq. 10) and radius d/2 (eqs. 9, 11) per column of (neighbours, dimensions)."""
    radii = np.ptp(neighbours, axis=0) / 2
    return neighbours.max(axis=0) - radii, np.maximum(radii, LEAST_RADIUS)


def reweigh(distribution: FloatArray, right: BoolArray) -> tuple[float, FloatArray]:
    """Return α (eq. 17) and the next weights (eq. 18), which shrink only where the rule was right."""
    error = distribution[~right].sum()
    alpha = 0.5 * float(np.log((1 - error) / error))
    shrunk = distribution * np.exp(-alpha * right)
    return alpha, shrunk / shrunk.sum()
