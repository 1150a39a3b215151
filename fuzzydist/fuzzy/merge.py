"""One class's evidence, merged into the logit of its score by weights learnt on held-out values."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray

TAG_FROM = 0.25  # the score from which a possible class is a tag


@dataclass(frozen=True)
class Prior:
    """What is expected of one kind of evidence. With few examples it keeps the classes' scores comparable."""

    neutral: float  # the value that speaks neither for the class nor against it
    weight: float
    deviation: float
    least: float


LIKENESS = Prior(0.35, 9, 4, 1)
TYPICALITY = Prior(0.3, 2, 2, 0)
RULES = Prior(0.5, 4, 4, 1)
RULES_ALONE = Prior(0.5, 12, 3, 1)
RELATIVE = Prior(0, 0, 0.3, -np.inf)
BIAS = Prior(0, 0, 2, -np.inf)


def fit_weights(evidence: FloatArray, positive: BoolArray, priors: dict[int, Prior]) -> FloatArray:
    """Return the most probable weight of each column of (examples, kinds) evidence, and last the constant.

    `priors` are by column. A column that has none weighs 0.
    """
    from scipy.optimize import minimize

    used = [*priors.values(), BIAS]
    neutral, expected, deviation = np.array([(each.neutral, each.weight, each.deviation) for each in used]).T
    design = np.column_stack([evidence[:, list(priors)], np.ones(len(evidence))]) - neutral

    def loss(weights: FloatArray) -> tuple[float, FloatArray]:
        logits, off = design @ weights, (weights - expected) / deviation
        value = (np.logaddexp(0, logits) - positive * logits).sum() + off @ off / 2
        return float(value), (sigmoid(logits) - positive) @ design + off / deviation

    bounds = [(each.least, np.inf) for each in used]
    found = minimize(loss, expected, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = np.zeros(evidence.shape[1] + 1)
    weights[list(priors)] = found[:-1]
    weights[-1] = found[-1] - found @ neutral
    return weights


def sigmoid(logits: FloatArray) -> FloatArray:
    scores: FloatArray = 1 / (1 + np.exp(-np.maximum(logits, -80)))
    return scores
