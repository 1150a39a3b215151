"""The page's card for each image: its thumbnail, its result, and a short explanation of its top classes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.models.model import Model
from fuzzydist.report.page.contents import Contents
from fuzzydist.report.page.outcomes import NO_OUTCOME, Outcome
from fuzzydist.report.page.scan import Row
from fuzzydist.report.page.thumbnails import Thumbnails
from fuzzydist.report.page.training_labels import Suspect
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import TOP_CLASSES, Json, class_reasons, why_ruled_out
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS
from fuzzydist.tables.results import scored_columns

MOST_ATTRIBUTES = 3  # charted per class
_MOST_TAGS = 8  # listed with their scores


@dataclass(frozen=True)
class _Rescored:
    """What one version of the model says of an image now."""

    model_id: str
    model: Model
    scorer: Scorer
    outcome: Outcome


class Cards:
    def __init__(self, contents: Contents, provenance: Provenance, thumbnails: Thumbnails) -> None:
        self.provenance, self.thumbnails = provenance, thumbnails
        # Each attribute's histogram and trapezoid. They are stored once, and the cards refer to them by number.
        self.charts: list[Json] = []
        self._chart_numbers: dict[tuple[str, str, str], int] = {}
        suspects = {suspect.uri: suspect for suspect in contents.training.suspects}
        if provenance.index and provenance.index.recipe == thumbnails.recipe:
            versions = {uri: row["version"] for uri, row in contents.rows.items()}
            thumbnails.rows |= provenance.index_rows(versions, ["digest", *DESCRIPTOR_COLUMNS])
        thumbnails.rows |= {uri: suspect.row for uri, suspect in suspects.items() if uri not in thumbnails.rows}
        thumbnails.load(contents.uris)
        current = provenance.model.id if provenance.model else ""
        by_model: dict[str, list[str]] = defaultdict(list)
        for uri in contents.uris:
            by_model[contents.rows[uri]["model"] if uri in contents.rows else current].append(uri)
        rescored = {uri: each for model_id, uris in by_model.items() for uri, each in self._rescore(model_id, uris)}
        self.cards = [
            self._card(uri, contents.rows.get(uri), suspects.get(uri), rescored.get(uri)) for uri in contents.uris
        ]

    def _rescore(self, model_id: str, uris: list[str]) -> Iterator[tuple[str, _Rescored]]:
        """Score the images that have descriptors, in batches."""
        version = self.provenance.model_version(model_id)
        if version is None or version[0].recipe != self.thumbnails.recipe:
            return
        model, scorer = version
        described = [uri for uri in uris if uri in self.thumbnails.rows]
        for start in range(0, len(described), scorer.batch_images):
            batch = described[start : start + scorer.batch_images]
            columns = scored_columns(
                scorer(self.thumbnails.features(batch, model.recipe)), list(model.classes), model.ranking
            )
            for uri, outcome in zip(batch, Outcome.of_rows(columns), strict=True):
                yield uri, _Rescored(model_id, model, scorer, outcome)

    def _card(self, uri: str, row: Row | None, suspect: Suspect | None, rescored: _Rescored | None) -> Json:
        """A training example has no result `row`, so its card shows the scores that are computed here."""
        truth = row["truth"] if row else None
        expected = ((suspect and suspect.labels) or truth or [])[:2]
        changed = uri in self.thumbnails.changed
        if row and rescored and rescored.outcome.differs_from(row["outcome"]):
            changed, rescored = True, None
        outcome: Outcome = row["outcome"] if row else rescored.outcome if rescored else NO_OUTCOME
        why = self._explanations(uri, rescored, expected) if rescored else {}
        listed = outcome.best_first(TOP_CLASSES, [*outcome.labels[:_MOST_TAGS], *expected])
        card = {
            "uri": uri,
            "picture": self.thumbnails.encoded.get(uri),
            "label": outcome.label,
            "labels": outcome.labels,
            "truth": truth,
            "ranking": outcome.ranking,
            "changed": changed,
            "classes": [outcome.figures(number) | why.get(number, {}) for number in listed],
        }
        if suspect:
            card |= {"trainedAs": suspect.labels, "likely": suspect.likely, "proposed": suspect.proposed}
            card["modelLabelled"] = suspect.model_labelled
        return card

    def _explanations(self, uri: str, rescored: _Rescored, expected: list[str]) -> dict[int, Json]:
        """Explain the top classes and the `expected` ones, by class number."""
        model, scorer, outcome = rescored.model, rescored.scorer, rescored.outcome
        image, found = self.thumbnails.features([uri], model.recipe), {}
        for number in outcome.best_first(TOP_CLASSES, expected):
            name = outcome.classes[number]
            explained = class_reasons(scorer, image, number, model.recipe.regions_shown)
            is_out = outcome.confidences[number] == 0
            found[number] = {
                "because": why_ruled_out(model, scorer, name, number, explained) if is_out else None,
                "modelLabelled": model.classes[name].model_labelled > 0,
                **self._explanation(rescored.model_id, name, explained),
            }
        return found

    def _explanation(self, model_id: str, name: str, explained: Json) -> Json:
        attributes = explained["attributes"]
        if len(attributes) > MOST_ATTRIBUTES:
            attributes = sorted(attributes, key=lambda each: (each["membership"], -abs(each["contribution"])))
        parts: dict[str, float] = defaultdict(float, base=explained["constant"])
        for number, attribute in enumerate(attributes):
            parts[attribute["name"] if number < MOST_ATTRIBUTES else "others"] += attribute["contribution"]
        for rule in explained["rules"]:
            parts["rules"] += rule["contribution"]
        return {
            "parts": [[name, round(value, 3)] for name, value in parts.items()],
            "boxes": [[round(100 * edge) for edge in region["box"]] for region in explained["regions"]],
            "values": [
                [self._chart_number(model_id, name, each), _four_digits(each["value"])]
                for each in attributes[:MOST_ATTRIBUTES]
            ],
        }

    def _chart_number(self, model_id: str, class_name: str, attribute: Json) -> int:
        name = attribute["name"]
        number = self._chart_numbers.setdefault((model_id, class_name, name), len(self.charts))
        if number == len(self.charts):
            corners = [None if corner is None else _four_digits(corner) for corner in attribute["trapezoid"]]
            span = [_four_digits(attribute["edges"][end]) for end in (0, -1)]
            self.charts.append({"name": name, "trapezoid": corners, "span": span, "counts": attribute["counts"]})
        return number


def _four_digits(value: float) -> float:
    return float(f"{value:.4g}")
