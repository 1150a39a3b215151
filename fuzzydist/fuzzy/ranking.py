"""The α-cut, the order of classes, and its symbols; Lim et al., Section V."""

from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.options import RankingOptions

SYMBOLS = ("", " ≡ ", " > ", " ≫ ", "× ", ", × ", ", ")  # what may stand before a class's name
_FIRST, _EQUAL, _HIGHER, _MUCH_HIGHER, _ALL_OUT, _FIRST_OUT, _NEXT_OUT = range(len(SYMBOLS))


def alpha_cut(confidences: FloatArray, level: float) -> FloatArray:
    """Zero the (images, classes) confidences below `level`, and scale the rest to sum to 1 again."""
    if level <= 0:
        return confidences
    kept = np.where(confidences >= level, confidences, 0)
    totals = kept.sum(axis=1, keepdims=True)
    shares: FloatArray = kept / np.where(totals > 0, totals, 1)
    return shares


def rank(confidences: FloatArray, tie_breakers: FloatArray) -> IntArray:
    """Return (images, classes): the class numbers, most confident first."""
    return np.lexsort((-tie_breakers, -confidences), axis=1)


def first_ranked(candidates: BoolArray, order: IntArray) -> BoolArray:
    """Return (images, classes): of each image's candidates, if it has any, only the one that comes first in `order`."""
    places = np.take_along_axis(candidates, order, axis=1).argmax(axis=1, keepdims=True)
    first: BoolArray = candidates & (np.arange(order.shape[1]) == np.take_along_axis(order, places, axis=1))
    return first


def ranking_tokens(confidences: FloatArray, order: IntArray, options: RankingOptions) -> tuple[IntArray, IntArray]:
    """Return `symbols` (indices into `SYMBOLS`) and `classes` (class numbers), each (images, classes), as written.

    As in Tables II and VIII, a symbol compares neighbours, and the ruled-out classes come last, by class number.
    """
    count = confidences.shape[1]
    ranked = np.take_along_axis(confidences, order, axis=1).astype(np.float64)
    gaps = ranked[:, :-1] - ranked[:, 1:]
    symbols = np.empty(order.shape, np.intp)
    symbols[:, 0] = np.where(ranked[:, 0] > 0, _FIRST, _ALL_OUT)
    between = np.select([gaps <= options.equal_within, gaps > options.much_higher], [_EQUAL, _MUCH_HIGHER], _HIGHER)
    symbols[:, 1:] = np.where(ranked[:, 1:] > 0, between, np.where(ranked[:, :-1] > 0, _FIRST_OUT, _NEXT_OUT))
    classes = order.copy()
    classes[ranked == 0] = np.flatnonzero(confidences == 0) % count
    return symbols, classes


def ranking_text(names: Sequence[str], confidences: FloatArray, order: IntArray, options: RankingOptions) -> str:
    """Write one image's ranking, as `coast > opencountry ≫ mountain, × forest`; Table I."""
    [symbols], [classes] = ranking_tokens(confidences[None], order[None], options)
    return "".join(SYMBOLS[symbol] + names[number] for symbol, number in zip(symbols, classes, strict=True))
