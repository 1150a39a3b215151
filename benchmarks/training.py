"""Training as `fuzzydist train` does it, in one process and with no files."""

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, Features, IntArray
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.sampling import choose_examples
from fuzzydist.fuzzy.scorer import Scorer, Scores
from fuzzydist.options import MethodOptions, RankingOptions

DEFAULTS = MethodOptions()


def train_class(
    features: Features,
    truth: BoolArray,
    target: int,
    shared: Arrays,
    options: MethodOptions = DEFAULTS,
    corrected: BoolArray | None = None,
) -> Arrays:
    corrected = np.zeros(len(truth), bool) if corrected is None else corrected
    seed = options.seed + target
    rows = choose_examples(truth, target, corrected, np.random.default_rng(options.seed).permutation(len(truth)))
    examples = ClassExamples(features.take(rows), truth[rows], target, corrected[rows])
    return method_of(options).fit_class(examples, shared, seed).arrays


def train(
    features: Features, truth: BoolArray, options: MethodOptions = DEFAULTS, ordering: Ordering | None = None
) -> Scorer:
    shared = method_of(options).fit_shared(features.vectors, truth, ordering)
    classes = [train_class(features, truth, target, shared, options) for target in range(truth.shape[1])]
    return method_of(options).scorer(shared, classes, RankingOptions())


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
