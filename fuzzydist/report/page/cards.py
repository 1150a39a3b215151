"""What a page knows of each image: its thumbnail, its result, and the reasons for that in brief."""

from collections import defaultdict

from fuzzydist.report.page.contents import Contents
from fuzzydist.report.page.origin import Origin
from fuzzydist.report.page.survey import Row
from fuzzydist.report.page.thumbnails import Thumbnails
from fuzzydist.report.reasons import LEADING, Data, reasons
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS

MOST_ATTRIBUTES = 3
_MOST_NAMED = 8
_RANKING_LENGTH = 240
_SAME_SCORE = 0.01  # the network's 8-bit arithmetic differs a little between processors


class Cards:
    def __init__(self, contents: Contents, origin: Origin, thumbnails: Thumbnails) -> None:
        self.origin, self.thumbnails = origin, thumbnails
        # The histograms and trapezoids, which all images of a class have in common.
        self.shapes: list[Data] = []
        self._shape_numbers: dict[tuple[str, str, str], int] = {}
        suspects = {suspect.uri: suspect for suspect in contents.training.suspects}
        if origin.index and origin.index.recipe == thumbnails.recipe:
            versions = {uri: row["version"] for uri, row in contents.rows.items()}
            thumbnails.rows |= origin.stored(versions, ["digest", *DESCRIPTOR_COLUMNS])
        thumbnails.rows |= {uri: suspect.row for uri, suspect in suspects.items() if uri not in thumbnails.rows}
        thumbnails.load([*contents.rows, *suspects])
        self.cards = []
        for uri in dict.fromkeys([*contents.rows, *suspects]):
            suspect = suspects.get(uri)
            card = self._card(uri, contents.rows.get(uri), suspect.labels if suspect else None)
            if suspect:
                card |= {"taught": suspect.labels, "likely": suspect.likely, "proposed": suspect.proposed}
            self.cards.append(card)

    def _card(self, uri: str, row: Row | None, taught: list[str] | None) -> Data:
        """A training example has no `row`, and is scored here."""
        truth = row["truth"] if row else None
        model_id = row["model"] if row else self.origin.model.id if self.origin.model else ""
        named = tuple(taught or truth or ())[:2]
        found = None
        if (version := self.origin.version(model_id)) and (
            features := self.thumbnails.features(uri, version[0].recipe)
        ):
            found = reasons(*version, features, also=named)
        changed = uri in self.thumbnails.changed
        if row and found and any(abs(found["scores"][name] - s) > _SAME_SCORE for name, s in row["scores"].items()):
            changed, found = True, None
        result = row or found or {"label": None, "labels": [], "ranking": "", "scores": {}, "confidences": {}}
        scores, shares = result["scores"], result["confidences"]
        order = sorted(scores, key=lambda name: (name != result["label"], -shares[name], -scores[name]))
        kept = [
            name for n, name in enumerate(order) if n < LEADING or name in (*result["labels"][:_MOST_NAMED], *named)
        ]
        why = {own["name"]: self._why(model_id, own) for own in found["classes"]} if found else {}
        ranking = result["ranking"]
        return {
            "uri": uri,
            "picture": self.thumbnails.encoded.get(uri),
            "label": result["label"],
            "labels": result["labels"],
            "truth": truth,
            "ranking": ranking if len(ranking) <= _RANKING_LENGTH else f"{ranking[:_RANKING_LENGTH]}…",
            "changed": changed,
            "classes": [
                {"name": name, "score": _brief(scores[name]), "share": _brief(shares[name]), "out": shares[name] == 0}
                | why.get(name, {})
                for name in kept
            ],
        }

    def _why(self, model_id: str, own: Data) -> Data:
        attributes = own["attributes"]
        if len(attributes) > MOST_ATTRIBUTES:
            attributes = sorted(attributes, key=lambda each: (each["membership"], -abs(each["contribution"])))
        parts: dict[str, float] = defaultdict(float, base=own["constant"])
        for number, attribute in enumerate(attributes):
            parts[attribute["name"] if number < MOST_ATTRIBUTES else "others"] += attribute["contribution"]
        for rule in own["rules"]:
            parts["rules"] += rule["contribution"]
        return {
            "because": own["ruled_out"],
            "parts": [[name, _brief(value)] for name, value in parts.items()],
            "boxes": [[round(100 * edge) for edge in region["box"]] for region in own["regions"]],
            "values": [
                [self._shape(model_id, own["name"], each), _precise(each["value"])]
                for each in attributes[:MOST_ATTRIBUTES]
            ],
        }

    def _shape(self, model_id: str, name: str, attribute: Data) -> int:
        number = self._shape_numbers.setdefault((model_id, name, attribute["name"]), len(self.shapes))
        if number == len(self.shapes):
            self.shapes.append(
                {
                    "name": attribute["name"],
                    "trapezoid": [None if corner is None else _precise(corner) for corner in attribute["trapezoid"]],
                    "span": [_precise(attribute["edges"][end]) for end in (0, -1)],
                    "counts": attribute["counts"],
                }
            )
        return number


def _brief(share: float) -> float:
    return round(share, 3)


def _precise(value: float) -> float:
    return float(f"{value:.4g}")
