"""The labels that a model has from its label files, and which of them are people's corrections."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from fuzzydist.models.model import Model
from fuzzydist.report.page.training.labels import TrainingLabels
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import Json
from fuzzydist.sources.labels.files import time_text
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.kept_images import MOST_PER_LABEL_FILE
from fuzzydist.training.statements import Statements, StoredStatement

MOST_REPEATED = 5_000  # earlier labels that the downloaded file repeats


@dataclass(frozen=True)
class EarlierLabels:
    training: TrainingLabels
    times: dict[str, str] = field(default_factory=dict)  # by digest, when each correction was made; the latest first
    are_repeated: bool = False  # whether a download repeats them all, and so can replace the earlier files

    @classmethod
    def of(cls, model: Model | None, training: TrainingLabels) -> Self:
        if model is None or (stated := training.statements) is None:
            return cls(training)
        # A correction without a time was made by hand, or on an earlier release's page. It counts as the oldest.
        oldest = time_text(datetime.fromisoformat(model.versions[0]["trained"]))
        times = dict.fromkeys(_outside_training_sets(model, stated, training), oldest)
        times |= {key: each["corrected_at"] for key, each in stated.items() if "corrected_at" in each}
        # The downloaded file has no column for groups, so it cannot replace files that state them.
        are_repeated = len(stated) <= MOST_REPEATED and not any("group" in each for each in stated.values())
        return cls(training, dict(sorted(times.items(), key=lambda entry: entry[1], reverse=True)), are_repeated)

    def listed(self, provenance: Provenance, shown: Collection[str]) -> list[Json]:
        """Return the labels for the page. Of very many, return the latest corrections and those of `shown` digests."""
        stated = self.training.statements or {}
        keys = list(dict.fromkeys([*self.times, *stated]))[:MOST_REPEATED]
        keys = list(dict.fromkeys([*keys, *(key for key in shown if key in stated)]))
        moved = self._present_paths(provenance, keys)
        return [
            {
                "id": key,
                "uri": moved.get(key, stated[key]["path"]),
                "statedPath": stated[key]["path"],
                "labels": stated[key]["labels"],
                "time": self.times.get(key),
            }
            for key in keys
        ]

    def _present_paths(self, provenance: Provenance, keys: list[str]) -> dict[str, str]:
        """An image that only the model still has keeps the path that its label file gave it."""
        model, examples = provenance.model, self.training.examples
        indexed = [examples[key] for key in keys if key in examples]
        if model and (indexed := [example for example in indexed if example.shard.table != model.location]):
            with provenance.noting_failure("Corrected images are listed under their earlier paths"):
                uris = ExampleReader(ExampleSet.of(indexed, [], model.recipe), ["uri"]).rows()["uri"].to_pylist()
                return {example.digest: uri for example, uri in zip(indexed, uris, strict=True)}
        return {}


def _outside_training_sets(model: Model, stated: Statements, training: TrainingLabels) -> list[str]:
    """Return the digests of the statements that correct a model, as opposed to those that make up its examples.

    A file is a training set if it labels most of the first index's examples, or very many images of another index.
    """
    is_from_words = model.teaching and not model.teaching.source_labels  # its first index is the collection
    first = None if is_from_words else model.indexes[0]
    untimed = {key: each for key, each in stated.items() if "corrected_at" not in each}
    of_examples = Counter(each["file"] for each in untimed.values() if each["index"] == first)
    of_collection = Counter(each["file"] for each in untimed.values() if each["index"] != first)
    examples = sum(example.shard.table == first for example in training.examples.values())

    def is_training_set(statement: StoredStatement) -> bool:
        if statement["index"] == first:
            return of_examples[statement["file"]] > examples / 2
        return of_collection[statement["file"]] > MOST_PER_LABEL_FILE

    return [key for key, each in untimed.items() if not is_training_set(each)]
