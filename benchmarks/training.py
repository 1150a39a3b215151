"""Training as `fuzzydist train` does it, in one process and with no files."""

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, Features, IntArray
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.methods.base import ClassFit, Method, SharedExamples
from fuzzydist.fuzzy.methods.figures import CollectionBounds, collection_bounds
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.sampling import Sampler, class_examples
from fuzzydist.fuzzy.scorer import Scorer, Scores
from fuzzydist.options import MethodOptions, RankingOptions

DEFAULTS = MethodOptions()


def fit_class(
    features: Features,
    truth: BoolArray,
    target: int,
    shared: Arrays,
    options: MethodOptions = DEFAULTS,
    corrected: BoolArray | None = None,
    background: Features | None = None,
    groups: IntArray | None = None,
    sampler: Sampler | None = None,
    method: Method | None = None,
) -> tuple[ClassExamples, ClassFit]:
    corrected = np.zeros(len(truth), bool) if corrected is None else corrected
    sample = (sampler or sampler_of(features, truth, options))(target, corrected)
    rows = sample.rows
    stated = None if groups is None else groups[rows]
    examples = class_examples(features.take(rows), truth[rows], target, corrected[rows], background, stated)
    return examples, (method or method_of(options)).fit_class(examples, shared, options.seed + target)


def sampler_of(features: Features, truth: BoolArray, options: MethodOptions = DEFAULTS) -> Sampler:
    order = np.random.default_rng(options.seed).permutation(len(truth))
    return Sampler(truth, order, lambda rows: features.vectors[rows])


def train_class(
    features: Features,
    truth: BoolArray,
    target: int,
    shared: Arrays,
    options: MethodOptions = DEFAULTS,
    corrected: BoolArray | None = None,
) -> Arrays:
    return fit_class(features, truth, target, shared, options, corrected)[1].arrays


def train(
    features: Features, truth: BoolArray, options: MethodOptions = DEFAULTS, ordering: Ordering | None = None
) -> Scorer:
    return train_with_figures(features, truth, options, ordering)[0]


def train_with_figures(
    features: Features,
    truth: BoolArray,
    options: MethodOptions = DEFAULTS,
    ordering: Ordering | None = None,
    background: Features | None = None,
    groups: IntArray | None = None,
) -> tuple[Scorer, list[CollectionBounds | None]]:
    """Return the scorer, and the bounds that `train` would print for each class."""
    method, unlabelled = method_of(options), background.vectors if background else None
    shared = method.fit_shared(SharedExamples(features.vectors, truth, ordering, groups, unlabelled))
    classes, figures, sampler = [], [], sampler_of(features, truth, options)
    for target in range(truth.shape[1]):
        examples, fit = fit_class(features, truth, target, shared, options, None, background, groups, sampler, method)
        classes.append(fit.arrays)
        figures.append(collection_bounds(examples, fit))
    return method.scorer(shared, classes, RankingOptions()), figures


def top1(truth: BoolArray, found: Scores) -> float:
    """The share of images whose label is true; an unknown image is wrong."""
    return float((truth & found.is_label).any(axis=1).mean())


def best_scored(truth: BoolArray, found: Scores) -> float:
    return float(truth[np.arange(len(truth)), found.scores.argmax(axis=1)].mean())


def micro_f1(truth: BoolArray, tagged: BoolArray) -> float:
    return float(2 * (truth & tagged).sum() / (truth.sum() + tagged.sum()))


def draw(truth: BoolArray, per_class: int, seed: int) -> IntArray:
    """Return the numbers of `per_class` random examples of each class."""
    random = np.random.default_rng(seed)
    return np.unique([random.choice(np.flatnonzero(column), per_class, replace=False) for column in truth.T])
