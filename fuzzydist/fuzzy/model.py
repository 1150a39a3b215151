"""Training of a model's shared part and of each class: arrays in, arrays out."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy import merge
from fuzzydist.fuzzy.attributes import MAX_PROTOTYPES, fit_likeness, fit_typicality
from fuzzydist.fuzzy.explanation import Explanation
from fuzzydist.fuzzy.features import Arrays, BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.options import Options
from fuzzydist.fuzzy.precedence import record_examples
from fuzzydist.fuzzy.relative import Ordering, fit_rankers, held_out_relative_values
from fuzzydist.fuzzy.rules import fit_rules
from fuzzydist.fuzzy.scorer import Scorer, Scores, printed_values
from fuzzydist.fuzzy.space import MAX_LANDMARKS, Space, check_vectors, take_turns
from fuzzydist.fuzzy.supports import lower_edge, mislabelled, with_supports
from fuzzydist.fuzzy.trapezoids import Histograms, Trapezoids, aggregate

__all__ = [
    "ENOUGH_EXAMPLES",
    "MAX_NEGATIVES",
    "MAX_POSITIVES",
    "ClassFit",
    "Explanation",
    "Ordering",
    "Scorer",
    "Scores",
    "choose_examples",
    "fit_class",
    "fit_shared",
    "refresh_is_due",
    "too_small",
]

MAX_POSITIVES = 400
MAX_NEGATIVES = 1400
ENOUGH_EXAMPLES = 20  # to catch most foreign images
# Shares of the miss rate. A miss by typicality mostly leaves the image unknown, so it gets the smaller one.
TYPICALITY_SHARE = 0.25
RELATIVE_SHARE = 0.25
PRINTED_FOLDS = 10


@dataclass(frozen=True)
class ClassFit:
    arrays: Arrays  # the class's file
    held_out: FloatArray  # (examples,): each example's score when it is held out
    tagged: BoolArray  # (examples,): whether it is then tagged


def choose_examples(
    positive: BoolArray, stressed: BoolArray, seed: int, truth: BoolArray | None = None
) -> IntArray:
    """Return the sorted numbers of the examples that one class trains on.

    Corrections come first, and fill up to half of a side that overflows. Given the (examples, classes)
    `truth`, the other classes take turns among the negatives, so that a huge one crowds none out.
    """
    random = np.random.default_rng(seed)
    chosen = []
    for side, cap in ((positive, MAX_POSITIVES), (~positive, MAX_NEGATIVES)):
        rows = random.permutation(np.flatnonzero(side))
        first = rows[stressed[rows]][: cap // 2]
        rest = rows[~np.isin(rows, first)]
        if truth is not None and side is not positive and len(rows) > cap:
            rest = take_turns(rest, truth)
        chosen += [first, rest[: cap - len(first)]]
    return np.sort(np.concatenate(chosen))


def fit_shared(
    vectors: FloatArray, truth: BoolArray, options: Options, ordering: Ordering | None = None
) -> Arrays:
    """Fit what all classes have in common, on (examples, length) vectors and (examples, classes) truth."""
    _check(options)
    check_vectors(vectors)
    if len(vectors) == 0 or truth.ndim != 2 or len(truth) != len(vectors):
        raise ValueError(
            f"expected some examples and a row of labels for each, found {len(vectors)} and {len(truth)}"
        )
    shared: Arrays = {"fitted.shape": np.array([*vectors.shape, truth.shape[1]], np.int64)}
    if options.method != "rules" and not options.paper:
        shared |= Space.fit(vectors, truth, options.seed).arrays()
    if ordering:
        if options.method == "rules":
            raise ValueError("the rules use no attributes: choose the method fqrc or merged")
        shared |= fit_rankers(vectors, truth, ordering, options.seed, held_out=not options.paper)
    return _contiguous(shared)


def fit_class(
    examples: Features,
    truth: BoolArray,
    target: int,
    stressed: BoolArray,
    shared: Arrays,
    options: Options,
    seed: int,
) -> ClassFit:
    """Learn column `target` of the (examples, classes) truth. `stressed` marks the user's corrections."""
    _check(options)
    check_vectors(examples.vectors, int(shared["fitted.shape"][1]))
    positive = truth[:, target]
    if not positive.any():
        raise ValueError("expected at least one example of the class, found none")
    if options.method == "rules" and len(examples.local) == 0:
        raise ValueError(
            "the rules need local descriptors, and these examples have none: choose the method fqrc"
        )
    if options.paper:
        fit = _fit_as_printed(examples, positive, stressed, shared, options, seed)
    else:
        fit = _fit_default(examples, truth, target, stressed, shared, options, seed)
    arrays = _contiguous(fit.arrays | record_examples(examples.vectors, truth, target))
    return ClassFit(arrays, fit.held_out.astype(np.float32), fit.tagged)


def too_small(arrays: Arrays) -> bool:
    """Whether a class has too few examples for its typicality to catch most foreign images."""
    return "typicality.prototypes" in arrays and len(arrays["examples.positive"]) < ENOUGH_EXAMPLES


def refresh_is_due(shared: Arrays, examples: int, classes: int) -> bool:
    """Whether a model that now has this many examples and classes would gain from training afresh.

    It would once a quarter of its classes came later, whose images the others may tag; or once its examples
    have doubled, if it began with too few to fill its landmarks.
    """
    first_examples, _, first_classes = shared["fitted.shape"].tolist()
    outgrown = "space.centre" in shared and first_examples < MAX_LANDMARKS and examples >= 2 * first_examples
    return bool(outgrown or 3 * classes >= 4 * first_classes)


def _fit_default(
    examples: Features,
    truth: BoolArray,
    target: int,
    stressed: BoolArray,
    shared: Arrays,
    options: Options,
    seed: int,
) -> ClassFit:
    positive, described = truth[:, target], np.diff(examples.offsets) > 0
    arrays: Arrays = {}
    raw = np.zeros(len(examples))
    if options.method != "fqrc" and described.any():
        arrays, raw = fit_rules(examples, positive, stressed, options, seed)
    if options.method == "rules":
        values = raw[:, None].astype(np.float64)
        own = values[positive & described] if (positive & described).any() else values[positive]
        low = np.array([_overlapping(lower_edge(own[:, 0], options.miss_rate), options, merge.RULES_ALONE)])
        high = np.array([np.inf])
        weights = np.insert(merge.fit_weights(values, positive, [merge.RULES_ALONE]), 0, 0)
    else:
        raw = np.where(described, raw, merge.RULES.neutral)
        learnt, values, trusted = _fit_attributes(examples.vectors, truth, target, stressed, shared, seed)
        own = values[positive & trusted]
        low, high = _edges(own, options)
        priors = [merge.LIKENESS, merge.TYPICALITY] + [merge.RELATIVE] * (values.shape[1] - 2)
        if arrays:
            evidence = np.column_stack([values, raw])
            weights = merge.fit_weights(evidence[trusted], positive[trusted], [*priors, merge.RULES])
        else:
            weights = np.insert(merge.fit_weights(values[trusted], positive[trusted], priors), -1, 0)
        arrays |= learnt
    histograms = Histograms.of(own, options.bins)
    trapezoids = with_supports(histograms, low, high, options)
    scores = merge.sigmoid(values @ weights[:-2] + raw * weights[-2] + weights[-1])
    possible = aggregate(trapezoids(values), options.sum_memberships) > -np.inf
    arrays |= histograms.arrays() | {"trapezoids": trapezoids.table(), "merge.weights": weights}
    return ClassFit(arrays, scores, possible & (scores >= merge.TAG_FROM))


def _fit_attributes(
    vectors: FloatArray, truth: BoolArray, target: int, stressed: BoolArray, shared: Arrays, seed: int
) -> tuple[Arrays, FloatArray, BoolArray]:
    """Return the arrays, the held-out (examples, attributes) values, and whose labels are trusted."""
    space = Space.from_arrays(shared)
    points = space.points(vectors)
    weights, likeness = fit_likeness(space, points, truth, target, stressed)
    trusted = stressed | ~mislabelled(likeness, truth, target)
    candidates = np.random.default_rng(seed).permutation(np.flatnonzero(truth[:, target] & trusted))
    # A missed image that became a prototype is no longer foreign, and neither are its like.
    first = candidates[stressed[candidates]][:MAX_PROTOTYPES]
    rest = candidates[~stressed[candidates]][:MAX_PROTOTYPES]
    prototypes, typicality = fit_typicality(points, np.concatenate([first, rest]))
    values = np.column_stack([likeness[:, target], typicality, held_out_relative_values(shared, vectors)])
    return weights | prototypes, values, trusted


def _edges(own: FloatArray, options: Options) -> tuple[FloatArray, FloatArray]:
    """Return the ends of each attribute's support, from the held-out values of the class's examples."""
    relative = own[:, 2:].T
    share = RELATIVE_SHARE if len(relative) else 0
    each_side = options.miss_rate * share / max(2 * len(relative), 1)
    likeness = lower_edge(own[:, 0], options.miss_rate * (1 - TYPICALITY_SHARE - share))
    low = [
        _overlapping(likeness, options, merge.LIKENESS),
        lower_edge(own[:, 1], options.miss_rate * TYPICALITY_SHARE),
        *(lower_edge(values, each_side) for values in relative),
    ]
    # More likeness or typicality is never worse.
    high = [np.inf, np.inf, *(-lower_edge(-values, each_side) for values in relative)]
    return np.array(low), np.array(high)


def _overlapping(edge: float, options: Options, prior: merge.Prior) -> float:
    """Lower the edge of a class whose examples are all clear cases: an image may still be half of it.

    A user who accepts more misses gets less of this allowance.
    """
    return min(edge, prior.neutral - 0.2 + 5 * options.miss_rate)


def _fit_as_printed(
    examples: Features, positive: BoolArray, stressed: BoolArray, shared: Arrays, options: Options, seed: int
) -> ClassFit:
    """Algorithm 1 of Lim et al., or the rules of Korytkowski et al., which have no attributes."""
    values = printed_values(shared, examples.vectors, options)

    def learn(rows: BoolArray) -> tuple[Histograms, Trapezoids]:
        histograms = Histograms.of(values[rows], options.bins)
        return histograms, Trapezoids.of(histograms, options.core_at_mean, options.wide_support)

    histograms, trapezoids = learn(positive)
    arrays = histograms.arrays() | {"trapezoids": trapezoids.table()}
    if options.method == "rules":
        rules, raw = fit_rules(examples, positive, stressed, options, seed)
        # Eq. 23 needs the other classes. Alone, a class tags as many examples as it has.
        return ClassFit(arrays | rules, raw, (raw > 0) & (raw >= np.sort(raw)[-positive.sum()]))
    logs = aggregate(trapezoids(values), options.sum_memberships)
    folds = np.cumsum(positive) % PRINTED_FOLDS
    for fold in np.unique(folds[positive]) if positive.sum() > 1 else ():
        held = positive & (folds == fold)
        logs[held] = aggregate(learn(positive & ~held)[1](values[held]), options.sum_memberships)
    return ClassFit(arrays, np.exp(logs), logs > -np.inf)


def _check(options: Options) -> None:
    if options.method not in ("merged", "rules", "fqrc"):
        raise ValueError(f"expected the method merged, rules or fqrc, found {options.method!r}")
    if options.paper and options.method == "merged":
        raise ValueError("neither paper merges the two methods: choose the method rules or fqrc")
    if not 0 < options.miss_rate < 1:
        raise ValueError(f"expected a miss rate between 0 and 1, found {options.miss_rate}")
    if options.bins < 1:
        raise ValueError(f"expected at least 1 bin, found {options.bins}")


def _contiguous(arrays: Arrays) -> Arrays:
    return {key: np.ascontiguousarray(array) for key, array in arrays.items()}
