"""The data of the page of an audit, or of questions. It holds no score and no tag, which could sway an answer."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict, replace

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.models.model import Model
from fuzzydist.report.page.thumbnails import Thumbnails
from fuzzydist.report.page.training.commands import command, retraining_commands, threshold_commands
from fuzzydist.report.page.training.labels import read_training_labels
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import Json

MOST_IMAGES = 5000
_SIDE = 560  # in pixels, so that a small object can be seen
_MOST_BYTES, _PAGE_BYTES = 30_000, 40_000_000  # of one picture, and of all
_CSV = "an --out that ends in .csv"


def audit_page(provenance: Provenance, model: Model | None, sample: Mapping[str, list[str]], seed: int) -> Json:
    """`sample` has each class's images in the order in which they are asked. `model` has scored them."""
    data = _page(provenance, model, sample, f"{seed}")
    if provenance.model is None:
        data["notes"].append("The model is out of reach, so the page shows no command that sets its thresholds.")
    commands = None
    if (current := provenance.model) and current.method.is_calibrated:
        commands = asdict(threshold_commands(provenance, current, read_training_labels(provenance)))
    return data | {"isAudit": True, "evaluate": command("evaluate", provenance.results), "commands": commands}


def questions_page(provenance: Provenance, model: Model, questions: Mapping[str, list[str]]) -> Json:
    """The classes learn from these answers."""
    commands = retraining_commands(provenance)
    flags = [f"--drop={name}" for name in read_training_labels(provenance).left_out]
    commands = replace(commands, train=" ".join([commands.train, *map(shlex.quote, flags)]))
    return _page(provenance, model, questions, "questions") | {"isAudit": False, "commands": asdict(commands)}


def _page(provenance: Provenance, model: Model | None, sample: Mapping[str, list[str]], draw: str) -> Json:
    places = {uri: place for place, uri in enumerate(dict.fromkeys(uri for uris in sample.values() for uri in uris))}
    if len(places) > MOST_IMAGES:
        raise UsageError(
            f"This has {len(places):,} images, and a page holds {MOST_IMAGES:,}. Give a smaller --per-class, or {_CSV}."
        )
    if model and not model.recipe.reads_images:
        raise UsageError(f"These results are of vectors, so a page has no images to show. Give {_CSV}.")
    thumbnails = Thumbnails(_SIDE, min(_MOST_BYTES, _PAGE_BYTES // len(places)))
    thumbnails.load(places)
    if not thumbnails.digests:
        raise FuzzydistError(f"{thumbnails.notes()[0]} Make the page where the images are, or give {_CSV}.")
    files = {name: trained.file for name, trained in model.classes.items()} if model else {}
    return {
        "table": provenance.results,
        # Answers carry over to a larger audit, but not to that of a retrained class or of another seed.
        "classes": [
            {"name": name, "draw": f"{draw} {files.get(name, '')}", "images": [places[uri] for uri in uris]}
            for name, uris in sample.items()
        ],
        "images": [
            {"id": thumbnails.digests.get(uri, uri), "uri": uri, "picture": thumbnails.encoded[uri]} for uri in places
        ],
        "notes": thumbnails.notes(),
    }
