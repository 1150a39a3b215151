"""Histograms, the 4-tuple fuzzy numbers read from them, and confidences; Lim et al., eqs. 7-12."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import Arrays, FloatArray, IntArray


@dataclass(frozen=True)
class Histograms:
    """One histogram per attribute, with equal bins from its least to its greatest value."""

    edges: FloatArray  # (attributes, bins + 1)
    counts: IntArray  # (attributes, bins)

    @classmethod
    def of(cls, values: FloatArray, bins: int) -> Self:
        """Count (examples, attributes) values; eq. 8 without its ceiling, which would leave one bin for [0, 1]."""
        values = values.astype(np.float64)
        low, high = values.min(axis=0), values.max(axis=0)
        span = np.where(high > low, high - low, 1.0)
        indices = np.minimum(((values - low) * bins / span).astype(np.int64), bins - 1)
        counts = np.bincount((indices + bins * np.arange(len(low))).ravel(), minlength=bins * len(low))
        edges = np.minimum(low[:, None] + (high - low)[:, None] * np.arange(bins + 1) / bins, high[:, None])
        edges[:, -1] = high
        return cls(edges, counts.reshape(-1, bins).astype(np.int32))

    def arrays(self) -> Arrays:
        return {"histograms.edges": self.edges, "histograms.counts": self.counts}


@dataclass(frozen=True)
class Trapezoids:
    """One fuzzy number per attribute: 1 on [a, b], falling to 0 over alpha and beta.

    An infinite b leaves a trapezoid open to the right.
    """

    a: FloatArray  # (attributes,), or (classes, attributes) as in eq. 7
    b: FloatArray
    alpha: FloatArray
    beta: FloatArray

    @classmethod
    def of(cls, histograms: Histograms, core_at_mean: bool = False, wide_support: bool = False) -> Self:
        """Span the core over the bins fuller than the mean (eq. 9), and the support over the data."""
        edges, counts = histograms.edges, histograms.counts
        mean = counts.sum(axis=1, keepdims=True) / np.count_nonzero(counts, axis=1, keepdims=True)
        dominant = counts >= mean if core_at_mean else counts > mean
        # If all filled bins have the same count, none is above the mean, and the core spans all bins.
        first, past = dominant.argmax(axis=1), counts.shape[1] - dominant[:, ::-1].argmax(axis=1)
        a, b = edges[np.arange(len(edges)), first], edges[np.arange(len(edges)), past]
        margin = edges[:, 1] - edges[:, 0] if wide_support else 0.0
        return cls(a, b, a - edges[:, 0] + margin, edges[:, -1] - b + margin)

    def table(self) -> FloatArray:
        """Return (4, attributes): a, b, alpha and beta. `Trapezoids(*table)` is the inverse."""
        return np.stack([self.a, self.b, self.alpha, self.beta])

    def __call__(self, values: FloatArray) -> FloatArray:
        """Return the membership of each value, broadcast against the parameters; eq. 10."""
        # A vertical side divides by zero: -inf outside it, and inf or NaN inside, which fmin turns into 1.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            rising = (values - (self.a - self.alpha)) / self.alpha
            falling = (self.b + self.beta - values) / self.beta
        inside = (values >= self.a) & (values <= self.b)
        return np.where(inside, 1.0, np.maximum(np.fmin(np.fmin(rising, falling), 1.0), 0.0))


def aggregate(memberships: FloatArray, summed: bool = False) -> FloatArray:
    """Return log P over the last axis: of the product (eq. 11), or of the mean if `summed`.

    The product itself underflows over hundreds of attributes.
    """
    with np.errstate(divide="ignore"):
        logs: FloatArray = np.log(memberships.mean(axis=-1)) if summed else np.einsum("...j->...", np.log(memberships))
    return logs


def confidences(log_products: FloatArray) -> FloatArray:
    """Return r from log P, both (images, classes); eq. 12. A row is zero where every class is ruled out."""
    possible = log_products > -np.inf
    best = np.where(possible.any(axis=1), log_products.max(axis=1), 0.0)[:, None]
    # The floor keeps a possible class above zero in 32 bits.
    products = np.exp(np.maximum(log_products - best, -60.0)) * possible
    shares: FloatArray = products / np.maximum(products.sum(axis=1, keepdims=True), 1.0)
    return shares.astype(np.float32)
