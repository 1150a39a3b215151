"""The shell commands that a page shows. The page adds the flag that names its download to the `train` command."""

import itertools
import shlex
from dataclasses import dataclass

from fuzzydist.models.model import Model
from fuzzydist.report.page.training.labels import TrainingLabels
from fuzzydist.report.provenance import Provenance
from fuzzydist.storage.location import parent
from fuzzydist.storage.presence import exists


@dataclass(frozen=True)
class Commands:
    before: list[str]
    train: str
    after: list[str]


def command(*words: str) -> str:
    return shlex.join(["fuzzydist", *words])


def retraining_commands(provenance: Provenance) -> Commands:
    model = provenance.model
    if model is None:
        return Commands([], "fuzzydist train TRAIN-INDEX INDEX MODEL", ["fuzzydist classify MODEL INDEX RESULTS"])
    index, before = provenance.index.location if provenance.index else f"{provenance.results}-index", []
    if provenance.index is None:  # the corrected images need descriptors
        source = "SOURCE" if provenance.lacks_input else str(provenance.input)
        before.append(command("index", source, index, *model.recipe.flags()))
    train = command("train", *dict.fromkeys([*model.indexes, index]), model.location)
    return Commands(before, train, [command("classify", model.location, index, provenance.results)])


def threshold_commands(provenance: Provenance, model: Model, training: TrainingLabels) -> Commands:
    """Only the thresholds are to change, so the labels that were left out stay so."""
    flags = [f"--classes={name}" for name in model.classes if training.left_out]
    classify = command("classify", model.location, provenance.input or "INDEX", provenance.results)
    return Commands([], command("train", *model.indexes, model.location, *flags, "--precision", "0.9"), [classify])


def vacant_places(index: str) -> tuple[str, str]:
    """Return the locations for a first model and its results: beside the index, under names that are not taken."""
    folder = parent(index).rstrip("/")
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    places = ((f"{folder}/model{ending}", f"{folder}/results{ending}") for ending in endings)
    return next(pair for pair in places if not any(map(exists, pair)))


def first_model_commands(index: str, model: str, results: str) -> Commands:
    train = command("train", index, model, "--no-source-labels", "--background", index)
    page = f"{results.rpartition('/')[2]}.html"
    return Commands([], train, [command("classify", model, index, results), command("report", results, "--out", page)])
