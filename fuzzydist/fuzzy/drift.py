"""How far a batch of images lies from a baseline of earlier ones, judged by their vectors alone.

Images of another collection are far from every image of the baseline. Blurred ones are not, as they show the usual
things. But they all differ from the baseline in one direction, whatever they show. So there are two tests.
"""

import numpy as np

from fuzzydist.fuzzy.copies import COUNTING_REACH, find_copies
from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.fuzzy.space import column_spreads, squared_lengths

LEAST_BASELINE = 40  # images, with each group of near copies counted once
LEAST_BATCH = 30
WARNING_SHARE = 0.35
USUAL = 0.95  # the share of the baseline's own images that pass each test
NEIGHBOURS = 5
MEAN_ERROR = 0.35  # over the size of the baseline: the cosine that its error alone gives to two residuals
RIDGE = 0.15
ALIKE = 0.3  # the share of a batch that is taken to show what one of its images shows


def distinct_images(vectors: FloatArray, kept: int = 0) -> FloatArray:
    """Keep the first `kept` images, and one of each other group of near copies. Bursts make the usual look narrow."""
    if len(vectors) < 2:
        return vectors
    groups = find_copies(vectors, np.ones((len(vectors), 1), bool), reach=COUNTING_REACH)
    return vectors[np.union1d(np.arange(kept), np.unique(groups, return_index=True)[1])]


def drift_share(baseline: FloatArray, batch: FloatArray) -> float | None:
    """Return the share of the batch that fails the worse of the two tests, or None if the baseline is too small.

    The baseline must have only `distinct_images`.
    """
    if len(baseline) < LEAST_BASELINE:
        return None
    baseline = baseline.astype(np.float64)
    centre, spread = baseline.mean(axis=0), column_spreads(baseline)
    known, new = (baseline - centre) / spread, (batch - centre) / spread
    among_known = _squared_distances(known, known)
    np.fill_diagonal(among_known, np.inf)
    is_far = _remoteness(_squared_distances(new, known)) > np.quantile(_remoteness(among_known), USUAL)

    known_residuals, new_residuals = _residuals(known, new)
    among_new = _squared_distances(new, new)
    # Images of one subject share more than a blur. So each image is compared with those that show something else.
    reach = np.maximum(np.quantile(among_new, ALIKE, axis=1, keepdims=True), np.median(among_known.min(axis=1)))
    partners = among_new > reach
    directions = partners @ new_residuals
    # The error of a small baseline's own mean is in all new residuals, and would pass for a shift.
    along = np.einsum("ij,ij->i", directions, new_residuals) - MEAN_ERROR * partners.sum(axis=1) / len(known)
    is_shifted = along > np.quantile(directions @ known_residuals.T, USUAL, axis=1)
    return float(max(is_far.mean(), is_shifted.mean()))


def _squared_distances(points: FloatArray, others: FloatArray) -> FloatArray:
    distances: FloatArray = squared_lengths(points)[:, None] + squared_lengths(others) - 2 * points @ others.T
    return distances


def _remoteness(squared_distances: FloatArray) -> FloatArray:
    mean: FloatArray = np.partition(squared_distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS].mean(axis=1)
    return mean


def _residuals(known: FloatArray, new: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the direction of what a ridge regression on the known images leaves of each of them, and of each new one.

    A known image is left out of its own regression. The 1 in each product is the regression's constant.
    """
    weights = np.linalg.solve(known @ known.T + 1 + RIDGE * np.eye(len(known)), known)
    left = weights, new - (new @ known.T + 1) @ weights  # a row of `weights` is its image's residual, scaled
    first, second = (each / np.maximum(np.linalg.norm(each, axis=1, keepdims=True), 1e-12) for each in left)
    return first, second
