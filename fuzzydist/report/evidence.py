"""The evidence of a class's rules: a heat map of the image, and the strongest rules with their training patches."""

import numpy as np

from fuzzydist.descriptors.recipe import WHOLE, Box, normalise_rows
from fuzzydist.fuzzy.features import Arrays, FloatArray
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.report.reasons import Json

_STRONG_RULES = 3  # per class


def heat_map(scorer: Scorer, number: int, patches: FloatArray | None) -> FloatArray | None:
    """Match a class's rules against (rows, columns, dimensions) patches, and return (rows, columns) in 0..1.

    The map is finer than the stored regions.
    Return None if the recipe gives no patches, the class has no rules, or every patch fits them equally well.
    """
    if patches is None or not scorer.rules or not len(scorer.classes[number].get("rules.centres", ())):
        return None
    local = normalise_rows(patches.reshape(-1, patches.shape[2]).astype(np.float32))
    evidence = scorer.rules.evidence(local, int(np.searchsorted(scorer.classes_with_rules, number))).reshape(
        patches.shape[:2]
    )
    return (evidence - evidence.min()) / span if (span := np.ptp(evidence)) else None


def strongest_point(heat: FloatArray, view: Box = WHOLE) -> list[float]:
    """Return the centre of the hottest patch, as shares of the image's width and height. The map covers `view`."""
    left, top, right, bottom = view
    row, column = divmod(int(heat.argmax()), heat.shape[1])
    return [left + (right - left) * (column + 0.5) / heat.shape[1], top + (bottom - top) * (row + 0.5) / heat.shape[0]]


def strong_rules(explained: Json, arrays: Arrays) -> list[Json]:
    """Choose the rules to draw for a class, each with its training `patches`.

    The regions take turns to give their strongest remaining rule. A rule is skipped if it was built around
    the same patch as a rule already chosen, because it would look the same.
    """
    contributions = {rule["rule"]: rule["contribution"] for rule in explained["rules"]}
    candidates = sorted(
        (rank, region_number, rule)
        for region_number, region in enumerate(explained["regions"])
        for rank, rule in enumerate(region["rules"])
    )
    chosen: list[Json] = []
    by_teacher = arrays.get("examples.model_labelled")
    for _, region, rule in candidates:
        examples, boxes = arrays["rules.patch_examples"][rule], arrays["rules.patch_boxes"][rule]
        patches = [
            {
                "digest": arrays["examples.digests"][example].tobytes().hex(),
                "box": box.tolist(),
                "model_labelled": bool(by_teacher is not None and by_teacher[example]),
            }
            for example, box in zip(examples, boxes, strict=True)
            if example >= 0
        ]
        if len(chosen) < _STRONG_RULES and all(patches[:1] != other["patches"][:1] for other in chosen):
            chosen.append({"rule": rule, "region": region, "contribution": contributions[rule], "patches": patches})
    return sorted(chosen, key=lambda each: each["region"])
