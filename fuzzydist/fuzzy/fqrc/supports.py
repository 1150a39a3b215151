"""Trapezoids whose supports miss a stated share of a class's own images, from held-out values."""

from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.fqrc.trapezoids import Histograms, Trapezoids
from fuzzydist.options import MethodOptions

LEAST_DEVIATION = 0.01  # copies of one image would otherwise leave a support of no width
CLAIMED_FROM = 0.45  # the likeness at which another class claims an example
BORROWED = 6  # the degrees of freedom that the other classes' scatter counts for


def lower_edge(values: FloatArray, miss_rate: float, others: Sequence[FloatArray] = ()) -> float:
    """Return a bound that the next value falls below with probability `miss_rate`.

    The conformal quantile needs 1 / miss_rate values, and is steady from twice as many. With fewer, Student's
    prediction bound reaches past the least one. A few values may lie close by chance, so their variance is
    drawn toward that of the `others`: the same attribute of other classes, on their own examples.
    """
    from scipy.special import stdtrit

    count = len(values)
    if count < 2:
        return -np.inf
    variances = [each.var(ddof=1) for each in others if len(each) > 1]
    borrowed = min(BORROWED, sum(len(each) - 1 for each in others if len(each) > 1))
    squares = values.var() * count + (borrowed * np.mean(variances) if variances else 0)
    freedom = count - 1 + borrowed
    deviation = max(float(np.sqrt(squares / freedom)), LEAST_DEVIATION)
    student = float(values.mean() + stdtrit(freedom, miss_rate) * deviation * np.sqrt(1 + 1 / count))
    quantile = float(np.quantile(values, miss_rate, method="weibull")) - LEAST_DEVIATION / 10
    trust = min((count + 1) * miss_rate / 2, 1.0) if (count + 1) * miss_rate >= 1 else 0.0
    return trust * quantile + (1 - trust) * min(student, quantile)


def with_supports(histograms: Histograms, low: FloatArray, high: FloatArray, options: MethodOptions) -> Trapezoids:
    """Return trapezoids whose supports run from `low` to `high`; an infinite edge leaves that side open.

    A core covers the histogram's dominant bins, as in the paper, and half of the way on to each edge: with
    few examples those bins lie almost anywhere, and a membership below 1 should mean a real doubt.
    """
    printed = Trapezoids.of(histograms, options.core_at_mean)
    if options.wide_support:
        width = histograms.edges[:, 1] - histograms.edges[:, 0]
        low, high = low - width, high + width
    a, b = (np.clip(printed.a, low, high) + low) / 2, (np.clip(printed.b, low, high) + high) / 2
    alpha = np.subtract(a, low, out=np.zeros(len(a)), where=np.isfinite(low))
    return Trapezoids(a, b, alpha, np.subtract(high, b, out=np.zeros(len(b)), where=np.isfinite(high)))


def mislabelled(likeness: FloatArray, truth: BoolArray, target: int) -> BoolArray:
    """Mark the target's examples that look like its negatives, and like a class that they are not given.

    `likeness` is held out, and (examples, classes) like `truth`. A few of these would stretch a support until
    it rules nothing out. An example that is merely hard belongs to no other class, and stays.
    """
    positive, own = truth[:, target], likeness[:, target]
    if positive.all():
        return ~positive
    claimed = ((likeness > CLAIMED_FROM) & ~truth).any(axis=1)
    suspect: BoolArray = positive & claimed & (own < np.quantile(own[~positive], 0.98))
    # So many are no slip of the hand: the class is just hard to tell from another.
    return suspect if suspect.sum() <= positive.sum() / 5 else np.zeros_like(suspect)
