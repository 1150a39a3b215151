"""The page's card for each image: its thumbnail, its result, and a short explanation of its top classes."""

from collections import defaultdict

from fuzzydist.report.page.contents import Contents
from fuzzydist.report.page.scan import Row
from fuzzydist.report.page.thumbnails import Thumbnails
from fuzzydist.report.page.training_labels import Suspect
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import TOP_CLASSES, Json, reasons
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS

MOST_ATTRIBUTES = 3  # charted per class
_MOST_TAGS = 8  # listed with their scores
_RANKING_LENGTH = 240
_SCORE_TOLERANCE = 0.01  # the network's 8-bit arithmetic differs a little between processors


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
        self.cards = [self._card(uri, contents.rows.get(uri), suspects.get(uri)) for uri in contents.uris]

    def _card(self, uri: str, row: Row | None, suspect: Suspect | None) -> Json:
        """A training example has no result `row`, so its card shows the scores that are computed here."""
        truth = row["truth"] if row else None
        model_id = row["model"] if row else self.provenance.model.id if self.provenance.model else ""
        expected = tuple((suspect and suspect.labels) or truth or ())[:2]
        version = self.provenance.model_version(model_id)
        features = self.thumbnails.features(uri, version[0].recipe) if version else None
        rescored = reasons(*version, features, also=expected) if version and features else None
        changed = uri in self.thumbnails.changed
        drifts = (abs(rescored["scores"][name] - s) for name, s in row["scores"].items()) if row and rescored else ()
        if any(drift > _SCORE_TOLERANCE for drift in drifts):
            changed, rescored = True, None
        result = row or rescored or {"label": None, "labels": [], "ranking": "", "scores": {}, "confidences": {}}
        scores, confidences, ranking = result["scores"], result["confidences"], result["ranking"]
        order = sorted(scores, key=lambda name: (name != result["label"], -confidences[name], -scores[name]))
        listed = {*order[:TOP_CLASSES], *result["labels"][:_MOST_TAGS], *expected}
        why = {each["name"]: self._explanation(model_id, each) for each in rescored["classes"]} if rescored else {}
        card = {
            "uri": uri,
            "picture": self.thumbnails.encoded.get(uri),
            "label": result["label"],
            "labels": result["labels"],
            "truth": truth,
            "ranking": ranking if len(ranking) <= _RANKING_LENGTH else f"{ranking[:_RANKING_LENGTH]}…",
            "changed": changed,
            "classes": [_outcome(name, result) | why.get(name, {}) for name in order if name in listed],
        }
        if suspect:
            card |= {"trainedAs": suspect.labels, "likely": suspect.likely, "proposed": suspect.proposed}
            card["modelLabelled"] = suspect.model_labelled
        return card

    def _explanation(self, model_id: str, explained: Json) -> Json:
        attributes = explained["attributes"]
        if len(attributes) > MOST_ATTRIBUTES:
            attributes = sorted(attributes, key=lambda each: (each["membership"], -abs(each["contribution"])))
        parts: dict[str, float] = defaultdict(float, base=explained["constant"])
        for number, attribute in enumerate(attributes):
            parts[attribute["name"] if number < MOST_ATTRIBUTES else "others"] += attribute["contribution"]
        for rule in explained["rules"]:
            parts["rules"] += rule["contribution"]
        return {
            "because": explained["ruled_out"],
            "modelLabelled": explained["model_labelled"] > 0,
            "parts": [[name, round(value, 3)] for name, value in parts.items()],
            "boxes": [[round(100 * edge) for edge in region["box"]] for region in explained["regions"]],
            "values": [
                [self._chart_number(model_id, explained["name"], each), _four_digits(each["value"])]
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


def _outcome(name: str, result: Json) -> Json:
    score, confidence = result["scores"][name], result["confidences"][name]
    return {"name": name, "score": round(score, 3), "confidence": round(confidence, 3), "out": confidence == 0}


def _four_digits(value: float) -> float:
    return float(f"{value:.4g}")
