"""Why one image got its scores, as plain data that JSON can hold. Pictures and pages are drawn from it."""

import math
from typing import Any

import numpy as np

from fuzzydist.fuzzy.explanation import Attribute, Explanation
from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray
from fuzzydist.fuzzy.scorer import Scorer, Scores
from fuzzydist.models.model import Model
from fuzzydist.tables.results import scored_columns

Data = dict[str, Any]

LEADING = 3
FAINT = 0.1  # a region that adds less than this share of the strongest one's contribution is not shown
_NAMED = 3  # attributes in a written sum


def reasons(model: Model, scorer: Scorer, image: Features, leading: int = LEADING, also: tuple[str, ...] = ()) -> Data:
    """Explain the first `leading` classes of one image's ranking, and those named in `also`.

    The keys are `label`, `labels`, `possible`, `ranking`, `scores` and `confidences`, as in a result row;
    `classes`, a list of `class_reasons`, best first; and `ruled_out`, one sentence for each such class.
    """
    names = list(model.classes)
    found = scorer(image)
    order: list[int] = found.order[0].tolist()
    row: Data = scored_columns(found, names, model.ranking).to_pylist(maps_as_pydicts="strict")[0]
    for column in ("scores", "confidences"):
        row[column] = {names[number]: row[column][names[number]] for number in order}
    ruled_out = _sentences(model, scorer, image, found)
    shown = [number for place, number in enumerate(order) if place < leading or names[number] in also]
    return row | {
        "classes": [
            {
                "name": names[number],
                "confidence": float(found.confidences[0, number]),
                "tagged": bool(found.tagged[0, number]),
                "ruled_out": ruled_out.get(names[number]),
            }
            | class_reasons(scorer, image, number, model.recipe.regions_shown)
            for number in shown
        ],
        "ruled_out": ruled_out,
    }


def class_reasons(scorer: Scorer, image: Features, number: int, most_regions: int) -> Data:
    """Split one class's `score` into its `constant` and the `contribution` of each of its `rules` and `attributes`.

    `regions` are the boxes (left, top, right, bottom, in 0..1) whose rules add most, strongest first.
    """
    explanation = scorer.explain(image, number)
    rules = _rules(image, explanation)
    return {
        "score": explanation.score,
        "constant": float(explanation.constant),
        "attributes": [_attribute(each) for each in explanation.attributes],
        "rules": rules,
        "regions": _regions(rules, most_regions),
    }


def terms(own: Data) -> str:
    """Write the parts of a class's score that show in two decimals: `= 0.01 base + 0.52 likeness + 0.40 rules`."""
    attributes = sorted(own["attributes"], key=lambda each: -abs(each["contribution"]))
    named = [each for each in attributes[:_NAMED] if round(each["contribution"], 2)]
    parts = [(own["constant"], "base")]
    parts += [(each["contribution"], each["name"]) for each in named]
    if rest := attributes[len(named) :]:
        parts.append((sum(each["contribution"] for each in rest), "other attributes" if named else "attributes"))
    if own["rules"]:
        parts.append((sum(rule["contribution"] for rule in own["rules"]), "rules"))
    signed = [f"{'−' if value < 0 else '+'} {abs(value):.2f} {name}" for value, name in parts if round(value, 2)]
    return f"= {' '.join(signed).removeprefix('+ ')}" if signed else ""


def _rules(image: Features, explanation: Explanation) -> list[Data]:
    """List every rule, by falling contribution. One that is `against` describes other classes, and adds by silence."""
    if (votes := explanation.votes) is None:
        return []
    return [
        {
            "rule": rule,
            "contribution": float(explanation.rules[rule]),
            "against": bool(votes.against[rule]),
            "fired": bool(votes.fired[rule]),
            "box": image.positions[votes.descriptors[rule]].tolist() if votes.fired[rule] else None,
        }
        for rule in np.argsort(-explanation.rules, kind="stable").tolist()
    ]


def _regions(rules: list[Data], most: int) -> list[Data]:
    by_box: dict[tuple[float, ...], list[Data]] = {}
    for rule in rules:
        if rule["fired"] and not rule["against"]:
            by_box.setdefault(tuple(rule["box"]), []).append(rule)
    regions: list[Data] = [
        {
            "box": list(box),
            "contribution": sum(rule["contribution"] for rule in own),
            "rules": [rule["rule"] for rule in own],
        }
        for box, own in by_box.items()
    ]
    regions.sort(key=lambda region: -region["contribution"])
    return [region for region in regions[:most] if region["contribution"] >= FAINT * regions[0]["contribution"]]


def _attribute(attribute: Attribute) -> Data:
    """JSON has no infinity, so the open side of a trapezoid is None."""
    a, b, alpha, beta = attribute.trapezoid
    return {
        "name": attribute.name,
        "value": attribute.value,
        "membership": attribute.membership,
        "contribution": attribute.contribution,
        "trapezoid": [corner if math.isfinite(corner) else None for corner in (a - alpha, a, b, b + beta)],
        "edges": attribute.edges.tolist(),
        "counts": attribute.counts.tolist(),
    }


def _sentences(model: Model, scorer: Scorer, image: Features, found: Scores) -> dict[str, str]:
    names = list(model.classes)
    # `Scorer.explain` scores every class to explain one, which is too slow for all of a large model.
    values = np.broadcast_to(
        scorer.attribute_values(image.vectors, scorer.rule_scores(image))[0], scorer.trapezoids.a.shape
    )
    memberships = scorer.trapezoids(values)
    sentences = {}
    for number in found.order[0].tolist():
        if found.confidences[0, number] > 0:
            continue
        zero = memberships[number] == 0
        if zero.any() and (zero.all() or not model.options.sum_memberships):
            cause = _outside(scorer, number, values[number], zero)
        elif found.scores[0, number] == 0 and not scorer.names:
            cause = "none of its rules fires on this image"
        else:
            cause = f"its confidence is below the model's α-cut of {model.ranking.alpha_cut:g}"
        sentences[names[number]] = f"{names[number]} is ruled out: {cause}."
    return sentences


def _outside(scorer: Scorer, number: int, values: FloatArray, zero: BoolArray) -> str:
    """Name the attribute that lies farthest outside its support, in widths of the examples' histogram."""
    a, b, alpha, beta = scorer.classes[number]["trapezoids"]
    low, high = a - alpha, b + beta
    widths = np.maximum(np.ptp(scorer.classes[number]["histograms.edges"], axis=1), 1e-9)
    worst = int(np.where(zero, np.maximum(low - values, values - high) / widths, -np.inf).argmax())
    name, below = scorer.names[worst], values[worst] <= low[worst]
    value, edge = _apart(values[worst], low[worst] if below else high[worst])
    measured = f"{name} is {value}, and must be {'above' if below else 'below'} {edge}"
    if value == edge:  # as printed, a support ends on the outermost example
        measured = f"{name} is {value}, at the very end of its range"
    if worst < len(scorer.meanings):
        return f"{scorer.meanings[worst]} ({measured})"
    more = int(zero.sum()) - 1
    return measured + (f" ({more} more {'is' if more == 1 else 'are'} out too)" if more else "")


def _apart(value: float, edge: float) -> tuple[str, str]:
    """Write two numbers with as many decimals as tell them apart, and show something of the larger."""
    telling = (digits for digits in range(2, 9) if max(abs(value), abs(edge)) >= 10 ** (1 - digits))
    least = next(telling, 2)
    digits = next((digits for digits in range(least, 9) if round(value, digits) != round(edge, digits)), least)
    return f"{value:z.{digits}f}", f"{edge:z.{digits}f}"
