"""How close labels or a ranking come to the truth. Equation numbers are those of Lim et al."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray


def precision_and_recall(correct: float, predicted: float, actual: float) -> tuple[float | None, float | None]:
    """Return precision and recall from counts of correct tags, all tags and true labels. A figure of 0/0 is None."""
    return float(correct / predicted) if predicted else None, float(correct / actual) if actual else None


def alpha_evaluation(
    truth: BoolArray, predicted: BoolArray, alpha: float = 1, beta: float = 1, gamma: float = 1
) -> FloatArray:
    """Return (images,): the score of eq. 31, from two (images, classes) masks. Its mean is eq. 32.

    `alpha` is the harshness, `beta` the cost of a missed label and `gamma` that of a false one. A fully
    wrong row scores 0 even at `alpha` = 0, and a row that correctly has no labels scores 1.
    """
    if alpha < 0 or not (0 <= beta <= 1 and 0 <= gamma <= 1):
        raise ValueError(f"expected alpha ≥ 0 and beta and gamma in 0..1, found {alpha}, {beta} and {gamma}")
    missed, false = (truth & ~predicted).sum(axis=1), (predicted & ~truth).sum(axis=1)
    agreement = 1 - (beta * missed + gamma * false) / np.maximum((truth | predicted).sum(axis=1), 1)
    return np.where(agreement > 0, np.maximum(agreement, 0) ** alpha, 0.0)


def vote_cosine(votes: FloatArray, confidences: FloatArray) -> FloatArray:
    """Return (images,): the cosine between the rows of two (images, classes) arrays, 0 for a row of zeros; eq. 33.

    The mean cosine is the similarity. Eq. 34 subtracts it from 1, which would score a perfect match 0.
    """
    lengths = np.linalg.norm(votes, axis=1) * np.linalg.norm(confidences, axis=1)
    cosines: FloatArray = (votes * confidences).sum(axis=1) / np.where(lengths > 0, lengths, 1)
    return cosines


def vote_error(votes: FloatArray, confidences: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the standard deviation, each (images,), of |confidence − share of votes|; eq. 35, Fig. 8."""
    totals = votes.sum(axis=1, keepdims=True)
    errors = np.abs(confidences - votes / np.where(totals > 0, totals, 1))
    return errors.mean(axis=1), errors.std(axis=1)


def lower_bound(share: float, size: float, risk: float) -> float:
    """Return Clopper and Pearson's lower bound on a share that was seen in a sample of this size."""
    from scipy.special import betaincinv

    return float(betaincinv(share * size, max(1 - share, 0) * size + 1, risk)) if share > 1e-12 else 0.0
