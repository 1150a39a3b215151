"""The default way to learn a rule base: boosting over images, with one rule for each round."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.merge import sigmoid
from fuzzydist.fuzzy.rules.base import Rules, TrainingSet, patches, soft_votes
from fuzzydist.fuzzy.rules.covariance import Covariance
from fuzzydist.fuzzy.rules.memberships import LN2, Logic, Premises
from fuzzydist.fuzzy.rules.tuning import MAX_GAMMA, tune

SAMPLE = 12_000  # descriptors that one rule base is learnt from; this bounds time and memory
MIN_RULES, MAX_RULES = 3, 20  # between these, their number grows with the root of the descriptors per dimension
MANY_DESCRIPTORS = 16  # per dimension; with fewer on either side, rules against the class would overfit
STEPS = 20  # that the rules share; in a step, one moves toward the descriptors that fire it most
REPULSION = 0.5  # of the other side's descriptors, against an attraction of 1
SHARPNESS = 2.0  # the change of a rule's log activation for one standard deviation of the descriptors


def learn_rules(data: TrainingSet, logic: Logic, rng: np.random.Generator) -> Rules:
    positives = data.first_images(data.positives, SAMPLE // 2)
    images = np.concatenate([positives, data.first_images(data.negatives, SAMPLE - data.descriptors_of(positives))])
    sample, signs = data.examples.take(images), np.where(np.arange(len(images)) < len(positives), 1.0, -1.0)
    count = int(np.clip(2 * np.sqrt(data.descriptors_per_dimension), MIN_RULES, MAX_RULES))
    # Of the negatives alone, or it would mute the very things that the positives show.
    descriptor_weights, first_negative = np.repeat(data.weights[images], sample.counts), sample.offsets[len(positives)]
    covariance = Covariance.of(sample.local[first_negative:], descriptor_weights[first_negative:])
    margins, found = np.zeros(len(images)), []
    for number in range(count):
        # Logistic boosting (Friedman et al., 2000) never raises an image above its own weight, as eq. 18 would.
        weights = _balanced(data.weights[images] * sigmoid(-margins), signs)
        side = -1 if number % 2 and data.descriptors_per_dimension >= MANY_DESCRIPTORS else 1
        centre, radii, logs = _premise(sample, weights * side * signs, covariance, logic, max(STEPS // count, 2))
        threshold = weights @ logs / 2  # halfway between the two sides' means
        slope = side / np.maximum(np.sqrt(weights @ np.square(logs - threshold) / 2), 1e-3)
        votes = signs * (2 * soft_votes(logs, threshold, slope) - 1)
        # Newton's step takes the place of eq. 17, which holds for votes of exactly ±1.
        if (alpha := weights @ votes / np.maximum(weights @ np.square(votes), 1e-6)) > 1e-3:
            margins += alpha * votes
            found.append((centre, radii, alpha, threshold, slope))
    if not found:
        return Rules.empty(sample.local.shape[1])
    centres, radii, alphas, thresholds, slopes = map(np.array, zip(*found, strict=True))
    no_patches = patches(sample, np.zeros((len(found), 0), np.intp))
    rules = Rules(centres, radii, alphas / alphas.sum(), thresholds, slopes, *no_patches)
    if logic == Logic("product", "gaussian"):
        rules = tune(rules, data, covariance, rng)
    rows = _best_rows(Premises(rules.centres, rules.radii, logic), sample, rules.slopes[:, None] * signs > 0)
    patch_examples, patch_boxes = patches(data.examples, np.where(rows < 0, -1, data.examples.rows_of(images)[rows]))
    return replace(rules, patch_examples=patch_examples, patch_boxes=patch_boxes)


def _premise(
    sample: Features, pulls: FloatArray, covariance: Covariance, logic: Logic, steps: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return one rule's centre, its radii and its (images,) log activations; steps 2 and 3 of the paper.

    `pulls` are the images' weights: positive for those that the rule should describe, and negative for the others.
    Among descriptors of length 1, a round Gaussian depends only on the dot product with its centre, so the best
    centre is Fisher's discriminant. At first all of an image's descriptors count alike. Then those count most that
    fire the rule most, which are the paper's nearest neighbours (eq. 7).
    """
    local, starts, counts = sample.local, sample.offsets[:-1], sample.counts
    pulls = np.where(pulls > 0, pulls, REPULSION * pulls).astype(np.float32)
    activations = np.ones(len(local), np.float32)
    for _ in range(steps):
        shares = activations * np.repeat(pulls / np.add.reduceat(activations, starts), counts)
        difference = shares @ local - pulls.sum() * covariance.mean
        direction = covariance.precision @ difference
        length = max(float(np.linalg.norm(direction)), 1e-6)
        gamma = min(SHARPNESS * length / np.sqrt(max(direction @ difference, 1e-12)) / 2, MAX_GAMMA)
        centre = direction / length
        activations = np.exp(np.float32(2 * gamma) * (local @ centre))
    radii = np.array([np.sqrt(LN2 / gamma)])
    if logic.t_norm == "min":  # a single dimension decides the activation, so each needs a radius that suits it
        centre = np.average(local, axis=0, weights=np.maximum(shares, 0))
        variances = np.average(np.square(local - centre), axis=0, weights=np.maximum(shares, 0))
        radii = 2 * np.sqrt(variances + covariance.variances)
    return centre, radii, Premises(centre[None], radii[None], logic).on_images(local, sample.offsets)[:, 0]


def _balanced(weights: FloatArray, signs: FloatArray) -> FloatArray:
    """Let each side's weights sum to 1, so that a rule gains nothing by voting for the larger side."""
    sides = (signs > 0).astype(np.intp)
    return np.asarray(weights / np.bincount(sides, weights)[sides])


def _best_rows(premises: Premises, sample: Features, described: BoolArray) -> IntArray:
    """Return (rules, images): the row of each image's descriptor that fires a rule most, best first.

    `described` marks the images of each rule's own side. The others come last, as -1.
    """
    logs = premises.on_descriptors(sample.local)
    rows = np.stack([start + logs[start:stop].argmax(axis=0) for start, stop in pairwise(sample.offsets)], axis=1)
    best = np.where(described, np.take_along_axis(logs.T, rows, axis=1), -np.inf)
    return np.take_along_axis(np.where(described, rows, -1), np.argsort(-best, axis=1, kind="stable"), axis=1)
