"""The default way to learn a rule base: propose candidates, boost over images, and tune."""

from dataclasses import replace

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.rules.base import Rules, TrainingSet, patches, soft_votes
from fuzzydist.fuzzy.rules.memberships import Logic, Premises
from fuzzydist.fuzzy.rules.proposals import Background, best_rows, propose
from fuzzydist.fuzzy.rules.tuning import tune

MIN_RULES, MAX_RULES = 8, 20
DESCRIPTORS_PER_RULE = 8  # per dimension; this sets the number of rules between those limits
ROUNDS = 60  # the first ones each add a rule, and the rest adjust importances
LEARNING_RATE = 0.1
DAMPING = 0.1  # keeps the step finite for a rule whose votes hardly vary
CANDIDATES = 64
BOOSTING_SAMPLE, BACKGROUND_SAMPLE = 12_000, 3_000  # in descriptors; they bound time and memory
# A rule has a parameter per dimension. Rules against the class overfit unless each side has this many
# descriptors per parameter.
MANY_DESCRIPTORS = 16
FEW_DIMENSIONS = 256


def learn_rules(data: TrainingSet, logic: Logic, rng: np.random.Generator) -> Rules:
    examples, has_many = data.examples, data.descriptors_per_dimension >= MANY_DESCRIPTORS
    # Half the samples suffice if long tuning follows, and the covariance has few dimensions to estimate.
    divisor = 2 if has_many and examples.local.shape[1] <= FEW_DIMENSIONS else 1
    boosting_sample, background_sample = BOOSTING_SAMPLE // divisor, BACKGROUND_SAMPLE // divisor
    background = _background(data, data.negatives, background_sample, rng)
    if has_many:  # fewer candidates suffice, as tuning will move them far
        foreground = _background(data, data.positives, background_sample, rng)
        against = propose(data, data.negatives, foreground, CANDIDATES // 4, logic, rng)
        candidates = propose(data, data.positives, background, CANDIDATES // 4, logic, rng)
        candidates = Rules.concatenate([candidates, replace(against, slopes=-against.slopes)])
    else:
        candidates = propose(data, data.positives, background, CANDIDATES, logic, rng)
    positives = data.first_images(data.positives, boosting_sample // 2)
    negatives = data.first_images(data.negatives, boosting_sample - examples.counts[positives].sum())
    images = np.concatenate([positives, negatives])
    sample = examples.take(images)
    logs = Premises(candidates.centres, candidates.radii, logic).on_images(sample.local, sample.offsets)
    signs = np.repeat([1.0, -1.0], [len(positives), len(negatives)])
    weights = _balanced(data.weights[images], (signs > 0).astype(np.intp))
    thresholds = weights @ logs  # halfway between the two sides' means
    deviations = np.sqrt(weights @ np.square(logs - thresholds))
    slopes = candidates.slopes / np.maximum(deviations, 1e-3)
    max_rules = int(np.clip(data.descriptors_per_dimension / DESCRIPTORS_PER_RULE, MIN_RULES, MAX_RULES))
    alphas = boost(2 * soft_votes(logs, thresholds, slopes) - 1, signs, weights, max_rules)
    if not alphas.any():
        return Rules.empty(examples.local.shape[1])
    rules = replace(candidates, importances=alphas / alphas.sum(), thresholds=thresholds, slopes=slopes)
    rules = rules.take(np.flatnonzero(alphas))
    if logic != Logic("product", "gaussian"):
        return rules
    return _with_best_patches(tune(rules, data, background, rng), data, logic)


def _with_best_patches(rules: Rules, data: TrainingSet, logic: Logic) -> Rules:
    """Store the patches that fire each rule most, one per image. Tuning has moved the rule from its first patches."""
    premises = Premises(rules.centres, rules.radii, logic)
    patch_examples, patch_boxes = rules.patch_examples.copy(), rules.patch_boxes.copy()
    for side, its_rules in zip(data.sides, (rules.slopes > 0, rules.slopes < 0), strict=True):
        images = data.first_images(side, BOOSTING_SAMPLE // 2)
        sample = data.examples.take(images)
        logs = premises.on_descriptors(sample.local)[:, its_rules]
        rows = data.examples.rows_of(images)[best_rows(logs, sample.offsets)]
        patch_examples[its_rules], patch_boxes[its_rules] = patches(data.examples, rows)
    return replace(rules, patch_examples=patch_examples, patch_boxes=patch_boxes)


def boost(votes: FloatArray, signs: FloatArray, weights: FloatArray, max_rules: int) -> FloatArray:
    """Return (candidates,): α of eqs. 15-18, from votes (images, candidates) in -1..1. At most `max_rules` are not 0.

    Each side has half of the weight in every round, so a rule gains nothing by voting for the larger side.
    """
    alphas = np.zeros(votes.shape[1])
    margins, sides = signs[:, None] * votes, (signs > 0).astype(np.intp)
    moments = np.stack([margins, votes, np.square(votes)])
    for round_ in range(ROUNDS):
        weights = _balanced(weights, sides)
        edges, means, squares = weights @ moments  # an edge is 1 - 2ε
        variances = squares - means * means + DAMPING
        allowed = (alphas == 0) if round_ < max_rules else (alphas > 0)
        best = (edges / np.sqrt(variances) * allowed).argmax()
        if allowed[best] and edges[best] > 1e-6:
            # Newton's step takes the place of eq. 17, which holds for votes of exactly ±1.
            alpha = LEARNING_RATE * edges[best] / variances[best]
            alphas[best] += alpha
            weights *= np.exp(-alpha * margins[:, best])
    return alphas


def _balanced(weights: FloatArray, sides: IntArray) -> FloatArray:
    """Scale the weights so that side 0 and side 1 each sum to 1/2."""
    return np.asarray(weights * (0.5 / np.bincount(sides, weights))[sides])


def _background(data: TrainingSet, side: IntArray, sample_size: int, rng: np.random.Generator) -> Background:
    rows = data.examples.rows_of(side)
    return Background.of(data.examples.local.take(rng.choice(rows, min(sample_size, len(rows)), replace=False), axis=0))
