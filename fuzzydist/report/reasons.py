"""Why one image got its scores, as plain data that JSON can hold. Pictures and pages are drawn from it."""

import math
from typing import Any

import numpy as np

from fuzzydist.fuzzy.explanation import Attribute, Explanation
from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray
from fuzzydist.fuzzy.scorer import Scorer, Scores
from fuzzydist.models.model import Model
from fuzzydist.tables.results import PersonalTags, scored_records

Json = dict[str, Any]

TOP_CLASSES = 3  # explained by default
_FAINTEST_REGION = 0.1  # a region is shown only if it adds at least this share of what the strongest adds
_NAMED_ATTRIBUTES = 3  # in `score_formula`, which sums the others


def reasons(
    model: Model,
    scorer: Scorer,
    image: Features,
    top: int = TOP_CLASSES,
    also: tuple[str, ...] = (),
    said: PersonalTags | None = None,
) -> Json:
    """Explain the `top` classes of one image's ranking, and those named in `also`.

    The keys are `label`, `labels`, `unsure`, `possible`, `ranking`, `scores`, `confidences`, `tagged_by` and
    `model_labels`, as in a result row;
    `classes`, a list of `class_reasons`, best first; and `ruled_out`, one sentence for each class that is ruled out.
    """
    names = list(model.classes)
    scores = scorer(image)
    order: list[int] = scores.order[0].tolist()
    [row] = scored_records(scores, names, model.ranking, said)
    for column in ("scores", "confidences"):
        row[column] = {names[number]: row[column][names[number]] for number in order}
    [causes] = ruled_out_causes(model, scorer, image, scores)
    ruled_out = {names[number]: f"{names[number]} is ruled out: {cause}." for number, cause in causes.items()}
    classes = [
        {
            "name": names[number],
            "confidence": float(scores.confidences[0, number]),
            "tagged": bool(scores.tagged[0, number]),
            "unsure": names[number] in row["unsure"],
            "threshold": scorer.threshold(number),
            "model_labelled": model.classes[names[number]].model_labelled,
            "ruled_out": ruled_out.get(names[number]),
            **class_reasons(scorer, image, number, model.recipe.regions_shown),
        }
        for place, number in enumerate(order)
        if place < top or names[number] in also
    ]
    return row | {"classes": classes, "ruled_out": ruled_out}


def class_reasons(scorer: Scorer, image: Features, number: int, most_regions: int) -> Json:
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


def why_ruled_out(model: Model, scorer: Scorer, number: int, explained: Json) -> str:
    """Return the cause for which one class is ruled out, from its `class_reasons`."""
    values, memberships = (np.array([each[key] for each in explained["attributes"]]) for key in ("value", "membership"))
    return _cause(model, scorer, number, explained["score"], values, memberships)


def ruled_out_causes(model: Model, scorer: Scorer, images: Features, scores: Scores) -> list[dict[int, str]]:
    """Return, for each image, the cause for every class that is ruled out. They are by class number, best first."""
    causes = []
    for row, values in enumerate(scorer.attribute_values(images.vectors, scorer.rule_scores(images))):
        values = np.broadcast_to(values, scorer.trapezoids.a.shape)
        memberships = scorer.trapezoids(values)
        out = [number for number in scores.order[row].tolist() if scores.confidences[row, number] == 0]
        causes.append({n: _cause(model, scorer, n, scores.scores[row, n], values[n], memberships[n]) for n in out})
    return causes


def score_formula(explained: Json) -> str:
    """Write a class's score as `= 0.01 base + 0.52 likeness + 0.40 rules`, without the terms that round to 0."""
    attributes = sorted(explained["attributes"], key=lambda each: -abs(each["contribution"]))
    named = [each for each in attributes[:_NAMED_ATTRIBUTES] if round(each["contribution"], 2)]
    parts = [(explained["constant"], "base"), *((each["contribution"], each["name"]) for each in named)]
    if rest := attributes[len(named) :]:
        parts.append((sum(each["contribution"] for each in rest), "other attributes" if named else "attributes"))
    if explained["rules"]:
        parts.append((sum(rule["contribution"] for rule in explained["rules"]), "rules"))
    signed = [f"{'−' if value < 0 else '+'} {abs(value):.2f} {name}" for value, name in parts if round(value, 2)]
    return f"= {' '.join(signed).removeprefix('+ ')}" if signed else ""


def _rules(image: Features, explanation: Explanation) -> list[Json]:
    """List the rules, by falling contribution. An `against` rule describes other classes: it adds by not firing."""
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


def _regions(rules: list[Json], most: int) -> list[Json]:
    by_box: dict[tuple[float, ...], list[Json]] = {}
    for rule in rules:
        if rule["fired"] and not rule["against"]:
            by_box.setdefault(tuple(rule["box"]), []).append(rule)
    regions: list[Json] = [
        {
            "box": list(box),
            "contribution": sum(rule["contribution"] for rule in fired),
            "rules": [rule["rule"] for rule in fired],
        }
        for box, fired in by_box.items()
    ]
    regions.sort(key=lambda region: -region["contribution"])
    return [each for each in regions[:most] if each["contribution"] >= _FAINTEST_REGION * regions[0]["contribution"]]


def _attribute(attribute: Attribute) -> Json:
    """Convert an attribute to JSON. The corners on a trapezoid's open side are None, as JSON has no infinity."""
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


def _cause(model: Model, scorer: Scorer, number: int, score: float, values: FloatArray, memberships: FloatArray) -> str:
    """`values` and `memberships` are the class's, each (attributes,)."""
    zero = memberships == 0
    if zero.any() and (zero.all() or not model.options.sum_memberships):
        return _outside_support(scorer, number, values, zero)
    if score == 0 and scorer.zero_score_reason:
        return scorer.zero_score_reason
    return f"its confidence is below the model's α-cut of {model.ranking.alpha_cut:g}"


def _outside_support(scorer: Scorer, number: int, values: FloatArray, zero: BoolArray) -> str:
    """Describe the attribute that lies farthest outside its support, measured in widths of the class's histogram."""
    a, b, alpha, beta = scorer.classes[number]["trapezoids"]
    low, high = a - alpha, b + beta
    widths = np.maximum(np.ptp(scorer.classes[number]["histograms.edges"], axis=1), 1e-9)
    worst = int(np.where(zero, np.maximum(low - values, values - high) / widths, -np.inf).argmax())
    name, below = scorer.attribute_names[worst], values[worst] <= low[worst]
    value, edge = _distinct_decimals(values[worst], low[worst] if below else high[worst])
    measured = f"{name} is {value}, and must be {'above' if below else 'below'} {edge}"
    if value == edge:  # in FQRC as printed, the outermost example lies on the end of the support
        measured = f"{name} is {value}, at the very end of its range"
    if worst < len(scorer.rule_out_reasons):
        return f"{scorer.rule_out_reasons[worst]} ({measured})"
    more = int(zero.sum()) - 1
    return measured + (f" ({more} more {'is' if more == 1 else 'are'} out too)" if more else "")


def _distinct_decimals(value: float, edge: float) -> tuple[str, str]:
    """Write two numbers with enough decimals to tell them apart, and to show two significant digits of the larger."""
    least = next((digits for digits in range(2, 9) if max(abs(value), abs(edge)) >= 10 ** (1 - digits)), 2)
    digits = next((digits for digits in range(least, 9) if round(value, digits) != round(edge, digits)), least)
    return f"{value:z.{digits}f}", f"{edge:z.{digits}f}"
