"""The workers' part of a training. The driver never reads descriptors."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache, lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.copies import COUNTING_REACH, find_copies, group_codes
from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, Features, IntArray
from fuzzydist.fuzzy.fqrc.attributes import too_small
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.methods.base import SharedExamples, held_out_figures, useful_rows
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.precedence import checksums
from fuzzydist.fuzzy.sampling import Sampler, class_examples
from fuzzydist.models.files import read_arrays, write_arrays
from fuzzydist.models.model import Model, TrainedClass
from fuzzydist.options import MethodOptions
from fuzzydist.sources.labels.ranks import Ranks
from fuzzydist.storage.location import storage
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, features_of
from fuzzydist.training.background import MAX_IMAGES, read_sample, store_rows, stored_rows
from fuzzydist.training.example_cache import MOST_PER_CLASS, CachingReader
from fuzzydist.training.example_set import ExampleReader, ExampleSet

_SHARED_EXAMPLES = 20_000
_SHARED_NUMBERS = 16_000_000
NONE_OF_THESE = "(none of these)"  # in the place of a class that another is confused with


@dataclass(frozen=True)
class ClassTask:
    """One class to train."""

    name: str
    fingerprint: str
    corrections: list[str]
    checkpoint: str  # where the outcome is saved, so that a killed run's successor need not train the class again


class Trainer:
    """An actor that trains one class at a time."""

    def __init__(self, example_set: ExampleSet, location: str, options: MethodOptions) -> None:
        self.example_set, self.location, self.method = example_set, location, method_of(options)
        self.reader = CachingReader(example_set, DESCRIPTOR_COLUMNS if self.method.uses_local else ["vector"])
        self._read_shared = cache(partial(read_arrays, location))
        self._backgrounds: dict[str, pa.Table] = {}
        self._sampler = lru_cache(4)(self._new_sampler)

    def ready(self) -> None:
        """Return as soon as the actor has a core."""

    def fit_shared(self, ranks: Ranks | None, background: ExampleSet | str | None) -> tuple[str, str | None]:
        """Return the shared file, and the background's. That is given as a sample to store, or as its file."""
        example_set = self.example_set
        length = self.reader.vectors(np.arange(1)).shape[1]
        chosen = example_set.sample(min(_SHARED_EXAMPLES, _SHARED_NUMBERS // length))
        ordering = None
        if ranks:
            table = [[row.get(name, np.nan) for name in example_set.classes] for row in ranks.values()]
            ordering = Ordering(tuple(ranks), np.array(table))
        rows = read_sample(background) if isinstance(background, ExampleSet) else self._background_rows(background)
        unlabelled = None if rows is None else features_of(rows.select(["vector"]), example_set.recipe).vectors
        vectors, truth, groups = self.reader.vectors(chosen), example_set.truth(chosen), example_set.groups[chosen]
        with _as_user_error("Cannot train"):
            shared = self.method.fit_shared(SharedExamples(vectors, truth, ordering, groups, unlabelled))
        shared_file = write_arrays(self.location, "shared", shared)  # first, as it marks the folder as a model's
        return shared_file, store_rows(self.location, rows) if isinstance(background, ExampleSet) else background

    def fit_class(self, task: ClassTask, shared_file: str, background_file: str | None) -> TrainedClass:
        example_set = self.example_set
        target = example_set.classes.index(task.name)
        positive = example_set.label_sets[example_set.set_numbers, target]
        # Corrections get extra weight, unless they are most of the examples.
        corrected = example_set.is_correction & (example_set.is_correction.mean() < 0.5)
        usable = example_set.decided[example_set.set_numbers, target]
        seed = zlib.crc32(f"{self.method.options.seed} {task.name}".encode())
        shared = self._read_shared(shared_file)
        by_teacher = example_set.model_labelled
        is_from_words = (by_teacher & positive).any()
        # The teacher's images may hold a class that it was not asked about. To such a class, they are more background.
        unlabelled = by_teacher & (not is_from_words and self.method.takes_background(shared))
        unlabelled &= ~example_set.is_correction
        if is_from_words and not positive.all():
            background_file = None  # its negatives come from the collection already, and guessing more adds errors
        background, background_groups = self._background(shared, background_file, np.flatnonzero(unlabelled))
        with _as_user_error(f"Cannot train the class {task.name!r}"):
            sample = self._sampler((usable & ~unlabelled).tobytes())(target, corrected)
            chosen = sample.rows
            features, truth = self.reader.features(chosen), example_set.truth(chosen)
            groups = np.concatenate([example_set.groups[chosen], background_groups])
            examples = class_examples(features, truth, target, corrected[chosen], background, groups)
            fit = self.method.fit_class(examples, shared, seed)
        # A rule names the examples that it was built from by their number. These digests find them again.
        arrays = fit.arrays | sample.arrays | {"examples.digests": example_set.digests[chosen]}
        if has_agreement := by_teacher[chosen].any():
            arrays["examples.model_labelled"] = by_teacher[chosen]
        elif background and unlabelled.any():  # or the classes from words would take precedence over this one
            arrays["examples.negative"] = np.append(arrays["examples.negative"], checksums(background.vectors))
        file = write_arrays(self.location, "classes", arrays)
        figures = held_out_figures(examples, fit, sample.weights)
        trained = TrainedClass(
            file,
            task.fingerprint,
            task.corrections,
            examples=int(positive.sum()),
            precision=None if has_agreement else round(figures.precision, 4),
            recall=None if has_agreement else round(figures.recall, 4),
            confused_with=None
            if figures.confused_with is None
            else [*example_set.classes, NONE_OF_THESE][figures.confused_with],
            too_small=too_small(fit.arrays),
            distinct=self._distinct(examples, chosen, np.flatnonzero(positive)),
            is_shifted=fit.is_shifted,
            model_labelled=int((by_teacher & positive).sum()),
            agreement=round(figures.f1, 4) if has_agreement else None,
        )
        storage(self.location).write(task.checkpoint, json.dumps(asdict(trained)).encode())
        return trained

    def _new_sampler(self, usable: bytes) -> Sampler:
        """`usable` is a mask of the examples. They are in the order of their digests, which is a shuffle."""
        return Sampler(
            self.example_set.sparse_truth(), np.flatnonzero(np.frombuffer(usable, bool)), self.reader.vectors
        )

    def _background(self, shared: Arrays, file: str | None, unlabelled: IntArray) -> tuple[Features | None, IntArray]:
        """Return a class's background and its groups: the useful stored images, and the `unlabelled` examples."""
        recipe, parts = self.example_set.recipe, list[Features]()
        groups: list[IntArray] = [np.zeros(0, np.int64)]
        if (rows := self._background_rows(file)) is not None:
            rows = rows.filter(useful_rows(shared, features_of(rows.select(["vector"]), recipe).vectors))
            if len(rows):
                parts.append(features_of(rows.select(self.reader.columns), recipe))
                groups.append(group_codes(rows["group"].to_pylist()))
        if len(unlabelled):
            parts.append(self.reader.features(unlabelled[:MAX_IMAGES]))
            groups.append(self.example_set.groups[unlabelled[:MAX_IMAGES]])
        return Features.concatenate(parts) if parts else None, np.concatenate(groups)

    def _background_rows(self, file: str | None) -> pa.Table | None:
        """Return a stored background, less the images that have been labelled since it was drawn."""
        if file and file not in self._backgrounds:
            rows = stored_rows(self.location, file)
            labelled = pa.array([digest.tobytes().hex() for digest in self.example_set.digests])
            self._backgrounds[file] = rows.filter(pc.invert(pc.is_in(rows["digest"], labelled)))
        return self._backgrounds[file] if file and len(self._backgrounds[file]) else None

    def _distinct(self, examples: ClassExamples, chosen: IntArray, positives: IntArray) -> int:
        """Count a class's examples, each group once. Past `MOST_PER_CLASS` examples, the count is extrapolated."""
        vectors = examples.features.vectors[examples.labelled]
        if len(positives) > examples.positive.sum():
            chosen = np.union1d(positives[:MOST_PER_CLASS], chosen)
            vectors = self.reader.vectors(chosen)
        truth = self.example_set.truth(chosen)
        groups = find_copies(vectors, truth, self.example_set.groups[chosen], COUNTING_REACH)
        groups = groups[truth[:, examples.target]]
        return round(len(np.unique(groups)) * len(positives) / len(groups))


def wrong_tags(task: tuple[Model, ExampleSet]) -> BoolArray:
    """Return (examples, classes): the tags that a model gives although the examples do not show those classes."""
    model, example_set = task
    scorer, reader = model.scorer(), ExampleReader(example_set, DESCRIPTOR_COLUMNS)
    return scorer(reader.features()).tagged & ~example_set.truth()


@contextmanager
def _as_user_error(start: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FuzzydistError(f"{start}: {error}.") from error
