"""What happens on the workers during training. Only they read descriptors."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy import model as mathematics
from fuzzydist.fuzzy.features import BoolArray, Features, IntArray
from fuzzydist.fuzzy.space import take_turns
from fuzzydist.models.model import Model, Ranks, TrainedClass, read_arrays, write_arrays
from fuzzydist.options import Options
from fuzzydist.storage.location import storage
from fuzzydist.tables.results import DESCRIPTOR_COLUMNS, features_of
from fuzzydist.tables.shards import Shard, read_rows
from fuzzydist.training.examples import Example

_SHARED_EXAMPLES = 20_000
_SHARED_NUMBERS = 16_000_000
_CACHE_BYTES = 128 << 20


@dataclass(frozen=True)
class Catalogue:
    """Where each example's descriptors are, and its labels."""

    recipe: Recipe
    classes: list[str]
    shards: list[Shard]
    shard_numbers: IntArray  # (examples,)
    rows: IntArray  # (examples,)
    digests: IntArray  # (examples, 16) bytes
    label_sets: BoolArray  # (distinct sets of labels, classes)
    set_numbers: IntArray  # (examples,)

    @classmethod
    def of(cls, examples: Sequence[Example], classes: list[str], recipe: Recipe) -> Self:
        shards: dict[Shard, int] = {}
        sets: dict[frozenset[str], int] = {}
        shard_numbers = [shards.setdefault(example.shard, len(shards)) for example in examples]
        set_numbers = [sets.setdefault(example.labels, len(sets)) for example in examples]
        return cls(
            recipe,
            classes,
            list(shards),
            np.array(shard_numbers),
            np.array([example.row for example in examples]),
            np.frombuffer(bytes.fromhex("".join(example.digest for example in examples)), np.uint8).reshape(-1, 16),
            np.array([[name in labels for name in classes] for labels in sets]),
            np.array(set_numbers),
        )

    def truth(self) -> BoolArray:
        """Return (examples, classes)."""
        return self.label_sets[self.set_numbers]


class Reader:
    """Reads examples from their shards, and keeps a bounded number for the next class."""

    def __init__(self, catalogue: Catalogue, columns: list[str]) -> None:
        self.catalogue = catalogue
        self.columns = columns
        self.cache: dict[int, tuple[IntArray, pa.Table]] = {}
        self.cached_bytes = 0

    def features(self, chosen: IntArray) -> Features:
        catalogue = self.catalogue
        order = np.lexsort((catalogue.rows[chosen], catalogue.shard_numbers[chosen]))
        numbers, rows = catalogue.shard_numbers[chosen[order]], catalogue.rows[chosen[order]]
        parts = [self._rows(number, rows[numbers == number]) for number in np.unique(numbers).tolist()]
        return features_of(pa.concat_tables(parts).take(np.argsort(order)), catalogue.recipe)

    def _rows(self, number: int, rows: IntArray) -> pa.Table:
        shard = self.catalogue.shards[number]

        def read(wanted: IntArray) -> pa.Table:
            return pa.concat_tables(read_rows(shard.uri, shard.size, wanted.astype(np.int64), self.columns))

        if number not in self.cache:
            if self.cached_bytes > _CACHE_BYTES:
                return read(rows)
            labelled = np.sort(self.catalogue.rows[self.catalogue.shard_numbers == number])
            self.cache[number] = labelled, read(labelled).combine_chunks()
            self.cached_bytes += self.cache[number][1].nbytes
        labelled, table = self.cache[number]
        return table.take(np.searchsorted(labelled, rows))


@dataclass(frozen=True)
class Assignment:
    """One class to train."""

    name: str
    fingerprint: str
    corrections: list[str]
    stressed: IntArray  # the corrections' numbers among the examples
    receipt: str  # where the outcome is noted, for the run after a killed one


class Trainer:
    """An actor that trains one class at a time."""

    def __init__(self, catalogue: Catalogue, location: str, options: Options) -> None:
        self.catalogue, self.location, self.options = catalogue, location, options
        self.truth = catalogue.truth()
        self.reader = Reader(catalogue, ["vector"] if options.method == "fqrc" else DESCRIPTOR_COLUMNS)

    def ready(self) -> None:
        """Answers once the actor has a core."""

    def fit_shared(self, ranks: Ranks | None) -> str:
        catalogue = self.catalogue
        reader = Reader(catalogue, ["vector"])
        length = reader.features(np.arange(1)).vectors.shape[1]
        # Classes take turns, so that a huge one crowds none out. Digests are in no order that matters.
        turns = take_turns(np.arange(len(self.truth)), self.truth)
        chosen = np.sort(turns[: min(_SHARED_EXAMPLES, _SHARED_NUMBERS // length)])
        ordering = None
        if ranks:
            table = [[own.get(name, np.nan) for name in catalogue.classes] for own in ranks.values()]
            ordering = mathematics.Ordering(tuple(ranks), np.array(table))
        with _explained("Cannot train"):
            shared = mathematics.fit_shared(reader.features(chosen).vectors, self.truth[chosen], self.options, ordering)
        return write_arrays(self.location, "shared", shared)

    def fit_class(self, assignment: Assignment, shared_file: str) -> TrainedClass:
        catalogue, truth = self.catalogue, self.truth
        target = catalogue.classes.index(assignment.name)
        stressed = np.zeros(len(truth), bool)
        stressed[assignment.stressed] = True
        seed = zlib.crc32(f"{self.options.seed} {assignment.name}".encode())
        chosen = mathematics.choose_examples(truth, target, stressed, np.arange(len(truth)))  # by digest
        shared = read_arrays(self.location, shared_file)
        with _explained(f"Cannot train the class {assignment.name!r}"):
            fit = mathematics.fit_class(
                self.reader.features(chosen),
                truth[chosen],
                target,
                stressed[chosen],
                shared,
                self.options,
                seed,
            )
        # A rule names the examples that it was built from by their number. These digests find them again.
        file = write_arrays(self.location, "classes", fit.arrays | {"examples.digests": catalogue.digests[chosen]})
        precision, recall, rival = self._held_out(fit, chosen, target)
        trained = TrainedClass(
            file,
            assignment.fingerprint,
            assignment.corrections,
            int(truth[:, target].sum()),
            precision,
            recall,
            rival,
            mathematics.too_small(fit.arrays),
        )
        storage(self.location).write(assignment.receipt, json.dumps(asdict(trained)).encode())
        return trained

    def _held_out(self, fit: mathematics.ClassFit, chosen: IntArray, target: int) -> tuple[float, float, str | None]:
        """Return precision, recall, and the class whose examples this one scores highest by mistake."""
        catalogue = self.catalogue
        sets = catalogue.set_numbers[chosen]
        # Each sampled example stands for those with the same labels that were left out.
        weights = np.bincount(catalogue.set_numbers)[sets] / np.bincount(sets)[sets]
        truth = catalogue.label_sets[sets]
        positive = truth[:, target]
        hits = weights[fit.tagged & positive].sum()
        precision = hits / weights[fit.tagged].sum() if hits else 0.0
        mistaken = (weights * (fit.tagged + 0.01 * fit.held_out) * ~positive) @ truth
        rival = catalogue.classes[mistaken.argmax()] if mistaken.any() else None
        return round(float(precision), 4), round(float(hits / weights[positive].sum()), 4), rival


def claims(task: tuple[Model, Catalogue]) -> tuple[BoolArray, BoolArray]:
    """Return twice (examples, the model's classes): each example's `label` and `labels`, and its `possible`."""
    model, catalogue = task
    scores = model.scorer()(Reader(catalogue, DESCRIPTOR_COLUMNS).features(np.arange(len(catalogue.rows))))
    first = np.arange(len(model.classes)) == scores.order[:, :1]
    possible = scores.confidences > 0
    return scores.tagged | (first & possible), possible


@contextmanager
def _explained(start: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FuzzydistError(f"{start}: {error}.") from error
