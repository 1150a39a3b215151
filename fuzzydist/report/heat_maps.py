"""Where in an image a class's rules find their evidence, more finely than its stored regions can say."""

import numpy as np

from fuzzydist.descriptors.recipe import unit
from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.fuzzy.scorer import Scorer


def heat_map(scorer: Scorer, number: int, patches: FloatArray | None) -> FloatArray | None:
    """Match a class's rules against (rows, columns, dimensions) patches, and return (rows, columns) in 0..1.

    Return None if the recipe gives no patches, the class has no rules, or every patch fits them equally well.
    """
    if patches is None or not scorer.rules or not len(scorer.classes[number].get("rules.centres", ())):
        return None
    local = unit(patches.reshape(-1, patches.shape[2]).astype(np.float32))
    evidence = scorer.rules.evidence(local, int(np.searchsorted(scorer.ruled, number))).reshape(patches.shape[:2])
    return (evidence - evidence.min()) / span if (span := np.ptp(evidence)) else None


def strongest_point(heat: FloatArray) -> list[float]:
    """Return the centre of the hottest patch: x and y in 0..1."""
    row, column = divmod(int(heat.argmax()), heat.shape[1])
    return [(column + 0.5) / heat.shape[1], (row + 0.5) / heat.shape[0]]
