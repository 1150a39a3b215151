"""The logistic regression that merges one class's attributes and rule score into the class's score."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray

TAG_THRESHOLD = 0.25  # by default, a possible class is a tag if it scores at least this
UNSURE_THRESHOLD = 0.005  # from this score on, a possible class that is no tag is unsure
LEAST_UNSURE = 1e-4  # see `unsure_threshold`
SHIFT_DEVIATION, WRONG_ANSWERS = 2.5, 0.05  # see `shift_from_answers`
PARTLY = 0.35  # the likeness of an image that shows two classes side by side
USUAL_EXAMPLES, WIDEST = 150, 4  # see `prior_width`


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior on the weight of one input. It keeps the scores of classes with few examples comparable."""

    neutral: float  # the input value that counts neither for the class nor against it
    mean: float
    deviation: float
    minimum: float


RULES = Prior(0.5, 3, 15, 0)  # wide, so that each class learns how far to trust its rules
RULES_ALONE, BIAS_OF_RULES_ALONE = Prior(0.5, 12, 6, 1), Prior(0, 0, 2, -np.inf)
RELATIVE = Prior(0, 0, 0.3, -np.inf)
BIAS = Prior(0, 0, 0.35, -np.inf)


def likeness_prior(level: float, say: float) -> Prior:
    """`level` is the likeness that the class's images reach. It is low among near classes, or with few examples.

    The odds are even at half of it. Unless a background has its `say`, an image that is half of the class is a tag too.
    """
    neutral = level / 2 - (1 - say) * max(level / 2 - PARTLY, 0)
    return Prior(neutral, 13.5 / level, 3.3 / level, 1)


def prior_width(examples: int) -> float:
    """Narrow the priors for few examples, whose held-out values would decide by chance which class ranks first."""
    return min(examples / USUAL_EXAMPLES, WIDEST)


def fit_weights(
    inputs: FloatArray, positive: BoolArray, weights: FloatArray, priors: dict[int, Prior], bias: Prior, width: float
) -> FloatArray:
    """Return (columns + 1,): the most probable weight of each column of (images, columns) inputs, then the bias.

    `weights` say how much each image counts, and `width` multiplies the deviations of the priors.
    `priors` maps a column's number to its prior. A column without a prior gets the weight 0.
    """
    from scipy.optimize import minimize

    used = [*priors.values(), bias]
    neutral, mean, deviation = np.array([(each.neutral, each.mean, each.deviation) for each in used]).T
    deviation *= width
    design = np.column_stack([inputs[:, list(priors)], np.ones(len(inputs))]) - neutral

    def loss(slopes: FloatArray) -> tuple[float, FloatArray]:
        logits, z_scores = design @ slopes, (slopes - mean) / deviation
        value = weights @ (np.logaddexp(0, logits) - positive * logits) + z_scores @ z_scores / 2
        return float(value), (weights * (sigmoid(logits) - positive)) @ design + z_scores / deviation

    bounds = [(each.minimum, np.inf) for each in used]
    fitted = minimize(loss, mean, jac=True, method="L-BFGS-B", bounds=bounds).x
    merging = np.zeros(inputs.shape[1] + 1)
    merging[list(priors)] = fitted[:-1]
    merging[-1] = fitted[-1] - fitted @ neutral
    return merging


def shift_from_answers(logits: FloatArray, shows: BoolArray) -> float:
    """Return what to add to a class's logits, from the held-out ones of the images that it has asked about.

    Examples say nothing of how common the class is. Questions are chosen from the collection without knowing the
    answers, so they show where its images are as likely to be members as not. That is where the threshold belongs.
    The shift is the most probable one, with a Gaussian prior and a small chance that an answer is wrong.
    """
    shifts = np.linspace(-3, 3, 241) * SHIFT_DEVIATION
    margins = logits + shifts[:, None] - np.log(TAG_THRESHOLD / (1 - TAG_THRESHOLD))
    chances = WRONG_ANSWERS + (1 - 2 * WRONG_ANSWERS) * sigmoid(np.where(shows, margins, -margins))
    return float(shifts[(np.log(chances).sum(axis=1) - (shifts / SHIFT_DEVIATION) ** 2 / 2).argmax()])


def unsure_threshold(scores: FloatArray) -> float:
    """Return a class's bar for being unsure, from its scores in the background, which are 0 where it is ruled out.

    A rare class scores its own hard images very low, as most images like them are not of it. They still rank right
    after the tags. So the bar falls until the class has as many unsure images as tags.
    """
    if not (tags := np.count_nonzero(scores >= TAG_THRESHOLD)):
        return UNSURE_THRESHOLD
    return float(np.clip(np.sort(scores)[-2 * tags :][0], LEAST_UNSURE, UNSURE_THRESHOLD))


def sigmoid(logits: FloatArray) -> FloatArray:
    scores: FloatArray = 1 / (1 + np.exp(-np.maximum(logits, -80)))
    return scores
