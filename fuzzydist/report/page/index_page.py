"""The data of the page on which people name groups of an index's images, to get a first model."""

import itertools
from dataclasses import asdict
from datetime import UTC, datetime

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.fuzzy.groups import groups_to_name
from fuzzydist.report.page.cards import mark_copies
from fuzzydist.report.page.failures import failures_of, passed_over_by
from fuzzydist.report.page.samples import round_robin
from fuzzydist.report.page.thumbnails import Thumbnails
from fuzzydist.report.page.training.commands import first_model_commands, vacant_places
from fuzzydist.report.reasons import Json
from fuzzydist.sources.labels.files import time_text
from fuzzydist.tables.features import features_of
from fuzzydist.tables.table import Table
from fuzzydist.training.background import draw_sample
from fuzzydist.training.example_set import ExampleReader, ExampleSet

SAMPLE_IMAGES = 5000  # grouped, unless the page shows more


def index_page(index: Table, images: int) -> Json:
    """The groups take turns to give the page its images, so a rare kind of image gets more than its share."""
    sample, vectors = _sample(index, max(images, SAMPLE_IMAGES))
    groups = groups_to_name(vectors)
    # The sample is in random order, so a group's lowest numbers are a random part of it.
    shown = list(itertools.islice(round_robin(sorted(group.tolist()) for group in groups), images))
    places = {number: place for place, number in enumerate(shown)}
    members = [[places[number] for number in group.tolist() if number in places] for group in groups]
    cards = [sample[number] for number in shown]
    thumbnails = Thumbnails()
    if index.recipe.reads_images:
        thumbnails.load(card["uri"] for card in cards)
    for card in cards:
        card["picture"] = thumbnails.encoded.get(card["uri"])
    mark_copies(cards, vectors[shown], thumbnails)
    return {
        "table": index.location,
        "made": time_text(datetime.now(UTC)),
        "hasResults": False,
        "indexed": index.count_readable(),
        "isSample": len(cards) == images,
        "classes": [],
        "groups": [{"count": len(group), "images": group} for group in members if group],
        "failures": failures_of(index),
        "passedOver": passed_over_by([index]),
        "multiLabel": False,
        "fixedLabels": [],
        "leftOut": [],
        "earlier": [],
        "withdrawn": [],
        "earlierCount": None,
        "cards": cards,
        "notes": thumbnails.notes(),
    }


def with_first_commands(data: Json) -> Json:
    """Add what the offline page needs: where its first model goes, and the commands that make it."""
    (model, results), notes = vacant_places(data["table"]), data["notes"]
    if not model.endswith("/model"):
        notes = [
            *notes,
            f"A model or results lie beside this index already, so these labels start another, {model}. "
            "To correct the earlier one, make the report from its results.",
        ]
    return data | {
        "results": results,
        "commands": asdict(first_model_commands(data["table"], model, results)),
        "notes": notes,
    }


def _sample(index: Table, images: int) -> tuple[list[Json], FloatArray]:
    """Return the cards and vectors of a random sample of the present images. Identical files count once."""
    sample = draw_sample([index], [], images)
    if not sample:
        raise FuzzydistError(f"{index.location} has no readable images. `fuzzydist status` on it says why.")
    rows = ExampleReader(ExampleSet.of(sample, [], index.recipe), ["uri", "vector"]).rows()
    cards = [{"id": image.digest, "uri": uri} for image, uri in zip(sample, rows["uri"].to_pylist(), strict=True)]
    return cards, features_of(rows, index.recipe).vectors
