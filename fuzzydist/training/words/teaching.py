"""Carrying out a teaching: the rounds of questions, and then the labels."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.fuzzy.features import Arrays
from fuzzydist.fuzzy.words.matches import Texts
from fuzzydist.fuzzy.words.selection import round_ends
from fuzzydist.models.files import read_arrays, write_arrays
from fuzzydist.models.teaching import REFERENCE_KEY, TeacherLabels, Teaching, save_labels, word_key
from fuzzydist.options import SyncOptions
from fuzzydist.storage.base import digest
from fuzzydist.summary import abridged
from fuzzydist.training.background import draw_sample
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


def teach(cluster: Cluster, plan: TrainingPlan, options: SyncOptions) -> int:
    """Bring the plan's model-labelled examples up to date. Return how many images the teacher was asked about.

    New words take rounds of questions. New examples by people only settle the labels again, from the kept vectors.
    """
    choice = plan.words
    if choice is None:
        return 0
    people = [[example.digest, sorted(example.labels)] for example in plan.by_people]
    guides = digest(json.dumps(people).encode())
    if choice.new_words():
        recipe, arrays = choice.encode()
        candidates = _candidates(plan)
        file = write_arrays(plan.location, "words", arrays)  # first, as it marks the folder as a model's
        teacher = Teacher(cluster, recipe, plan.location, plan.tables, options)
        images = _ask_in_rounds(teacher, _texts(arrays, choice), candidates, choice.images, plan.options.seed)
        cluster.release()
    else:
        assert choice.stored and choice.pinned
        if guides == choice.stored.guides or plan.lost_teacher_images():
            return 0
        file, images = choice.stored.texts, plan.by_teacher
        arrays = read_arrays(plan.location, file)
        teacher = Teacher(cluster, choice.pinned, plan.location, plan.tables, options)
    known = teacher.known([image.digest for image in images])
    if not images or len(known) < len(images):  # the kept vectors have been deleted, so the labels stay as they are
        return 0
    labels = _settle(teacher, _texts(arrays, choice), images, known, plan.by_people, list(choice.words))
    teaching = Teaching(
        choice.words,
        teacher.recipe.to_json(),
        choice.images,
        file,
        save_labels(plan.location, labels),
        guides,
        _lessons(choice, teacher.recipe, labels),
        plan.source_labels,
    )
    _warn_of_outdated_classes(plan, labels, choice.new_words())
    plan.take_teaching(teaching)
    return teacher.asked


def _candidates(plan: TrainingPlan) -> list[Example]:
    labelled = [example.digest for example in plan.by_people]
    if not (candidates := draw_sample(plan.tables, labelled, MAX_CANDIDATES)):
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
    cluster.workers()  # raises if there is no node to work on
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
                "changed since they were indexed. Put them back, or index their source again with --prune."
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
    known: dict[str, Example],
    by_people: Sequence[Example],
    words: list[str],
) -> TeacherLabels:
    recipe, guides = teacher.index_recipe, None
    # An example of only other classes does not say that it shows none of the words.
    if relevant := [example for example in by_people if not example.labels or example.labels.intersection(words)]:
        sample = ExampleSet.of(relevant, words, recipe).sample(MAX_GUIDES)
        guides = ExampleSet.of([relevant[number] for number in sample], words, recipe)
    answers = ExampleSet.of([known[image.digest] for image in images], [], teacher.recipe)
    teacher.cluster.workers()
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


def _warn_of_outdated_classes(plan: TrainingPlan, labels: TeacherLabels, new_words: list[str]) -> None:
    """A class is not retrained for another word's sake, so it goes on tagging the images that it has lost to one."""
    earlier = [example for example in plan.by_teacher if example.digest in labels]
    had = Counter(name for example in earlier for name in example.labels)
    lost = Counter(name for example in earlier for name in example.labels.difference(labels[example.digest]))
    outdated = [name for name in sorted(lost) if name not in new_words and lost[name] > OUTDATED_SHARE * had[name]]
    if new_words and outdated:
        log.warning(
            "With the new words, many examples of %s have other labels. Run once with --refresh to train every class "
            "on them; the teacher's vectors are kept.",
            abridged(outdated, 10),
        )


def _texts(arrays: Arrays, choice: WordChoice) -> Texts:
    return Texts.of([arrays[word_key(name)] for name in choice.words], arrays[REFERENCE_KEY])


def _on_a_worker(cluster: Cluster, function: Callable[..., Any], *arguments: Any) -> Any:
    return cluster.result(cluster.submit(function, *arguments, retries=_RETRIES))
