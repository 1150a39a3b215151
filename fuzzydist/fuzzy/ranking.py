"""The α-cut, the order of classes, and its symbols; Lim et al., Section V."""

from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.options import RankingOptions


def alpha_cut(confidences: FloatArray, level: float) -> FloatArray:
    """Zero the (images, classes) confidences below `level`, and scale the rest to sum to 1 again."""
    if level <= 0:
        return confidences
    kept = np.where(confidences >= level, confidences, 0)
    totals = kept.sum(axis=1, keepdims=True)
    shares: FloatArray = kept / np.where(totals > 0, totals, 1)
    return shares


def rank(confidences: FloatArray, strengths: FloatArray) -> IntArray:
    """Return (images, classes) class numbers, most confident first; `strengths` break the ties."""
    return np.lexsort((-strengths, -confidences), axis=1)


def ranking_text(names: Sequence[str], confidences: FloatArray, order: IntArray, options: RankingOptions) -> str:
    """Write one image's ranking, as `coast > opencountry ≫ mountain, × forest`; Table I.

    Differences are taken between neighbours, and the classes ruled out follow in the order of `names`,
    both as in Tables II and VIII.
    """
    values: list[float] = confidences.tolist()
    ruled_out = [name for name, value in zip(names, values, strict=True) if value == 0]
    text, previous = "", None
    for number in order[: len(values) - len(ruled_out)].tolist():
        if previous is not None:
            gap = previous - values[number]
            text += " ≡ " if gap <= options.equal_within else " ≫ " if gap > options.much_higher else " > "
        text += names[number]
        previous = values[number]
    if ruled_out:
        text += ("× " if previous is None else ", × ") + ", ".join(ruled_out)
    return text
