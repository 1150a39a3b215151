"""Candidate rules: a drawn descriptor, its neighbours in other images, and fuzzy sets that fit them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import Features, FloatArray, IntArray
from fuzzydist.fuzzy.rules.memberships import LN2, Logic

SHRINKAGE = 0.5  # added to each variance, as a share of their mean
NEAREST_SHARE = 0.25  # of the images; the rest may well not show the thing at all
LEAST_NEIGHBOURS = 4
SHARPNESS = 11.0  # k in exp(-k |x - m|²), for descriptors of length 1


@dataclass(frozen=True)
class Background:
    """What the other side's descriptors look like."""

    mean: FloatArray  # (dimensions,)
    variances: FloatArray  # (dimensions,)
    precision: FloatArray  # (dimensions, dimensions): the inverse of the shrunk covariance

    @classmethod
    def of(cls, sample: FloatArray) -> Self:
        mean = sample.mean(axis=0)
        centred = sample - mean
        covariance = centred.T @ centred / len(sample)
        covariance[np.diag_indices(len(mean))] += SHRINKAGE * np.trace(covariance) / len(mean) + 1e-6
        return cls(mean, covariance.diagonal(), np.linalg.inv(covariance))


@dataclass(frozen=True)
class Proposals:
    centres: FloatArray  # (candidates, dimensions)
    radii: FloatArray  # (candidates, 1) or (candidates, dimensions)
    rows: IntArray  # (candidates, neighbours): the descriptors that each was built from, nearest first


def propose(own: Features, seeds: IntArray, background: Background, logic: Logic) -> Proposals:
    """Build one rule around each of the descriptors `own.local[seeds]`; steps 2 and 3 of the paper."""
    likeness = own.local @ ((own.local[seeds] - background.mean) @ background.precision).T
    rows = best_rows(likeness, own.offsets)[:, : max(LEAST_NEIGHBOURS, int(NEAREST_SHARE * len(own)))]  # eq. 7
    neighbours = own.local[rows]
    means = neighbours.mean(axis=1)
    if logic.t_norm == "min":  # one dimension decides, so each needs a radius that suits it
        return Proposals(means, 2 * np.sqrt(neighbours.var(axis=1) + background.variances), rows)
    radii = np.full((len(seeds), 1), (LN2 / SHARPNESS) ** 0.5)
    return Proposals(_telling_direction(means, background), radii, rows)


def best_rows(values: FloatArray, offsets: IntArray) -> IntArray:
    """Return (columns, images) from (descriptors, columns): each image's row of the highest value, best first."""
    rows = np.stack([start + values[start:stop].argmax(axis=0) for start, stop in pairwise(offsets)])
    order = np.argsort(-np.take_along_axis(values, rows, axis=0), axis=0, kind="stable")
    return np.take_along_axis(rows, order, axis=0).T


def _telling_direction(means: FloatArray, background: Background) -> FloatArray:
    """Return centres of length 1, moved from `means` to where they best part their neighbours from the rest.

    Among descriptors of length 1, a round Gaussian depends only on the dot product with its centre. So the
    best centre is Fisher's discriminant.
    """
    directions = (means - background.mean) @ background.precision
    return np.asarray(directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-12))
