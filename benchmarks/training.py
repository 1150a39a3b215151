"""Training as `fuzzydist train` does it, in one process and with no files."""

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, Features, IntArray
from fuzzydist.fuzzy.model import Ordering, Scorer, Scores, choose_examples, fit_class, fit_shared
from fuzzydist.options import Options, RankingOptions

DEFAULTS = Options()


def train_class(
    features: Features,
    truth: BoolArray,
    target: int,
    shared: Arrays,
    options: Options = DEFAULTS,
    stressed: BoolArray | None = None,
) -> Arrays:
    stressed = np.zeros(len(truth), bool) if stressed is None else stressed
    seed = options.seed + target
    rows = choose_examples(truth, target, stressed, np.random.default_rng(options.seed).permutation(len(truth)))
    return fit_class(features.take(rows), truth[rows], target, stressed[rows], shared, options, seed).arrays


def train(
    features: Features, truth: BoolArray, options: Options = DEFAULTS, ordering: Ordering | None = None
) -> Scorer:
    shared = fit_shared(features.vectors, truth, options, ordering)
    classes = [train_class(features, truth, target, shared, options) for target in range(truth.shape[1])]
    return Scorer(shared, classes, options, RankingOptions())


def top1(truth: BoolArray, found: Scores) -> float:
    """The share of images whose first possible class is true; an unknown image is wrong."""
    return float((truth[np.arange(len(truth)), found.order[:, 0]] & found.confidences.any(axis=1)).mean())


def best_scored(truth: BoolArray, found: Scores) -> float:
    return float(truth[np.arange(len(truth)), found.scores.argmax(axis=1)].mean())


def micro_f1(truth: BoolArray, tagged: BoolArray) -> float:
    return float(2 * (truth & tagged).sum() / (truth.sum() + tagged.sum()))


def draw(truth: BoolArray, per_class: int, seed: int) -> IntArray:
    """Return the numbers of `per_class` random examples of each class."""
    random = np.random.default_rng(seed)
    return np.unique([random.choice(np.flatnonzero(column), per_class, replace=False) for column in truth.T])
