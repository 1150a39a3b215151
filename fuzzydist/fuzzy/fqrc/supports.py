"""Trapezoids whose supports miss a stated share of a class's images, estimated from held-out values."""

from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.fqrc.trapezoids import Histograms, Trapezoids
from fuzzydist.options import MethodOptions

MIN_DEVIATION = 0.01  # copies of one image would otherwise leave a support of no width
OTHER_CLASS_LIKENESS = 0.45  # above this likeness, an example looks like that class
OUTLIER_DEVIATIONS, LEAST_FOR_OUTLIERS = 3.5, 20
MAD_TO_DEVIATION = 1.4826  # of a normal distribution
PRIOR_FREEDOM = 6  # the most degrees of freedom that the other classes' variance counts for


def lower_edge(values: FloatArray, distinct: int, miss_rate: float, peers: Sequence[FloatArray] = ()) -> float:
    """Return a bound that the next value falls below with probability `miss_rate`.

    The conformal quantile needs 1 / miss_rate values, and is stable from twice as many. With fewer, Student's
    prediction bound is used, which can lie below the smallest value. A few values may be close by chance, so their
    variance is shrunk toward that of the `peers`: other classes' values of the same attribute on their examples.
    Near copies add no certainty, so only the number of `distinct` values counts as the size of the sample.
    """
    from scipy.special import stdtrit

    count = distinct
    if count < 2:
        return -np.inf
    variances = [each.var(ddof=1) for each in peers if len(each) > 1]
    prior_freedom = min(PRIOR_FREEDOM, sum(len(each) - 1 for each in peers if len(each) > 1))
    squares = values.var() * count + (prior_freedom * np.mean(variances) if variances else 0)
    freedom = count - 1 + prior_freedom
    deviation = max(float(np.sqrt(squares / freedom)), MIN_DEVIATION)
    student = float(values.mean() + stdtrit(freedom, miss_rate) * deviation * np.sqrt(1 + 1 / count))
    quantile = float(np.quantile(values, miss_rate, method="weibull")) - MIN_DEVIATION / 10
    weight = min((count + 1) * miss_rate / 2, 1.0) if (count + 1) * miss_rate >= 1 else 0.0
    return weight * quantile + (1 - weight) * min(student, quantile)


def lower_edge_of_typicality(
    typicality: FloatArray, distinct: int, miss_rate: float, peers: Sequence[FloatArray]
) -> float:
    """Student's bound on the distances themselves would miss several times the stated share."""
    edge = lower_edge(-_log_distances(typicality), distinct, miss_rate, [-_log_distances(each) for each in peers])
    return 1 + MIN_DEVIATION - float(np.exp(-edge))


def _log_distances(typicality: FloatArray) -> FloatArray:
    """Distances have a long tail. Their logarithms are nearly normal."""
    return np.asarray(np.log(1 + MIN_DEVIATION - typicality))


def with_supports(histograms: Histograms, low: FloatArray, high: FloatArray, options: MethodOptions) -> Trapezoids:
    """Return trapezoids whose supports run from `low` to `high`. An infinite edge leaves that side open.

    A core covers the histogram's dominant bins, as in the paper, and extends halfway to each edge. With few
    examples the dominant bins lie almost anywhere, and a membership below 1 should mean a real doubt.
    """
    printed = Trapezoids.of(histograms, options.core_at_mean)
    if options.wide_support:
        width = histograms.edges[:, 1] - histograms.edges[:, 0]
        low, high = low - width, high + width
    a, b = (np.clip(printed.a, low, high) + low) / 2, (np.clip(printed.b, low, high) + high) / 2
    alpha = np.subtract(a, low, out=np.zeros(len(a)), where=np.isfinite(low))
    return Trapezoids(a, b, alpha, np.subtract(high, b, out=np.zeros(len(b)), where=np.isfinite(high)))


def outliers(typicality: FloatArray, distinct: int) -> BoolArray:
    """Mark the examples that lie much further from the rest of their class than the others do.

    A few of those would stretch a support until it lets foreign images in.
    """
    if distinct < LEAST_FOR_OUTLIERS:
        return np.zeros(len(typicality), bool)
    logs = _log_distances(typicality)
    excess = logs - np.median(logs)
    return np.asarray(excess > OUTLIER_DEVIATIONS * MAD_TO_DEVIATION * np.median(np.abs(excess)) + MIN_DEVIATION)


def mislabelled(likeness: FloatArray, truth: BoolArray, target: int) -> BoolArray:
    """Return (examples,): the target's positives that look like its negatives, and like a class they are not given.

    `likeness` is held out, and is (examples, classes) like `truth`. A few mislabelled examples would stretch a
    support until it rules nothing out. An example that is merely hard looks like no other class, and is not marked.
    """
    positive, target_likeness = truth[:, target], likeness[:, target]
    if positive.all():
        return ~positive
    like_another = ((likeness > OTHER_CLASS_LIKENESS) & ~truth).any(axis=1)
    suspect: BoolArray = positive & like_another & (target_likeness < np.quantile(target_likeness[~positive], 0.98))
    # If over a fifth are suspect, the labels are probably right and the class is just hard to tell from another.
    return suspect if suspect.sum() <= positive.sum() / 5 else np.zeros_like(suspect)
