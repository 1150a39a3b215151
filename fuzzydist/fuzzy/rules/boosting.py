"""The default way to learn a rule base: propose candidates, boost over images, and tune."""

from dataclasses import replace

import numpy as np

from fuzzydist.fuzzy.features import Features, FloatArray, IntArray
from fuzzydist.fuzzy.rules.base import Rules, Sides, patches, soft_votes
from fuzzydist.fuzzy.rules.memberships import Logic, Premises
from fuzzydist.fuzzy.rules.proposals import Background, best_rows, propose
from fuzzydist.fuzzy.rules.tuning import tune

LEAST_RULES, MOST_RULES = 8, 20
PLENTY_PER_RULE = 8
ROUNDS = 60  # the first ones each add a rule, and the rest adjust importances
LEARNING_RATE = 0.1
DAMPING = 0.1  # keeps the step finite for a rule whose votes hardly vary
CANDIDATES = 64
# These bound time and memory. They count descriptors.
BOOSTED_ON = 12_000
NEIGHBOURS_FROM = 3_000
BACKGROUND = 3_000
# A rule has a parameter per dimension. Rules against the class overfit unless each side has this many
# descriptors per parameter.
PLENTY = 16
FEW_DIMENSIONS = 256


def learn(
    examples: Features,
    sides: Sides,
    weights: FloatArray,
    logic: Logic,
    plenty: float,
    random: np.random.Generator,
) -> Rules:
    """Learn from the positive and the negative images in `sides`, each in the order in which they are wanted.

    `plenty` is the number of descriptors per dimension on the smaller side.
    """
    # Long tuning makes up for a rougher start, and few dimensions need few descriptors for their covariance.
    rough = plenty >= PLENTY and examples.local.shape[1] <= FEW_DIMENSIONS
    boosted_on, sampled = (BOOSTED_ON // 2, BACKGROUND // 2) if rough else (BOOSTED_ON, BACKGROUND)
    background = _background(examples, sides[1], sampled, random)
    if plenty < PLENTY:
        candidates = _candidates(examples, sides[0], weights, background, logic, CANDIDATES, random)
    else:  # fewer candidates, as tuning will move them far
        own = _background(examples, sides[0], sampled, random)
        against = _candidates(examples, sides[1], weights, own, logic, CANDIDATES // 4, random)
        candidates = _candidates(examples, sides[0], weights, background, logic, CANDIDATES // 4, random)
        candidates = Rules.concatenate([candidates, replace(against, slopes=-against.slopes)])
    positives = _first_images(examples, sides[0], boosted_on // 2)
    negatives = _first_images(examples, sides[1], boosted_on - np.diff(examples.offsets)[positives].sum())
    images = np.concatenate([positives, negatives])
    sample = examples.take(images)
    logs = Premises(candidates.centres, candidates.radii, logic).on_images(sample.local, sample.offsets)
    signs = np.repeat([1.0, -1.0], [len(positives), len(negatives)])
    balanced = _balanced(weights[images], (signs > 0).astype(np.intp))
    thresholds = balanced @ logs  # halfway between the two sides' means
    spreads = np.sqrt(balanced @ np.square(logs - thresholds))
    slopes = candidates.slopes / np.maximum(spreads, 1e-3)
    most = int(np.clip(plenty / PLENTY_PER_RULE, LEAST_RULES, MOST_RULES))
    alphas = boost(2 * soft_votes(logs, thresholds, slopes) - 1, signs, balanced, most)
    if not alphas.any():
        return Rules.none(examples.local.shape[1])
    rules = replace(candidates, importances=alphas / alphas.sum(), thresholds=thresholds, slopes=slopes)
    rules = rules.take(np.flatnonzero(alphas))
    if logic != Logic("product", "gaussian"):
        return rules
    return _with_best_patches(tune(rules, examples, sides, weights, background, plenty, random), examples, sides, logic)


def _with_best_patches(rules: Rules, examples: Features, sides: Sides, logic: Logic) -> Rules:
    """Remember the patches that fire each rule most, one per image: tuning has moved it from its first ones."""
    premises = Premises(rules.centres, rules.radii, logic)
    owners, boxes = rules.patch_examples.copy(), rules.patch_boxes.copy()
    for side, described in zip(sides, (rules.slopes > 0, rules.slopes < 0), strict=True):
        images = _first_images(examples, side, BOOSTED_ON // 2)
        own = examples.take(images)
        logs = premises.on_descriptors(own.local)[:, described]
        rows = examples.rows_of(images)[best_rows(logs, own.offsets)]
        owners[described], boxes[described] = patches(examples, rows)
    return replace(rules, patch_examples=owners, patch_boxes=boxes)


def boost(votes: FloatArray, signs: FloatArray, weights: FloatArray, most: int) -> FloatArray:
    """Return α per candidate, above 0 for `most`, from their votes (images, candidates) in -1..1; eqs. 15-18.

    Both sides weigh half in every round, so a rule gains nothing by voting for the larger one.
    """
    alphas = np.zeros(votes.shape[1])
    margins, sides = signs[:, None] * votes, (signs > 0).astype(np.intp)
    moments = np.stack([margins, votes, np.square(votes)])
    for round_ in range(ROUNDS):
        weights = _balanced(weights, sides)
        edges, means, squares = weights @ moments  # an edge is 1 - 2ε
        variances = squares - means * means + DAMPING
        allowed = (alphas == 0) if round_ < most else (alphas > 0)
        best = (edges / np.sqrt(variances) * allowed).argmax()
        if allowed[best] and edges[best] > 1e-6:
            # Newton's step takes the place of eq. 17, which holds for votes of exactly ±1.
            alpha = LEARNING_RATE * edges[best] / variances[best]
            alphas[best] += alpha
            weights *= np.exp(-alpha * margins[:, best])
    return alphas


def _first_images(examples: Features, images: IntArray, descriptors: int) -> IntArray:
    """Return the first of `images` that together hold about so many descriptors, and at least a few."""
    held = np.cumsum(np.diff(examples.offsets)[images])
    return images[: max(8, int(np.searchsorted(held, descriptors)))]


def _balanced(weights: FloatArray, sides: IntArray) -> FloatArray:
    """Scale the weights so that side 0 and side 1 each sum to 1/2."""
    return np.asarray(weights * (0.5 / np.bincount(sides, weights))[sides])


def _background(examples: Features, images: IntArray, most: int, random: np.random.Generator) -> Background:
    rows = examples.rows_of(images)
    return Background.of(examples.local.take(random.choice(rows, min(most, len(rows)), replace=False), axis=0))


def _candidates(
    examples: Features,
    images: IntArray,
    weights: FloatArray,
    background: Background,
    logic: Logic,
    count: int,
    random: np.random.Generator,
) -> Rules:
    """Return rules that describe `images`, with their votes still to be fitted."""
    images = _first_images(examples, images, NEIGHBOURS_FROM)
    own = examples.take(images)
    chances = np.repeat(weights[images], np.diff(own.offsets))
    seeds = random.choice(len(chances), min(count, len(chances)), replace=False, p=chances / chances.sum())
    found = propose(own, seeds, background, logic)
    ones = np.ones(len(seeds))
    return Rules(found.centres, found.radii, ones, ones, ones, *patches(examples, examples.rows_of(images)[found.rows]))
