"""Training of a model's shared part and of each class: arrays in, arrays out."""

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, Features, FloatArray
from fuzzydist.fuzzy.fqrc.learning import ClassFit, fit_as_printed, fit_default
from fuzzydist.fuzzy.fqrc.relative import Ordering, fit_rankers
from fuzzydist.fuzzy.precedence import record_examples
from fuzzydist.fuzzy.sampling import choose_examples
from fuzzydist.fuzzy.scorer import Scorer, Scores
from fuzzydist.fuzzy.space import MAX_LANDMARKS, Space, check_vectors
from fuzzydist.options import Options

__all__ = [
    "ENOUGH_EXAMPLES",
    "ClassFit",
    "Ordering",
    "Scorer",
    "Scores",
    "choose_examples",
    "fit_class",
    "fit_shared",
    "refresh_is_due",
    "too_small",
]

ENOUGH_EXAMPLES = 20  # to catch most foreign images


def fit_shared(vectors: FloatArray, truth: BoolArray, options: Options, ordering: Ordering | None = None) -> Arrays:
    """Fit what all classes have in common, on (examples, length) vectors and (examples, classes) truth."""
    _check(options)
    check_vectors(vectors)
    if len(vectors) == 0 or truth.ndim != 2 or len(truth) != len(vectors):
        raise ValueError(f"expected some examples and a row of labels for each, found {len(vectors)} and {len(truth)}")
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
        raise ValueError("the rules need local descriptors, and these examples have none: choose the method fqrc")
    if options.method == "rules" and positive.all():
        raise ValueError("the rules need images that are not of the class, and found none: add some, or choose fqrc")
    if options.paper:
        fit = fit_as_printed(examples, positive, stressed, shared, options, seed)
    else:
        fit = fit_default(examples, truth, target, stressed, shared, options, seed)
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


def _check(options: Options) -> None:
    if options.method not in ("merged", "rules", "fqrc"):
        raise ValueError(f"expected the method merged, rules or fqrc, found {options.method!r}")
    if options.paper and options.method == "merged":
        raise ValueError("neither paper merges the two methods: choose the method rules or fqrc")
    if not 0 < options.miss_rate < 1:
        raise ValueError(f"expected a miss rate between 0 and 1, found {options.miss_rate}")
    if not isinstance(options.bins, int | np.integer) or options.bins < 1:
        raise ValueError(f"expected a whole number of at least 1 bin, found {options.bins}")


def _contiguous(arrays: Arrays) -> Arrays:
    return {key: np.ascontiguousarray(array) for key, array in arrays.items()}
