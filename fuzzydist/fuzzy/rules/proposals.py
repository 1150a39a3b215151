"""Candidate rules. Each starts from a random descriptor, and is fitted to its neighbours in other images."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.rules.base import Rules, TrainingSet, patches
from fuzzydist.fuzzy.rules.memberships import LN2, Logic

SHRINKAGE = 0.5  # added to each variance, as a share of their mean
NEAREST_SHARE = 0.25  # of the images give a neighbour; the others may not show the object at all
MIN_NEIGHBOURS = 4
MAX_SEARCHED = 3_000  # descriptors among which neighbours are sought, to bound time and memory
INITIAL_GAMMA = 11.0  # γ in exp(-γ |x - m|²), for descriptors of length 1


@dataclass(frozen=True)
class Background:
    """The distribution of the descriptors that a rule should not fire on: those of the other side."""

    mean: FloatArray  # (dimensions,)
    variances: FloatArray  # (dimensions,)
    precision: FloatArray  # (dimensions, dimensions): the inverse of the shrunk covariance

    @classmethod
    def of(cls, sample: FloatArray) -> Self:
        from scipy.linalg import get_lapack_funcs

        mean = sample.mean(axis=0)
        centred = sample - mean
        covariance = centred.T @ centred / len(sample)
        covariance[np.diag_indices(len(mean))] += SHRINKAGE * np.trace(covariance) / len(mean) + 1e-6
        # Inverting through Cholesky's factor in float32 is several times as fast, and the shrinkage makes it safe.
        factorise, invert = get_lapack_funcs(("potrf", "potri"), [covariance])
        upper = invert(factorise(covariance.T)[0], overwrite_c=True)[0]
        return cls(mean, covariance.diagonal(), upper + np.triu(upper, 1).T)


def propose(
    data: TrainingSet, side: IntArray, background: Background, count: int, logic: Logic, rng: np.random.Generator
) -> Rules:
    """Return up to `count` rules that describe the images in `side`; steps 2 and 3 of the paper.

    Their importances, thresholds and slopes are all 1, and remain to be fitted.
    """
    images = data.first_images(side, MAX_SEARCHED)
    sample = data.examples.take(images)
    chances = np.repeat(data.weights[images], sample.counts)
    seeds = rng.choice(len(chances), min(count, len(chances)), replace=False, p=chances / chances.sum())
    similarities = sample.local @ ((sample.local[seeds] - background.mean) @ background.precision).T
    rows = best_rows(similarities, sample.offsets)[:, : max(MIN_NEIGHBOURS, int(NEAREST_SHARE * len(sample)))]  # eq. 7
    neighbours = sample.local[rows]
    centres, ones = neighbours.mean(axis=1), np.ones(len(seeds))
    if logic.t_norm == "min":  # a single dimension decides the activation, so each needs a radius that suits it
        radii = 2 * np.sqrt(neighbours.var(axis=1) + background.variances)
    else:
        centres, radii = _fisher_directions(centres, background), np.full((len(seeds), 1), (LN2 / INITIAL_GAMMA) ** 0.5)
    return Rules(centres, radii, ones, ones, ones, *patches(data.examples, data.examples.rows_of(images)[rows]))


def best_rows(values: FloatArray, offsets: IntArray) -> IntArray:
    """Return (columns, images): the row of each image's highest value, best first, from (descriptors, columns)."""
    rows = np.stack([start + values[start:stop].argmax(axis=0) for start, stop in pairwise(offsets)])
    order = np.argsort(-np.take_along_axis(values, rows, axis=0), axis=0, kind="stable")
    return np.take_along_axis(rows, order, axis=0).T


def _fisher_directions(means: FloatArray, background: Background) -> FloatArray:
    """Return (rules, dimensions): the unit vectors that best separate each of the `means` from the background.

    Among descriptors of length 1, a round Gaussian depends only on the dot product with its centre. So the
    best centre is Fisher's discriminant.
    """
    directions = (means - background.mean) @ background.precision
    return np.asarray(directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-12))
