"""Where in an image a class's rules find their evidence, more finely than its stored regions can say."""

import math

import numpy as np

from fuzzydist.descriptors.decode import Picture, squeezed
from fuzzydist.descriptors.extractor import Extractor
from fuzzydist.descriptors.layout import unit
from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.fuzzy.scorer import Scorer


def patch_tokens(extract: Extractor, picture: Picture) -> FloatArray | None:
    """Return the (patches, dimensions) that the regions are pooled from. Keypoints have nothing finer."""
    tokens = getattr(extract, "tokens", None)
    return unit(tokens(squeezed(picture, extract.size))[1:]) if tokens else None


def heat_map(scorer: Scorer, number: int, tokens: FloatArray | None) -> FloatArray | None:
    """Return (rows, columns) in 0..1: the class's rules, matched against each patch. None if it has no rules."""
    if tokens is None or not scorer.rules or not len(scorer.classes[number].get("rules.centres", ())):
        return None
    evidence = scorer.rules.evidence(tokens, int(np.searchsorted(scorer.ruled, number)))
    if not (span := np.ptp(evidence)):
        return None
    side = math.isqrt(len(evidence))
    heat: FloatArray = ((evidence - evidence.min()) / span).reshape(side, side)
    return heat


def strongest_point(heat: FloatArray) -> list[float]:
    """Return the centre of the hottest patch: x and y in 0..1."""
    row, column = divmod(int(heat.argmax()), len(heat))
    return [(column + 0.5) / len(heat), (row + 0.5) / len(heat)]
