"""Trapezoids whose supports miss a stated share of a class's own images, from held-out values."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.options import Options
from fuzzydist.fuzzy.trapezoids import Histograms, Trapezoids

LEAST_DEVIATION = 0.01  # copies of one image would otherwise leave a support of no width


def lower_edge(values: FloatArray, miss_rate: float) -> float:
    """Return a bound that the next value falls below with probability `miss_rate`.

    The conformal quantile needs 1 / miss_rate values, and is steady from twice as many. With fewer, Student's
    prediction bound reaches past the least one.
    """
    from scipy.special import stdtrit

    count = len(values)
    if count < 2:
        return -np.inf
    deviation = max(float(values.std(ddof=1)), LEAST_DEVIATION)
    student = float(values.mean() + stdtrit(count - 1, miss_rate) * deviation * np.sqrt(1 + 1 / count))
    quantile = float(np.quantile(values, miss_rate, method="weibull")) - LEAST_DEVIATION / 10
    trust = min((count + 1) * miss_rate / 2, 1.0) if (count + 1) * miss_rate >= 1 else 0.0
    return trust * quantile + (1 - trust) * min(student, quantile)


def with_supports(histograms: Histograms, low: FloatArray, high: FloatArray, options: Options) -> Trapezoids:
    """Take each core from the histogram as the paper does, and let the support run from `low` to `high`.

    An infinite edge leaves that side open.
    """
    printed = Trapezoids.of(histograms, options.core_at_mean)
    if options.wide_support:
        width = histograms.edges[:, 1] - histograms.edges[:, 0]
        low, high = low - width, high + width
    left, right = np.isfinite(low), np.isfinite(high)
    a = np.where(left, np.clip(printed.a, low, high), -np.inf)
    b = np.where(right, np.clip(printed.b, low, high), np.inf)
    alpha = np.subtract(a, low, out=np.zeros(len(a)), where=left)
    return Trapezoids(a, b, alpha, np.subtract(high, b, out=np.zeros(len(b)), where=right))


def mislabelled(likeness: FloatArray, truth: BoolArray, target: int) -> BoolArray:
    """Mark the target's examples that look like its negatives, and like sound examples of a class they lack.

    `likeness` is held out, and (examples, classes) like `truth`. A few of these would stretch a support until
    it rules nothing out. An example that is merely hard belongs to no other class, and stays.
    """
    positive, own = truth[:, target], likeness[:, target]
    if positive.all():
        return ~positive
    suspect: BoolArray = positive & (own < np.quantile(own[~positive], 0.9))
    claimed = np.zeros(len(truth), bool)
    for other in np.flatnonzero(
        ((likeness[suspect] > 0.5) & ~truth[suspect] & truth.any(axis=0)).any(axis=0)
    ):
        sound = max(float(np.quantile(likeness[truth[:, other], other], 0.1)), 0.5)
        claimed |= (likeness[:, other] > sound) & ~truth[:, other]
    suspect &= claimed
    # So many are no slip of the hand: the class is just hard to tell from another.
    return suspect & (suspect.sum() <= positive.sum() / 5)
