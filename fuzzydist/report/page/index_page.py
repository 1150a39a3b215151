"""The data of the page on which people name groups of an index's images, to get a first model."""

from dataclasses import asdict
from datetime import UTC, datetime

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.fuzzy.groups import groups_to_name
from fuzzydist.report.page.cards import mark_copies
from fuzzydist.report.page.failures import failures_of, passed_over_by
from fuzzydist.report.page.render import page_time
from fuzzydist.report.page.thumbnails import Thumbnails
from fuzzydist.report.page.training.commands import first_model_commands
from fuzzydist.report.reasons import Json
from fuzzydist.tables.features import features_of
from fuzzydist.tables.table import Table
from fuzzydist.training.background import draw_sample
from fuzzydist.training.example_set import ExampleReader, ExampleSet


def index_page(index: Table, images: int) -> Json:
    cards, vectors = _sample(index, images)
    thumbnails = Thumbnails()
    if index.recipe.reads_images:
        thumbnails.load(card["uri"] for card in cards)
    for card in cards:
        card["picture"] = thumbnails.encoded.get(card["uri"])
    mark_copies(cards, vectors, thumbnails)
    return {
        "table": index.location,
        "made": page_time(datetime.now(UTC)),
        "hasResults": False,
        "indexed": sum(shard.good for shard in index.shards()),
        "isSample": len(cards) == images,
        "classes": [],
        "groups": [{"count": len(group), "images": group.tolist()} for group in groups_to_name(vectors)],
        "failures": failures_of(index),
        "passedOver": passed_over_by([index]),
        "multiLabel": False,
        "examplesPerClass": [],
        "leftOut": [],
        "earlier": [],
        "earlierCount": None,
        "commands": asdict(first_model_commands(index.location)),
        "cards": cards,
        "notes": thumbnails.notes(),
    }


def _sample(index: Table, images: int) -> tuple[list[Json], FloatArray]:
    """Return the cards and vectors of a random sample of the present images. Identical files count once."""
    sample = draw_sample([index], [], images, with_gone=False)
    if not sample:
        raise FuzzydistError(f"{index.location} has no readable images. `fuzzydist status` on it says why.")
    rows = ExampleReader(ExampleSet.of(sample, [], index.recipe), ["uri", "vector"]).rows()
    cards = [{"id": image.digest, "uri": uri} for image, uri in zip(sample, rows["uri"].to_pylist(), strict=True)]
    return cards, features_of(rows, index.recipe).vectors
