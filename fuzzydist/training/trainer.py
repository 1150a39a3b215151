"""The workers' part of a training. The driver never reads descriptors."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import numpy as np

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.advice import too_small
from fuzzydist.fuzzy.features import BoolArray, ClassExamples, IntArray
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.methods.base import ClassFit
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.metrics import precision_and_recall
from fuzzydist.fuzzy.sampling import choose_examples
from fuzzydist.models.files import read_arrays, write_arrays
from fuzzydist.models.model import Model, TrainedClass
from fuzzydist.options import MethodOptions
from fuzzydist.sources.labels.ranks import Ranks
from fuzzydist.storage.location import storage
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS
from fuzzydist.training.example_set import ExampleReader, ExampleSet

_SHARED_EXAMPLES = 20_000
_SHARED_NUMBERS = 16_000_000


@dataclass(frozen=True)
class ClassTask:
    """One class to train."""

    name: str
    fingerprint: str
    corrections: list[str]
    corrected: IntArray  # the corrections' numbers among the examples
    checkpoint: str  # where the outcome is saved, so that a killed run's successor need not train the class again


class Trainer:
    """An actor that trains one class at a time."""

    def __init__(self, example_set: ExampleSet, location: str, options: MethodOptions) -> None:
        self.example_set, self.location, self.method = example_set, location, method_of(options)
        self.truth = example_set.truth()
        self.reader = ExampleReader(example_set, DESCRIPTOR_COLUMNS if self.method.uses_local else ["vector"])

    def ready(self) -> None:
        """Return as soon as the actor has a core."""

    def fit_shared(self, ranks: Ranks | None) -> str:
        example_set = self.example_set
        reader = ExampleReader(example_set, ["vector"])
        length = reader.features(np.arange(1)).vectors.shape[1]
        chosen = example_set.sample(min(_SHARED_EXAMPLES, _SHARED_NUMBERS // length))
        ordering = None
        if ranks:
            table = [[row.get(name, np.nan) for name in example_set.classes] for row in ranks.values()]
            ordering = Ordering(tuple(ranks), np.array(table))
        with _as_user_error("Cannot train"):
            shared = self.method.fit_shared(reader.features(chosen).vectors, self.truth[chosen], ordering)
        return write_arrays(self.location, "shared", shared)

    def fit_class(self, task: ClassTask, shared_file: str) -> TrainedClass:
        example_set, truth = self.example_set, self.truth
        target = example_set.classes.index(task.name)
        corrected = np.zeros(len(truth), bool)
        corrected[task.corrected] = True
        seed = zlib.crc32(f"{self.method.options.seed} {task.name}".encode())
        chosen = choose_examples(truth, target, corrected, np.arange(len(truth)))  # in the order of digests
        shared = read_arrays(self.location, shared_file)
        examples = ClassExamples(self.reader.features(chosen), truth[chosen], target, corrected[chosen])
        with _as_user_error(f"Cannot train the class {task.name!r}"):
            fit = self.method.fit_class(examples, shared, seed)
        # A rule names the examples that it was built from by their number. These digests find them again.
        file = write_arrays(self.location, "classes", fit.arrays | {"examples.digests": example_set.digests[chosen]})
        count, small = int(truth[:, target].sum()), too_small(fit.arrays)
        precision, recall, confused_with = self._held_out(fit, chosen, target)
        trained = TrainedClass(file, task.fingerprint, task.corrections, count, precision, recall, confused_with, small)
        storage(self.location).write(task.checkpoint, json.dumps(asdict(trained)).encode())
        return trained

    def _held_out(self, fit: ClassFit, chosen: IntArray, target: int) -> tuple[float, float, str | None]:
        """Return precision, recall, and the class whose examples this one scores highest by mistake."""
        example_set = self.example_set
        sets = example_set.set_numbers[chosen]
        # Each sampled example is weighted to stand for all examples with the same labels.
        weights = np.bincount(example_set.set_numbers)[sets] / np.bincount(sets)[sets]
        truth = example_set.label_sets[sets]
        positive = truth[:, target]
        hits = weights[fit.tagged & positive].sum()
        precision, recall = precision_and_recall(hits, weights[fit.tagged].sum(), weights[positive].sum())
        # Wrong tags decide, and the scores only break ties.
        mistaken = (weights * (fit.tagged + 0.01 * fit.held_out) * ~positive) @ truth
        confused_with = example_set.classes[mistaken.argmax()] if mistaken.any() else None
        return round(precision or 0.0, 4), round(recall or 0.0, 4), confused_with


def predict(task: tuple[Model, ExampleSet]) -> tuple[BoolArray, BoolArray]:
    """Score examples with a model. Return two masks, both (examples, the model's classes).

    The first marks each example's `label` and `labels`. The second marks its `possible` classes.
    """
    model, example_set = task
    scores = model.scorer()(ExampleReader(example_set, DESCRIPTOR_COLUMNS).features())
    first = np.arange(len(model.classes)) == scores.order[:, :1]
    return scores.tagged | (first & scores.possible), scores.possible


@contextmanager
def _as_user_error(start: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FuzzydistError(f"{start}: {error}.") from error
