"""Classes that learn from each round of answers at once, in this process, and choose their next questions."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import pyarrow as pa

from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.merge import TAG_THRESHOLD
from fuzzydist.fuzzy.methods.base import Method, SharedExamples
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.questions import choose_questions, inclusion_chances
from fuzzydist.fuzzy.scorer import Scorer, Scores
from fuzzydist.labels.log import LabelLog
from fuzzydist.models.files import read_arrays
from fuzzydist.options import MethodOptions, RankingOptions
from fuzzydist.review.catalogue import Catalogue
from fuzzydist.review.job import ReviewedJob
from fuzzydist.tables.features import features_of
from fuzzydist.training.background import MAX_IMAGES
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.examples import label_examples, within_classes
from fuzzydist.training.trainer import ClassFitter

ROUND = 10  # questions
POOL = 6000  # images that a class scores in each round
SOUGHT_FROM = 32  # the most examples whose neighbours are sought
SETTLED_SHARE = 0.05  # of a class's tags; see `Lesson.is_settled`
SLIP = 0.01  # an answer is asked for once more if the class, without it, gives it a chance below this
_SPACE_EXAMPLES = 2000


@dataclass(frozen=True)
class Round:
    """What some answers have changed in the whole collection. The counts are estimates if the pool is a sample."""

    answers: int
    gained: int
    lost: int


@dataclass
class Lesson:
    """One class, as it is after the answers so far."""

    known: dict[str, bool]  # by digest, whether each example that decides the class shows it
    scorer: Scorer
    threshold: float
    examples: FloatArray  # the vectors of those that it has trained on
    positives: int
    pool: IntArray  # the images that it has scored
    weights: FloatArray  # (pool,): how many images each stands for; 0 for one that is `known`
    vectors: FloatArray
    found: Scores
    tags: int
    slips: list[str] = field(default_factory=list)  # the digests of the answers to confirm, the least likely first
    rounds: list[Round] = field(default_factory=list)

    @property
    def unsure(self) -> int:
        return round(float(self.weights[self.found.unsure[:, 0]].sum()))

    @property
    def is_settled(self) -> bool:
        """Whether the last two rounds' worth of answers have changed hardly any tags."""
        answers = changed = 0
        for each in reversed(self.rounds):
            answers, changed = answers + each.answers, changed + each.gained + each.lost
            if answers >= 2 * ROUND:
                return changed <= max(SETTLED_SHARE * self.tags, 2)
        return not self.weights.any()


class Learner:
    """It trains a class as `train` does. Without the local descriptors of a large index, the class has no rules."""

    def __init__(self, job: ReviewedJob, catalogue: Catalogue, log: LabelLog) -> None:
        self.job, self.catalogue, self.lessons = job, catalogue, dict[str, Lesson]()
        self._images, self._rows = job.facts(log).images, _HeldRows(catalogue)
        model = job.model
        self._method: Method = method_of(MethodOptions())
        self._shared: Arrays | None = None
        if model and model.method.is_calibrated and not model.method.needs_local:
            self._method, self._shared = model.method, read_arrays(model.location, model.shared)

    def learn(self, name: str, log: LabelLog) -> Lesson | None:
        """Return the class as it is with all that the `log` has, or None while it has no example."""
        self._images.in_collection |= self.catalogue.examples(list(log.images - self._images.in_collection.keys()))
        classes = sorted({name, *self.job.classes(log)})
        examples = within_classes(label_examples(self._images, log), classes)
        deciding = (each for each in examples if each.verdict.decides(name))
        known = {
            each.digest: name in each.labels
            for each in deciding
            if not each.model_labelled or name in each.verdict.answered
        }
        before = self.lessons.get(name)
        if before and before.known == known:
            before.slips = [key for key in before.slips if log.count_answers_about(key, name) == 1]
            return before
        if not any(name in each.labels for each in examples):
            self.lessons.pop(name, None)
            return None
        reader = _Reader(ExampleSet.of(examples, classes, self.catalogue.recipe), self._rows)
        background = self._background([each.digest for each in examples if each.verdict.is_complete])
        shared = self._shared or self._new_space(reader, background)
        with _one_thread():
            trained_on, sample, fit = ClassFitter(self._method, reader).fit(name, shared, background)
        threshold, method = self._threshold(name, log), self._method
        scorer = method.scorer_class(
            shared, [fit.arrays], method.options, RankingOptions(), {0: threshold}, method.rule_form
        )

        # The images that people have found lead to more of their kind, so they are sought from first.
        positives = sorted((not each.is_correction, n) for n, each in enumerate(examples) if name in each.labels)
        pool, weights = self._pool(reader.vectors(np.array([n for _, n in positives[:SOUGHT_FROM]])), known)
        features = features_of(self.catalogue.rows(pool), self.catalogue.recipe)
        found, shown = scorer(features), self.catalogue.numbers([key for key, shows in known.items() if shows])
        tags = round(weights[found.tagged[:, 0]].sum()) + np.count_nonzero(shown >= 0)
        lesson = self.lessons[name] = Lesson(
            known,
            scorer,
            threshold,
            trained_on.features.vectors[trained_on.labelled],
            len(positives),
            pool,
            weights,
            features.vectors,
            found,
            int(tags),
        )
        chances = np.where(trained_on.positive, fit.held_out, 1 - fit.held_out)
        unlikely = sorted(np.flatnonzero(trained_on.asked & (chances < SLIP)), key=chances.__getitem__)
        digests = (examples[number].digest for number in sample.rows[unlikely])
        lesson.slips = [key for key in digests if log.count_answers_about(key, name) == 1]
        if before:
            lesson.rounds = [*before.rounds, self._round(before, lesson)]
        return lesson

    def questions(self, lesson: Lesson, count: int = ROUND, avoided: Collection[str] = ()) -> dict[str, str]:
        """Return the `uri` of each image to ask about, by its digest. The last may be an answer to confirm."""
        slips = self.catalogue.images_of([key for key in lesson.slips if key not in avoided][: count // ROUND])
        free = np.flatnonzero((lesson.weights > 0) & ~np.isin(lesson.pool, self.catalogue.numbers(avoided)))
        scores, unsure = lesson.found.scores[free, 0], lesson.found.unsure[free, 0]
        chosen = choose_questions(
            lesson.vectors[free],
            scores,
            lesson.threshold,
            unsure,
            lesson.examples,
            lesson.positives,
            count - len(slips),
        )
        return self.catalogue.images(lesson.pool[free[chosen]]) | slips

    def _threshold(self, name: str, log: LabelLog) -> float:
        stored = self.job.model.thresholds if self.job.model and self._shared else {}
        return next((each.score for old, each in stored.items() if log.name(old) == name), TAG_THRESHOLD)

    def _background(self, examples: list[str]) -> pa.Table | None:
        """Return the images that `draw_sample` would."""
        if self.job.model and not self.job.model.background:
            return None
        first = np.arange(min(MAX_IMAGES + len(examples), len(self.catalogue)))
        return self.catalogue.rows(np.setdiff1d(first, self.catalogue.numbers(examples))[:MAX_IMAGES])

    def _new_space(self, reader: ExampleReader, background: pa.Table | None) -> Arrays:
        example_set, unlabelled = reader.example_set, None
        if background:
            unlabelled = features_of(background.select(["vector"]), example_set.recipe).vectors
        chosen = example_set.sample(_SPACE_EXAMPLES)
        examples = SharedExamples(reader.vectors(chosen), example_set.truth(chosen), None, None, unlabelled)
        return self._method.fit_shared(examples)

    def _pool(self, positives: FloatArray, known: Mapping[str, bool]) -> tuple[IntArray, FloatArray]:
        """Return a sample of the whole collection that is densest near the positives, and its weights."""
        size = len(self.catalogue)
        chances = np.ones(size)
        if size > POOL:
            chances[self.catalogue.nearest_first(positives)] = inclusion_chances(size, POOL)
        # An image's number is its lot, so the sample changes little from round to round.
        pool = np.flatnonzero(np.arange(size) < chances * size)
        return pool, ~np.isin(pool, self.catalogue.numbers(known)) / chances[pool]

    def _round(self, before: Lesson, after: Lesson) -> Round:
        news = {key: shows for key, shows in after.known.items() if before.known.get(key) != shows}
        numbers, shows = self.catalogue.numbers(news), np.array(list(news.values()), bool)
        images = np.concatenate([after.pool, numbers[numbers >= 0]])
        weights = np.pad(after.weights, (0, len(images) - len(after.pool)), constant_values=1)
        now, then = np.concatenate([after.found.tagged[:, 0], shows[numbers >= 0]]), self._tags(before, images)
        return Round(len(news), round(weights @ (now & ~then)), round(weights @ (then & ~now)))

    def _tags(self, lesson: Lesson, images: IntArray) -> BoolArray:
        """Return whether each of the images had the tag after this lesson."""
        is_known = np.isin(images, self.catalogue.numbers(lesson.known))
        shown = self.catalogue.numbers([key for key, shows in lesson.known.items() if shows])
        tagged = np.isin(images, shown) | (~is_known & np.isin(images, lesson.pool[lesson.found.tagged[:, 0]]))
        if (unscored := ~is_known & ~np.isin(images, lesson.pool)).any():
            features = features_of(self.catalogue.rows(images[unscored]), self.catalogue.recipe)
            tagged[unscored] = lesson.scorer(features).tagged[:, 0]
        return tagged


def _one_thread() -> AbstractContextManager[object]:
    """NumPy and SciPy each have a pool of threads that spin while they wait. Together they double a fit's time."""
    import scipy.linalg  # noqa: F401 (only a library that is loaded gets the limit)
    from threadpoolctl import threadpool_limits

    return cast(AbstractContextManager[object], threadpool_limits(1))


class _HeldRows:
    """The rows of examples. Those that the catalogue lacks are read once."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self._others = catalogue, catalogue.rows(np.zeros(0, np.intp))
        self._places: dict[str, int] = {}

    def of(self, example_set: ExampleSet, chosen: IntArray) -> pa.Table:
        digests = [key.tobytes().hex() for key in example_set.digests[chosen]]
        numbers = self.catalogue.numbers(digests)
        others = np.flatnonzero(numbers < 0)
        if unread := [place for place in others if digests[place] not in self._places]:
            rows = ExampleReader(example_set, self._others.column_names).rows(chosen[unread])
            self._places |= {digests[place]: len(self._others) + n for n, place in enumerate(unread)}
            self._others = pa.concat_tables([self._others, rows.cast(self._others.schema)]).combine_chunks()
        held = self._others.take(pa.array([self._places[digests[place]] for place in others], pa.int64()))
        rows = pa.concat_tables([self.catalogue.rows(numbers[numbers >= 0]), held])
        return rows.take(np.argsort(np.argsort(numbers < 0, kind="stable")))


class _Reader(ExampleReader):
    def __init__(self, example_set: ExampleSet, held: _HeldRows) -> None:
        super().__init__(example_set, held.catalogue.columns)
        self._held = held

    def rows(self, chosen: IntArray | None = None, columns: list[str] | None = None) -> pa.Table:
        chosen = np.arange(len(self.example_set.rows)) if chosen is None else chosen
        return self._held.of(self.example_set, chosen).select(columns or self.columns)
