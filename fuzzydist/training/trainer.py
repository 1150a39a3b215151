"""The workers' part of a training. The driver never reads descriptors."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache, cached_property, lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.copies import COUNTING_REACH, find_copies
from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, Features, IntArray
from fuzzydist.fuzzy.fqrc.attributes import too_small
from fuzzydist.fuzzy.fqrc.background import likely_members
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.methods.base import ClassFit, Method, SharedExamples
from fuzzydist.fuzzy.methods.figures import collection_bounds, held_out_figures
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.sampling import Sample, Sampler, class_examples
from fuzzydist.models.entries import TrainedClass
from fuzzydist.models.files import read_arrays, write_arrays
from fuzzydist.models.model import Model
from fuzzydist.options import MethodOptions
from fuzzydist.sources.labels.ranks import Ranks
from fuzzydist.storage.location import storage
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, features_of
from fuzzydist.training.background import MAX_IMAGES, read_sample, store_rows, stored_rows
from fuzzydist.training.example_cache import MOST_PER_CLASS, CachingReader
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.gate.judging import held_out_arrays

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


class ClassFitter:
    """Fits any class of one set of examples, and stores nothing."""

    def __init__(self, method: Method, reader: ExampleReader) -> None:
        self.method, self.reader, self.example_set = method, reader, reader.example_set
        self._sampler = lru_cache(4)(self._new_sampler)

    def fit(self, name: str, shared: Arrays, background: pa.Table | None) -> tuple[ClassExamples, Sample, ClassFit]:
        """The rows of the `background` have a `digest`, and the reader's columns."""
        example_set = self.example_set
        target = example_set.classes.index(name)
        positive = example_set.label_sets[example_set.set_numbers, target]
        # Corrections get extra weight, unless they are most of the examples.
        corrected = example_set.is_correction & (example_set.is_correction.mean() < 0.5)
        usable = example_set.decided[example_set.set_numbers, target]
        is_from_words = (example_set.model_labelled & positive).any()
        # The teacher's images may hold a class that it was not asked about. To such a class, they are more background.
        unlabelled = example_set.model_labelled & (not is_from_words and self.method.is_calibrated)
        unlabelled &= ~example_set.is_correction
        if is_from_words and not positive.all():
            background = None  # its negatives come from the collection already
        seed = zlib.crc32(f"{self.method.options.seed} {name}".encode())

        def drawn(usable: BoolArray) -> tuple[ClassExamples, Sample]:
            images = self._background(background, usable, np.flatnonzero(unlabelled))
            sample = self._sampler((usable & ~unlabelled).tobytes())(target, corrected)
            chosen = sample.rows
            features, truth = self.reader.features(chosen), example_set.truth(chosen)
            groups, asked = example_set.groups[chosen], np.isin(chosen, example_set.asked.get(name, []))
            return class_examples(features, truth, target, corrected[chosen], images, groups, asked), sample

        with _as_user_error(f"Cannot train the class {name!r}"):
            doubted = example_set.has_keywords & ~usable & ~unlabelled
            examples, sample = drawn(usable | doubted)
            if doubted.any():
                likeness = self.method.relative_likeness(examples, shared)[examples.labelled]
                members = likely_members(likeness, examples.positive[examples.labelled], doubted[sample.rows])
                if members.any():
                    usable[sample.rows] |= ~members
                    examples, sample = drawn(usable)
            return examples, sample, self.method.fit_class(examples, shared, seed)

    def _new_sampler(self, usable: bytes) -> Sampler:
        """`usable` is a mask of the examples. They are in the order of their digests, which is a shuffle."""
        return Sampler(
            self.example_set.sparse_truth(), np.flatnonzero(np.frombuffer(usable, bool)), self.reader.vectors
        )

    def _background(self, rows: pa.Table | None, decided: BoolArray, unlabelled: IntArray) -> Features | None:
        """Return a class's background: the `unlabelled` examples, and the `rows` but those `decided` for it since.

        An image with answers for other classes only is still unlabelled for this one.
        """
        parts = []
        if rows is not None:
            numbers = pc.index_in(rows["digest"], self._digests).fill_null(-1).to_numpy()
            if len(rows := rows.filter((numbers < 0) | ~decided[numbers])):
                parts.append(features_of(rows.select(self.reader.columns), self.example_set.recipe))
        if len(unlabelled):
            parts.append(self.reader.features(unlabelled[:MAX_IMAGES]))
        return Features.concatenate(parts) if parts else None

    @cached_property
    def _digests(self) -> pa.Array:
        return pa.array([digest.tobytes().hex() for digest in self.example_set.digests])


class Trainer:
    """An actor that trains one class at a time."""

    def __init__(self, example_set: ExampleSet, location: str, options: MethodOptions) -> None:
        self.example_set, self.location, self.method = example_set, location, method_of(options)
        self.reader = CachingReader(example_set, DESCRIPTOR_COLUMNS if self.method.uses_local else ["vector"])
        self._read_shared = cache(partial(read_arrays, location))
        self._read_background = cache(partial(stored_rows, location))
        self._fitter = ClassFitter(self.method, self.reader)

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
        if isinstance(background, ExampleSet):
            rows = read_sample(background)
        else:
            rows = self._read_background(background) if background else None
        unlabelled = None if rows is None else features_of(rows.select(["vector"]), example_set.recipe).vectors
        vectors, truth, groups = self.reader.vectors(chosen), example_set.truth(chosen), example_set.groups[chosen]
        with _as_user_error("Cannot train"):
            shared = self.method.fit_shared(SharedExamples(vectors, truth, ordering, groups, unlabelled))
        shared_file = write_arrays(self.location, "shared", shared)  # first, as it marks the folder as a model's
        return shared_file, store_rows(self.location, rows) if isinstance(background, ExampleSet) else background

    def fit_class(self, task: ClassTask, shared_file: str, background_file: str | None) -> TrainedClass:
        example_set, background = self.example_set, self._read_background(background_file) if background_file else None
        examples, sample, fit = self._fitter.fit(task.name, self._read_shared(shared_file), background)
        positive, chosen = example_set.label_sets[example_set.set_numbers, examples.target], sample.rows
        by_teacher = example_set.model_labelled
        # A rule names the examples that it was built from by their number. These digests find them again.
        arrays = fit.arrays | {"examples.digests": example_set.digests[chosen]} | held_out_arrays(fit, len(chosen))
        if has_agreement := by_teacher[chosen].any():
            arrays["examples.model_labelled"] = by_teacher[chosen]
        file = write_arrays(self.location, "classes", arrays)
        figures = held_out_figures(examples, fit, sample.weights)
        bounds = collection_bounds(examples, fit)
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
            model_labelled=int((by_teacher & positive).sum()),
            agreement=round(figures.f1, 4) if has_agreement else None,
            least_precision=bounds.precision if bounds else None,
            least_recall=bounds.recall if bounds else None,
        )
        storage(self.location).write(task.checkpoint, json.dumps(asdict(trained)).encode())
        return trained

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
