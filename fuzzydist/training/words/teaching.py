"""Carrying out a teaching: the rounds of questions, and then the labels."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.fuzzy.features import Arrays
from fuzzydist.fuzzy.words.matches import Texts
from fuzzydist.fuzzy.words.selection import round_ends
from fuzzydist.models.files import read_arrays, write_arrays
from fuzzydist.models.model import Model
from fuzzydist.models.teaching import REFERENCE_KEY, TeacherLabels, Teaching, save_labels, word_key
from fuzzydist.options import SyncOptions
from fuzzydist.storage.base import digest
from fuzzydist.summary import abridged
from fuzzydist.training.background import draw_sample, store_examples
from fuzzydist.training.example_set import ExampleSet
from fuzzydist.training.examples import Example
from fuzzydist.training.plan import TrainingPlan
from fuzzydist.training.word_choice import WordChoice
from fuzzydist.training.words import tasks
from fuzzydist.training.words.teacher import Teacher

log = logging.getLogger(__name__)

MAX_CANDIDATES = 20_000  # a class at 1% has 200 images among them
MAX_GUIDES = 1000
OUTDATED_SHARE = 0.2
_RETRIES = 5


@dataclass(frozen=True)
class TeachingOutcome:
    asked: int = 0  # the images that the teacher described in this run
    outdated: Sequence[str] = ()  # the classes that have lost many of their model-labelled examples


def teach(cluster: Cluster, plan: TrainingPlan, options: SyncOptions) -> TeachingOutcome:
    """Bring the plan's model-labelled examples up to date."""
    if plan.words is None:
        return TeachingOutcome()
    if plan.words.new_words():
        return _teach_new_words(cluster, plan, plan.words, options)
    return _follow_new_examples(cluster, plan, plan.words, options)


def warn_about_words(model: Model, outdated: list[str]) -> None:
    """The `outdated` classes were kept as they were, so they go on tagging images that are no longer theirs."""
    if model.teaching and (unmatched := model.teaching.unmatched()):
        log.warning(
            "No image that the teacher saw matches %s. Describe such a word otherwise with --words FILE.csv, or run "
            "with --refresh once the collection has its images.",
            abridged(unmatched, 20),
        )
    if outdated:
        log.warning(
            "Many model-labelled examples of %s now have other labels. Run once with --refresh to learn those.",
            abridged(outdated, 10),
        )


def _teach_new_words(cluster: Cluster, plan: TrainingPlan, choice: WordChoice, options: SyncOptions) -> TeachingOutcome:
    recipe, arrays = choice.encode()
    candidates, texts = _candidates(plan), _texts(arrays, choice)
    texts_file = write_arrays(plan.location, "words", arrays)  # first, as it marks the folder as a model's
    teacher = Teacher(cluster, recipe, plan.location, plan.tables, options)
    images = _ask_in_rounds(teacher, texts, candidates, choice.images, plan.options.seed)
    cluster.release()
    labels = _settle(teacher, texts, images, plan.by_people, list(choice.words))
    teaching = Teaching(
        words=choice.words,
        teacher=recipe.to_json(),
        images=choice.images,
        texts=texts_file,
        rows=_on_a_worker(cluster, store_examples, plan.location, "words", ExampleSet.of(images, [], plan.recipe)),
        labels=save_labels(plan.location, labels),
        guides=_digest_of(plan.by_people),
        lessons=_lessons(choice, recipe, labels),
        source_labels=plan.source_labels,
    )
    outcome = TeachingOutcome(teacher.asked, _outdated(plan.by_teacher, labels))
    plan.take_teaching(teaching)
    return outcome


def _follow_new_examples(
    cluster: Cluster, plan: TrainingPlan, choice: WordChoice, options: SyncOptions
) -> TeachingOutcome:
    """If people's examples have changed, settle the labels again from the kept vectors. That needs no teacher."""
    stored, images, guides = plan.teaching, plan.by_teacher, _digest_of(plan.by_people)
    assert stored and choice.pinned
    if guides == stored.guides or not images:
        return TeachingOutcome()
    teacher = Teacher(cluster, choice.pinned, plan.location, plan.tables, options)
    if len(teacher.known(images)) < len(images):
        log.info("The teacher's vectors have been deleted, so its labels stay as they are.")
        return TeachingOutcome()
    texts = _texts(read_arrays(plan.location, stored.texts), choice)
    labels = _settle(teacher, texts, images, plan.by_people, list(choice.words))
    lessons = _lessons(choice, choice.pinned, labels)
    plan.take_teaching(replace(stored, labels=save_labels(plan.location, labels), guides=guides, lessons=lessons))
    return TeachingOutcome(outdated=_outdated(images, labels))


def _digest_of(examples: Sequence[Example]) -> str:
    return digest(json.dumps([[example.digest, sorted(example.labels)] for example in examples]).encode())


def _candidates(plan: TrainingPlan) -> list[Example]:
    labelled = [example.digest for example in plan.by_people]
    if not (candidates := draw_sample(plan.tables, labelled, MAX_CANDIDATES, with_gone=False)):
        raise FuzzydistError(
            f"{' and '.join(plan.indexes)} has no image without a label, so the teacher has nothing to label. "
            "Name the images to tag too, or add --no-source-labels if the folders are not classes."
        )
    return candidates


def _ask_in_rounds(teacher: Teacher, texts: Texts, candidates: list[Example], budget: int, seed: int) -> list[Example]:
    """Return the chosen images that the teacher could read.

    The choice does not depend on which vectors are kept. So a rerun chooses the same images, and asks about none.
    """
    cluster, ends = teacher.cluster, round_ends(budget, len(candidates))
    if len(candidates) <= budget:
        shared, chosen = None, np.arange(len(candidates))
    else:
        images = ExampleSet.of(candidates, [], teacher.index_recipe)
        shared = cluster.submit(tasks.read_candidates, images, budget, seed, retries=_RETRIES)
        chosen = _on_a_worker(cluster, tasks.first_round, shared, ends[0])
    for end in [*ends[1:], None]:
        known = teacher.ask([candidates[number] for number in chosen])
        answered = np.array([number for number in chosen if candidates[number].digest in known], np.int64)
        if 2 * len(answered) < len(chosen):
            raise FuzzydistError(
                f"The teacher could read only {len(answered):,} of {len(chosen):,} images. The others have moved or "
                "changed since they were indexed. Put them back, or index their source again."
            )
        if end is not None:
            answers = ExampleSet.of([known[candidates[number].digest] for number in answered], [], teacher.recipe)
            more = _on_a_worker(cluster, tasks.later_round, shared, texts, chosen, answered, answers, end - len(chosen))
            chosen = np.concatenate([chosen, more])
    if missing := len(chosen) - len(answered):
        log.warning("%d images have moved or changed since they were indexed. The teacher leaves them out.", missing)
    return [candidates[number] for number in np.sort(answered)]


def _settle(
    teacher: Teacher,
    texts: Texts,
    images: Sequence[Example],
    by_people: Sequence[Example],
    words: list[str],
) -> TeacherLabels:
    recipe, known, guides = teacher.index_recipe, teacher.known(images), None
    # An example of only other classes does not say that it shows none of the words.
    if relevant := [example for example in by_people if not example.labels or example.labels.intersection(words)]:
        sample = ExampleSet.of(relevant, words, recipe).sample(MAX_GUIDES)
        guides = ExampleSet.of([relevant[number] for number in sample], words, recipe)
    answers = ExampleSet.of([known[image.digest] for image in images], [], teacher.recipe)
    truth = _on_a_worker(
        teacher.cluster, tasks.settle_labels, texts, ExampleSet.of(images, [], recipe), answers, guides
    )
    return {image.digest: [words[n] for n in np.flatnonzero(row)] for image, row in zip(images, truth, strict=True)}


def _lessons(choice: WordChoice, teacher: Recipe, labels: TeacherLabels) -> dict[str, str]:
    new, earlier = choice.new_words(), choice.stored.lessons if choice.stored else {}
    lessons = {}
    for name, descriptions in choice.words.items():
        if name in earlier and name not in new:
            lessons[name] = earlier[name]
        elif positives := [key for key, names in labels.items() if name in names]:
            lessons[name] = digest(json.dumps([teacher.to_json(), choice.images, descriptions, positives]).encode())
    return lessons


def _outdated(earlier: Sequence[Example], labels: TeacherLabels) -> list[str]:
    earlier = [example for example in earlier if example.digest in labels]
    had = Counter(name for example in earlier for name in example.labels)
    lost = Counter(name for example in earlier for name in example.labels.difference(labels[example.digest]))
    return [name for name in sorted(lost) if lost[name] > OUTDATED_SHARE * had[name]]


def _texts(arrays: Arrays, choice: WordChoice) -> Texts:
    return Texts.of([arrays[word_key(name)] for name in choice.words], arrays[REFERENCE_KEY])


def _on_a_worker(cluster: Cluster, function: Callable[..., Any], *arguments: Any) -> Any:
    cluster.workers()  # raises if there is no node to work on
    return cluster.result(cluster.submit(function, *arguments, retries=_RETRIES))
