"""Where in an image a class's rules find their evidence, more finely than its stored regions can say."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.vision.decode import Picture, squeezed
from fuzzydist.vision.layout import unit
from fuzzydist.vision.network import load_network
from fuzzydist.vision.recipe import Recipe


def patch_reader(recipe: Recipe) -> Callable[[Picture], FloatArray] | None:
    """Return what gives a picture's (patches, dimensions). Keypoints have nothing finer than themselves."""
    patchwise = replace(recipe, edition=1)  # its last layer keeps the patches apart
    if (network := load_network(patchwise)) is None:
        return None
    from fuzzydist.vision.dinov2 import Dinov2

    tokens = Dinov2(patchwise, network).tokens
    return lambda picture: unit(tokens(squeezed(picture, recipe.size))[1:])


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
