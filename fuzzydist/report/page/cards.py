"""The page's card for each image: its thumbnail, its result, its explanation, and the examples most like it."""

import itertools
from collections import defaultdict

import numpy as np

from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.report.page.contents import Contents
from fuzzydist.report.page.explanations import MOST_CLASSES, Explanations, Rescored, rescore
from fuzzydist.report.page.outcomes import NO_OUTCOME, Outcome
from fuzzydist.report.page.samples import round_robin
from fuzzydist.report.page.similar import near_copies
from fuzzydist.report.page.thumbnails import DescribedThumbnails, Thumbnails
from fuzzydist.report.page.training.checked import CheckedExamples
from fuzzydist.report.reasons import TOP_CLASSES, Json
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS

SIMILAR_EXAMPLES = 3  # for each image
_EXAMPLE_SIDE, _EXAMPLE_BYTES = 98, 1600
_MOST_TAGS, _MOST_UNSURE = 8, 3  # explained


class Cards:
    def __init__(self, contents: Contents, thumbnails: DescribedThumbnails, most_examples: int) -> None:
        self.contents, self.thumbnails, self.explanations = contents, thumbnails, Explanations()
        provenance = thumbnails.provenance
        if provenance.index and provenance.index.recipe == thumbnails.recipe:
            versions = {uri: row["version"] for uri, row in contents.rows.items()}
            thumbnails.rows |= provenance.index_rows(versions, ["digest", *DESCRIPTOR_COLUMNS])
        thumbnails.rows |= {uri: row for uri, row in contents.examples.rows.items() if uri not in thumbnails.rows}
        thumbnails.load(contents.uris)
        current = provenance.model.id if provenance.model else ""
        by_model: dict[str, list[str]] = defaultdict(list)
        for uri in contents.uris:
            by_model[contents.rows[uri]["model"] if uri in contents.rows else current].append(uri)
        rescored = {uri: each for model, uris in by_model.items() for uri, each in rescore(thumbnails, model, uris)}
        self.cards = [self._card(uri, rescored.get(uri)) for uri in contents.uris]
        self.examples: list[Json] = []  # those that the cards name as `similar`
        described = [card for card in self.cards if card["uri"] in thumbnails.rows]
        if described and thumbnails.recipe:
            vectors = thumbnails.features((card["uri"] for card in described), thumbnails.recipe, ["vector"]).vectors
            mark_copies(described, vectors, thumbnails)
            if contents.examples.checked:
                self._add_similar(described, vectors, contents.examples.checked, most_examples)

    def _card(self, uri: str, rescored: Rescored | None) -> Json:
        """An example need not have a result. Its card then shows the scores that are computed here."""
        row, digest = self.contents.rows.get(uri), self.thumbnails.digest_of(uri)
        example, suspect = self.contents.training.examples.get(digest or ""), self.contents.examples.suspects.get(uri)
        truth, changed = row["truth"] if row else None, self.thumbnails.has_changed(uri)
        if row and rescored and rescored.outcome.differs_from(row["outcome"]):
            changed, rescored = True, None
        outcome: Outcome = row["outcome"] if row else rescored.outcome if rescored else NO_OUTCOME
        expected = (sorted(example.labels) if example else truth or [])[:2]
        unsure = row["unsure"] if row else None
        card = {
            "id": digest or uri,
            "uri": uri,
            "picture": self.thumbnails.encoded.get(uri),
            "isResult": row is not None,
            "label": outcome.label,
            "labels": outcome.labels,
            "modelLabels": row["model_labels"] if row else None,  # where a person has decided `labels`
            "unsure": unsure and [[name, outcome.rounded_score(name)] for name in unsure],  # None if not recorded
            "truth": truth,
            "ranking": outcome.ranking,
            "changed": changed,
            **self._classes(uri, outcome, rescored, [*expected, *(unsure or [])[:_MOST_UNSURE]]),
        }
        if example:
            card |= {"trainedAs": sorted(example.labels), "modelLabelled": example.model_labelled}
        if suspect:
            card["suspicion"] = {"likely": suspect.likely, "doubted": suspect.doubted}
        return card

    def _classes(self, uri: str, outcome: Outcome, rescored: Rescored | None, wanted: list[str]) -> Json:
        """The leading `classes` are explained in full. The `others` have a score, and a cause if they are ruled out."""
        is_small, text = len(outcome.classes) <= MOST_CLASSES, self.explanations.text_number
        also = [*outcome.labels[:_MOST_TAGS], *wanted, *outcome.highest()]
        also += [] if is_small else outcome.highest(ruled_out=True)
        leading = outcome.best_first(TOP_CLASSES, also)
        classes = [outcome.figures(number) for number in leading]
        if rescored:
            image = self.thumbnails.features([uri], rescored.model.recipe)
            for number, figures in zip(leading, classes, strict=True):
                figures |= self.explanations.of_class(rescored, image, number)
        others = []
        for number in outcome.best_first(MOST_CLASSES, []) if is_small else ():
            if number not in leading:
                figures, cause = outcome.figures(number), rescored.causes.get(number) if rescored else None
                # A list of name, score, whether it is ruled out, and cause. Keys would add a megabyte to a page.
                others.append([text(figures["name"]), figures["score"], int(figures["out"]), text(cause)])
        return {"classes": classes, "others": others, "unlisted": len(outcome.classes) - len(classes) - len(others)}

    def _add_similar(self, cards: list[Json], vectors: FloatArray, checked: CheckedExamples, most: int) -> None:
        """Show `most` examples in all: every image's nearest, and then the next nearest while there is room."""
        similar = checked.most_similar(vectors, [card["id"] for card in cards], SIMILAR_EXAMPLES)
        places = {number: place for place, number in enumerate(list(dict.fromkeys(round_robin(similar)))[:most])}
        for card, numbers in zip(cards, similar, strict=True):
            card["similar"] = [places[number] for number in itertools.takewhile(places.__contains__, numbers)]
        own_cards = {card["uri"]: place for place, card in enumerate(self.cards)}
        small = Thumbnails(_EXAMPLE_SIDE, _EXAMPLE_BYTES)
        if checked.model.recipe.reads_images:
            small.load(checked.uris[number] for number in places if checked.uris[number] not in own_cards)
        for number in places:
            example, uri = checked.examples[number], checked.uris[number]
            self.examples.append(
                {
                    "uri": uri,
                    "card": own_cards.get(uri),  # which has its picture
                    "picture": small.encoded[uri] if small.digests.get(uri) == example.digest else None,
                    "labels": sorted(example.labels),
                    "modelLabelled": example.model_labelled,
                }
            )


def mark_copies(cards: list[Json], vectors: FloatArray, thumbnails: Thumbnails) -> None:
    """Give each card whose image is a near copy of an earlier one that card's id, as `copyOf`."""
    numbers = [number for number, card in enumerate(cards) if card["uri"] in thumbnails.greys]
    if len(numbers) > 1:
        greys = np.stack([thumbnails.greys[cards[number]["uri"]] for number in numbers])
        for place, first in enumerate(near_copies(vectors[numbers], greys).tolist()):
            if first != place:
                cards[numbers[place]]["copyOf"] = cards[numbers[first]]["id"]
