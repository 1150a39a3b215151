"""Training and scoring of the merged classifier: arrays in, arrays out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.options import Options, RankingOptions
from fuzzydist.fuzzy.ranking import alpha_cut, rank
from fuzzydist.fuzzy.relative import Ordering, fit_rankers
from fuzzydist.fuzzy.trapezoids import Histograms, Trapezoids, confidences, log_product

__all__ = [
    "MAX_NEGATIVES",
    "MAX_POSITIVES",
    "Ordering",
    "Scorer",
    "choose_examples",
    "fit_class",
    "fit_shared",
]

MAX_POSITIVES = 400
MAX_NEGATIVES = 1200


@dataclass(frozen=True)
class ClassFit:
    arrays: Arrays
    held_out: FloatArray
    tagged: BoolArray


@dataclass(frozen=True)
class Scores:
    scores: FloatArray
    confidences: FloatArray
    order: IntArray
    tagged: BoolArray


def choose_examples(positive: BoolArray, stressed: BoolArray, seed: int) -> IntArray:
    """Return the sorted numbers of the examples that one class trains on."""
    keys = np.random.default_rng(seed).random(len(positive)) - stressed
    sides = ((np.flatnonzero(positive), MAX_POSITIVES), (np.flatnonzero(~positive), MAX_NEGATIVES))
    return np.sort(np.concatenate([side[np.argsort(keys[side])[:cap]] for side, cap in sides]))


def fit_shared(
    vectors: FloatArray, truth: BoolArray, options: Options, ordering: Ordering | None = None
) -> Arrays:
    centre = vectors.mean(axis=0)
    spread = np.sqrt(((vectors - centre) ** 2).sum(axis=1).mean()) or 1.0
    shared = {"space.centre": centre, "space.spread": np.array([spread])}
    return shared | (fit_rankers(vectors, truth, ordering, options.seed) if ordering else {})


def fit_class(
    examples: Features,
    truth: BoolArray,
    target: int,
    stressed: BoolArray,
    shared: Arrays,
    options: Options,
    seed: int,
) -> ClassFit:
    positive = truth[:, target]
    points = (examples.vectors - shared["space.centre"]) / shared["space.spread"]
    inverse = np.linalg.inv(points @ points.T + 1 + np.eye(len(points)))
    dual = inverse @ positive
    held = positive - dual / np.diag(inverse)
    edge = np.quantile(held[positive], options.miss_rate)
    arrays = {
        "likeness.weights": np.append(dual @ points, dual.sum()),
        "trapezoids": np.array([[edge + 0.3], [np.inf], [0.3], [0]]),
    } | Histograms.of(held[positive, None], options.bins).arrays()
    return ClassFit(arrays, 1 / (1 + np.exp(5 - 10 * held)), (held > 0.5) & (held > edge))


def too_small(arrays: Arrays) -> bool:
    """Whether a class has too few examples to catch foreign images."""
    return bool(arrays["histograms.counts"][0].sum() < 20)


def refresh_is_due(shared: Arrays, examples: int, classes: int) -> bool:
    """Whether the model now has so many more examples or classes that fitting `shared` again is worth it."""
    return False


class Scorer:
    needs_local = False

    def __init__(
        self, shared: Arrays, classes: Sequence[Arrays], options: Options, ranking: RankingOptions
    ) -> None:
        self.shared, self.ranking = shared, ranking
        self.weights = np.stack([each["likeness.weights"] for each in classes], axis=1)
        self.trapezoids = Trapezoids(*np.stack([each["trapezoids"] for each in classes], axis=1))

    def __call__(self, features: Features) -> Scores:
        points = (features.vectors - self.shared["space.centre"]) / self.shared["space.spread"]
        values = points @ self.weights[:-1] + self.weights[-1]
        shares = alpha_cut(
            confidences(log_product(self.trapezoids(values[..., None]))), self.ranking.alpha_cut
        )
        scores = (1 / (1 + np.exp(5 - 10 * values))).astype(np.float32)
        return Scores(scores, shares, rank(shares, values), (scores > 0.5) & (shares > 0))
