"""A short explanation of each image's classes, from the version of the model that scored it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fuzzydist.fuzzy.features import Features
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.models.model import Model
from fuzzydist.report.page.outcomes import Outcome
from fuzzydist.report.page.thumbnails import DescribedThumbnails
from fuzzydist.report.reasons import Json, class_reasons, ruled_out_causes, why_ruled_out
from fuzzydist.tables.results import scored_columns

MOST_ATTRIBUTES = 3  # charted per class
MOST_CLASSES = 50  # with more, only an image's leading classes are listed


@dataclass(frozen=True)
class Rescored:
    """What one version of the model says of an image now."""

    model_id: str
    model: Model
    scorer: Scorer
    outcome: Outcome
    causes: dict[int, str]  # by class number, why it is ruled out; empty with more than MOST_CLASSES


def rescore(thumbnails: DescribedThumbnails, model_id: str, uris: list[str]) -> Iterator[tuple[str, Rescored]]:
    """Score the images that have descriptors, in batches."""
    version = thumbnails.provenance.model_version(model_id)
    if version is None or version[0].recipe != thumbnails.recipe:
        return
    model, scorer = version
    described = [uri for uri in uris if uri in thumbnails.rows]
    for start in range(0, len(described), scorer.batch_images):
        batch = described[start : start + scorer.batch_images]
        images = thumbnails.features(batch, model.recipe)
        scores = scorer(images)
        outcomes = Outcome.of_rows(scored_columns(scores, list(model.classes), model.ranking))
        is_small = len(model.classes) <= MOST_CLASSES
        causes = ruled_out_causes(model, scorer, images, scores) if is_small else [{}] * len(batch)
        for uri, outcome, its_causes in zip(batch, outcomes, causes, strict=True):
            yield uri, Rescored(model_id, model, scorer, outcome, its_causes)


class Explanations:
    """Charts and texts recur from image to image. They are stored once, and the cards refer to them by number."""

    def __init__(self) -> None:
        self.charts: list[Json] = []  # each attribute's histogram and trapezoid
        self.texts: dict[str, int] = {}
        self._chart_numbers: dict[tuple[str, str, str], int] = {}

    def text_number(self, text: str | None) -> int | None:
        return None if text is None else self.texts.setdefault(text, len(self.texts))

    def of_class(self, rescored: Rescored, image: Features, number: int) -> Json:
        model, scorer, name = rescored.model, rescored.scorer, rescored.outcome.classes[number]
        explained = class_reasons(scorer, image, number, model.recipe.regions_shown)
        is_out = rescored.outcome.confidences[number] == 0
        attributes = explained["attributes"]
        if len(attributes) > MOST_ATTRIBUTES:
            attributes = sorted(attributes, key=lambda each: (each["membership"], -abs(each["contribution"])))
        parts: dict[str, float] = defaultdict(float, base=explained["constant"])
        for place, attribute in enumerate(attributes):
            parts[attribute["name"] if place < MOST_ATTRIBUTES else "others"] += attribute["contribution"]
        for rule in explained["rules"]:
            parts["rules"] += rule["contribution"]
        return {
            "threshold": scorer.threshold(number),
            "cause": self.text_number(why_ruled_out(model, scorer, number, explained) if is_out else None),
            "modelLabelled": model.classes[name].model_labelled > 0,
            "parts": [[part, round(value, 2)] for part, value in parts.items()],
            "boxes": [[round(100 * edge) for edge in region["box"]] for region in explained["regions"]],
            "attributes": [
                {
                    "chart": self._chart_number(rescored.model_id, name, each),
                    "value": _digits(each["value"]),
                    "text": _digits(each["value"], 2),
                }
                for each in attributes[:MOST_ATTRIBUTES]
            ],
        }

    def _chart_number(self, model_id: str, class_name: str, attribute: Json) -> int:
        name = attribute["name"]
        number = self._chart_numbers.setdefault((model_id, class_name, name), len(self.charts))
        if number == len(self.charts):
            corners = [None if corner is None else _digits(corner) for corner in attribute["trapezoid"]]
            span = [_digits(attribute["edges"][end]) for end in (0, -1)]
            self.charts.append({"name": name, "trapezoid": corners, "span": span, "counts": attribute["counts"]})
        return number


def _digits(value: float, count: int = 4) -> float:
    return float(f"{value:.{count}g}")
