"""The examples and labels of a model, as its next training would find them."""

from collections.abc import Collection
from dataclasses import dataclass, field

from fuzzydist.errors import FuzzydistError
from fuzzydist.labels.log import LabelLog
from fuzzydist.models.job_labels import open_log
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import Json
from fuzzydist.settings import Settings
from fuzzydist.tables.table import Table
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.examples import Example
from fuzzydist.training.facts import read_facts
from fuzzydist.training.plan import plan_training

MOST_LISTED = 5_000  # of the log's labels, besides those of the images shown


@dataclass
class TrainingLabels:
    log: LabelLog | None = None  # None if the model is out of reach
    examples: dict[str, Example] = field(default_factory=dict)  # by digest, also with labels that are not classes
    left_out: list[str] = field(default_factory=list)  # labels of the examples that are neither classes nor dropped
    times: dict[str, str] = field(default_factory=dict)  # by digest, when each correction was made; the latest first

    @classmethod
    def of_log(cls, log: LabelLog) -> "TrainingLabels":
        return cls(log, times=_times(log, ()))

    @property
    def multi_label(self) -> bool:
        """A few files that lie in two folders do not make a collection multi-label."""
        return sum(len(example.labels) > 1 for example in self.examples.values()) > len(self.examples) / 20

    def fixed_labels(self) -> list[str]:
        """Return the labels from folders or the teacher, which a page cannot rename."""
        logged = self.log.images if self.log else ()
        return sorted({label for key, each in self.examples.items() if key not in logged for label in each.labels})

    def listed(self, provenance: Provenance | None, shown: Collection[str]) -> list[Json]:
        """Return the log's labels. Of very many, return the latest corrections and those of the `shown` digests."""
        if (log := self.log) is None:
            return []
        keys = list(dict.fromkeys([*self.times, *log.images]))[:MOST_LISTED]
        keys = list(dict.fromkeys([*keys, *(key for key in shown if key in log.images)]))
        present = self._present_paths(provenance, keys) if provenance else {}
        verdicts = {key: self.examples[key].verdict if key in self.examples else log.verdict(key) for key in keys}
        return [
            {
                "id": key,
                "uri": present.get(key) or log.standing(key)[-1].paths[0],
                "labels": sorted(verdict.labels),
                "denied": None if verdict.is_complete else sorted(verdict.answered - verdict.labels),
                "time": self.times.get(key),
            }
            for key, verdict in verdicts.items()
        ]

    def _present_paths(self, provenance: Provenance, keys: list[str]) -> dict[str, str]:
        """An image that only the model still has keeps the path that its label file gave it."""
        model, indexed = provenance.model, [self.examples[key] for key in keys if key in self.examples]
        if model and (indexed := [example for example in indexed if example.shard.table != model.location]):
            with provenance.noting_failure("Corrected images are listed under their earlier paths"):
                uris = ExampleReader(ExampleSet.of(indexed, [], model.recipe), ["uri"]).rows()["uri"].to_pylist()
                return {example.digest: uri for example, uri in zip(indexed, uris, strict=True)}
        return {}


def read_training_labels(provenance: Provenance) -> TrainingLabels:
    training, model = TrainingLabels(), provenance.model
    if model is None:
        return training
    with provenance.noting_failure("The training examples are neither checked nor shown"):
        training = TrainingLabels.of_log(log := open_log(model.location, model))  # in case the indexes are out of reach
        indexes = [Table.open(index, "index") for index in model.indexes]
        if changed := next((index for index in indexes if index.recipe != model.recipe), None):
            raise FuzzydistError(
                f"{changed.location} now has {changed.recipe.told_from(model.recipe)}, but the model still has "
                f"{model.recipe.told_from(changed.recipe)}. To finish a reindex, run the job or `train` again."
            )
        # With its classes frozen, the plan is made although one of them may have lost its examples since.
        classes = sorted(set(map(log.name, model.classes)) - log.dropped)
        settings = Settings.of(classes=classes, freeze=classes)
        plan = plan_training(read_facts(indexes, model.location, model, log, settings), settings)
        examples = plan.labelled
        labels = {label for each in examples if not each.model_labelled for label in each.labels}
        training.left_out = sorted(labels.difference(model.classes, log.dropped))
        used = {example.digest for example in plan.examples}
        training.examples = {example.digest: example for example in examples if example.digest in used}
        # Someone has judged each row of a small file. One that labels most of the examples may have mistakes.
        small = (rows for rows in log.rows.values() if 2 * len(rows) <= len(examples))
        judged = {entry.digest for rows in small for entry in rows.values()}
        training.times = _times(log, judged.union(example.digest for example in examples if example.is_correction))
    return training


def _times(log: LabelLog, corrections: Collection[str]) -> dict[str, str]:
    latest = ((key, log.standing(key)[-1]) for key in log.images)
    times = {
        key: each.corrected_at or each.logged_at for key, each in latest if each.by == "person" or key in corrections
    }
    return dict(sorted(times.items(), key=lambda entry: entry[1], reverse=True))
