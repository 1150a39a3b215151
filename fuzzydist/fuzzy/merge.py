"""The logistic regression that merges one class's attributes and rule score into the class's score."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray

TAG_THRESHOLD = 0.25  # by default, a possible class is a tag if it scores at least this
UNSURE_THRESHOLD = 0.05  # from this score on, a possible class that is no tag is unsure
MAX_PRIOR_SHIFT = 1.5  # in log odds; a class that is absent from the background must still be found when it comes


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior on the weight of one input. It keeps the scores of classes with few examples comparable."""

    neutral: float  # the input value that counts neither for the class nor against it
    mean: float
    deviation: float
    minimum: float


LIKENESS = Prior(0.35, 9, 4, 1)
TYPICALITY = Prior(0.3, 2, 2, 0)
# Many classes lie closer together. So they reach less likeness, and a small difference says more.
CROWDED_BELOW = 0.45  # the examples' median likeness
CROWDED_LIKENESS = Prior(0.25, 20, 8, 1)
CROWDED_TYPICALITY = Prior(0.3, 10, 4, 0)
RULES = Prior(0.5, 4, 4, 1)
RULES_ALONE = Prior(0.5, 12, 3, 1)
RELATIVE = Prior(0, 0, 0.3, -np.inf)
BIAS = Prior(0, 0, 2, -np.inf)


def fit_weights(inputs: FloatArray, targets: FloatArray, priors: dict[int, Prior]) -> FloatArray:
    """Return (columns + 1,): the most probable weight of each column of (examples, columns) inputs, then the bias.

    `targets` are the examples' chances of being positives.
    `priors` maps a column's number to its prior. A column without a prior gets the weight 0.
    """
    from scipy.optimize import minimize

    used = [*priors.values(), BIAS]
    neutral, mean, deviation = np.array([(each.neutral, each.mean, each.deviation) for each in used]).T
    design = np.column_stack([inputs[:, list(priors)], np.ones(len(inputs))]) - neutral

    def loss(weights: FloatArray) -> tuple[float, FloatArray]:
        logits, z_scores = design @ weights, (weights - mean) / deviation
        value = (np.logaddexp(0, logits) - targets * logits).sum() + z_scores @ z_scores / 2
        return float(value), (sigmoid(logits) - targets) @ design + z_scores / deviation

    bounds = [(each.minimum, np.inf) for each in used]
    fitted = minimize(loss, mean, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = np.zeros(inputs.shape[1] + 1)
    weights[list(priors)] = fitted[:-1]
    weights[-1] = fitted[-1] - fitted @ neutral
    return weights


def prior_shift(targets: FloatArray, labelled: BoolArray) -> float:
    """Return the change of the bias from the class's share of the training images to its share of the background."""
    if labelled.all():
        return 0.0
    collection, training = (np.log((each.sum() + 1) / ((1 - each).sum() + 1)) for each in (targets[~labelled], targets))
    return float(np.clip(collection - training, -MAX_PRIOR_SHIFT, 0))


def sigmoid(logits: FloatArray) -> FloatArray:
    scores: FloatArray = 1 / (1 + np.exp(-np.maximum(logits, -80)))
    return scores
