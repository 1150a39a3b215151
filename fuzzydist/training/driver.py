"""Carrying out a training: each class alone on an actor, and then `model.json` in one step."""

import json
import logging
import time
from collections.abc import Mapping
from dataclasses import asdict, field, replace
from typing import Any

import numpy as np

from fuzzydist.errors import StorageError
from fuzzydist.execution.actors import ActorPool
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.progress import progress
from fuzzydist.fuzzy.advice import ENOUGH_EXAMPLES, refresh_is_due
from fuzzydist.models.files import read_arrays
from fuzzydist.models.model import Background, Model, TrainedClass
from fuzzydist.options import SyncOptions
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from fuzzydist.stored import stored_fields
from fuzzydist.summary import PerClassSummary, abridged, class_grid
from fuzzydist.tables.table import Table
from fuzzydist.training.background import draw_sample
from fuzzydist.training.choices import require_contrast
from fuzzydist.training.example_set import ExampleSet
from fuzzydist.training.kept_images import with_kept_images
from fuzzydist.training.plan import TrainingPlan
from fuzzydist.training.statements import save_statements
from fuzzydist.training.thresholds import AuditOutcome, ThresholdPlan
from fuzzydist.training.trainer import ClassTask, Trainer, predict
from fuzzydist.training.words.teaching import teach, warn_about_words

log = logging.getLogger(__name__)

_EXAMPLES_PER_TASK = 512


class TrainSummary(PerClassSummary):
    location: str
    model: str
    examples: int
    trained: list[str]
    kept: list[str]
    dropped: list[str]
    classes: dict[str, dict[str, Any]]  # see `Model.figures`
    too_small: list[str]
    refresh_advised: bool
    seconds: float
    background: int  # its number of images
    audit: dict[str, dict[str, Any]]  # for each audited class, what its answers promise; see `AuditOutcome`
    model_labelled: int = 0  # of the examples, those that the teacher labelled
    teacher_asked: int = 0  # the images that the teacher described in this run
    unmatched_words: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        background = f" and {self.background:,} background images" if self.background else ""
        taught = f" ({self.model_labelled:,} model-labelled)" if self.model_labelled else ""
        text = (
            f"{self.location}: model {self.model} from {self.examples:,} examples{taught}{background}; "
            f"{len(self.trained)} classes trained, {len(self.kept)} kept, {len(self.dropped)} dropped "
            f"in {self.seconds:.1f} s"
        )
        has_thresholds = any(figures["threshold"] is not None for figures in self.classes.values())
        return f"{text}\n{class_grid(self.classes)}" if self.trained or has_thresholds else text


def train_model(
    cluster: Cluster, indexes: list[str], location: str, given: Mapping[str, Any], input_index: str | None = None
) -> TrainSummary:
    started = time.monotonic()
    plan = TrainingPlan(indexes, location, given, input_index)
    previous = plan.previous
    threshold_plan = ThresholdPlan(plan)
    taught = teach(cluster, plan, SyncOptions.of(given))
    sample = _draw_background(plan)
    _find_corrections(cluster, plan)
    to_train = plan.to_train()
    plan.require_examples(to_train)
    plan.correct_with_negatives(to_train)
    classes = {name: previous.classes[name] for name in plan.classes if previous and name not in to_train}
    # The shared file stays the same for as long as any class that was trained with it is kept.
    shared = None
    if previous and classes:
        replace(previous, classes=classes).verify()
        shared = previous.shared
    background = plan.background.kept
    if to_train:
        shared, background, trained = _fit(cluster, plan, to_train, shared, sample)
        classes |= trained
    assert shared
    statements = previous.statements if previous else None
    # A model of format 1 is not written again just to keep its corrected images.
    if plan.is_upgraded or to_train or plan.statements != plan.earlier_statements:
        stated = with_kept_images(cluster, plan)
        if not previous or plan.refresh or stated != plan.earlier_statements or previous.written_to != location:
            statements = save_statements(location, stated)
    thresholds, audited = threshold_plan.settle({name: trained.file for name, trained in classes.items()})
    model = Model(
        location,
        plan.recipe,
        plan.options,
        plan.ranking,
        plan.attributes,
        shared,
        dict(sorted(classes.items())),
        indexes,
        plan.files.files,
        statements,
        background=background,
        refuses_background=plan.background.refused,
        teaching=plan.teaching,
        label_needs_tag=plan.is_upgraded,
        thresholds=thresholds,
        source_labels=plan.source_labels if plan.is_upgraded else None,
        withdrawn=plan.withdrawn,
    ).save(previous)
    if to_train:
        store = storage(location)
        for name, _ in list(store.children(f"{location}/pending")):
            if name.endswith(".json"):
                store.delete(f"{location}/pending/{name}")
    warn_about_words(model, [name for name in taught.outdated if name in plan.classes and name not in to_train])
    return _summary(model, plan, to_train, audited, taught.asked, time.monotonic() - started)


def _draw_background(plan: TrainingPlan) -> ExampleSet | None:
    """Return the new background's images, if one is to be drawn and its index holds more than examples."""
    if plan.background.draw_from is None:
        return None
    index = Table.open(plan.background.draw_from, "index")
    index.require_recipe(plan.recipe, f"Name an index made with {' '.join(plan.recipe.flags())} as --background")
    sample = draw_sample([index], [example.digest for example in plan.examples])
    require_contrast(plan.classes, plan.has_negatives or bool(sample), plan.indexes[0])
    return ExampleSet.of(sample, plan.classes, plan.recipe) if sample else None


def _find_corrections(cluster: Cluster, plan: TrainingPlan) -> None:
    """Note which classes of the existing model get which newly stated examples wrong."""
    previous, stated = plan.previous, plan.new_statements()
    if not previous or not stated:
        return
    stated.sort(key=lambda example: (example.shard.name, example.row))
    groups = (stated[start : start + _EXAMPLES_PER_TASK] for start in range(0, len(stated), _EXAMPLES_PER_TASK))
    old = list(previous.classes)
    tasks = ((previous, ExampleSet.of(group, old, plan.recipe)) for group in groups)
    negatives = {example.digest for example in stated if not example.labels}
    for (_, example_set), (predicted, possible) in cluster.map(predict, tasks):
        keys = [row.tobytes().hex() for row in example_set.digests]
        # "None of these" corrects every possible class, or a runner-up could become the image's label.
        predicted = predicted | (possible & np.array([[key in negatives] for key in keys]))
        for row, column in np.argwhere(predicted != example_set.truth()):
            if old[column] in plan.corrections:
                plan.corrections[old[column]].add(keys[row])


def _fit(
    cluster: Cluster, plan: TrainingPlan, to_train: list[str], shared: str | None, sample: ExampleSet | None
) -> tuple[str, Background | None, dict[str, TrainedClass]]:
    location, store = plan.location, storage(plan.location)
    example_set = ExampleSet.of(plan.examples, plan.classes, plan.recipe)
    numbers = {example.digest: number for number, example in enumerate(plan.examples)}
    background = plan.background.kept
    with (
        ActorPool(cluster, len(to_train), Trainer, example_set, location, plan.options) as pool,
        progress("train", "classes") as show,
    ):
        if shared is None:
            kept_file = background.file if background else None
            [(_, (shared, file))] = pool.call("fit_shared", [(plan.attributes, sample or kept_file)])
            if plan.background.draw_from:
                background = Background(
                    plan.background.draw_from, len(sample.rows) if sample else 0, file, plan.background.is_named
                )
        assert shared
        background_file = background.file if background else None
        groups = [example.group for example in plan.examples]
        positives = sorted(plan.positives.items())
        inputs = digest(repr([stored_fields(plan.options), positives, list(numbers), groups, background_file]).encode())
        checkpoints = {f"{location}/pending/{name}" for name, _ in store.children(f"{location}/pending")}
        trained: dict[str, TrainedClass] = {}
        tasks = []
        for name in sorted(to_train, key=lambda name: -len(plan.positives[name])):
            fingerprint, corrections = plan.fingerprint(name), sorted(plan.corrections[name])
            checkpoint = f"{location}/pending/{digest(f'{name} {fingerprint} {shared} {inputs}'.encode())}.json"
            if checkpoint in checkpoints and (outcome := _read_checkpoint(checkpoint)):
                trained[name] = outcome
            else:
                corrected = np.array([numbers[key] for key in corrections], np.int64)
                tasks.append(ClassTask(name, fingerprint, corrections, corrected, checkpoint))
        if trained:
            log.info("%d classes are taken over from an earlier, unfinished run.", len(trained))
        for number, outcome in pool.call("fit_class", [(task, shared, background_file) for task in tasks]):
            trained[tasks[number].name] = outcome
            show(len(trained), len(to_train))
    return shared, background, trained


def _read_checkpoint(uri: str) -> TrainedClass | None:
    try:
        return TrainedClass(**json.loads(storage(uri).read(uri)))
    except StorageError:  # the run that wrote it has just finished, and deleted it
        return None


def _summary(
    model: Model,
    plan: TrainingPlan,
    trained: list[str],
    audited: Mapping[str, AuditOutcome],
    asked: int,
    seconds: float,
) -> TrainSummary:
    small = [name for name, entry in model.classes.items() if entry.too_small]
    stale = len(trained) < len(model.classes) and refresh_is_due(
        read_arrays(model.location, model.shared), len(plan.examples), len(model.classes)
    )
    if small and trained:
        risk = "too few examples to catch foreign images, which may get their label instead of unknown"
        log.warning("These classes have %s: %s. Give each at least %d.", risk, ", ".join(small), ENOUGH_EXAMPLES)
    if shifted := [name for name in trained if model.classes[name].is_shifted]:
        log.warning(
            "The collection has images that resemble the examples of %s, but differ from them all. They are taken "
            "to be of these classes, and may be mere look-alikes. Audit the tags, or add examples from the collection.",
            abridged(shifted, 10),
        )
    if stale and trained:
        log.warning("Much has changed since the first training. Training once with --refresh is likely worth it.")
    return TrainSummary(
        location=model.location,
        model=model.id,
        examples=len(plan.examples),
        trained=trained,
        kept=[name for name in model.classes if name not in trained],
        dropped=[name for name in (plan.previous.classes if plan.previous else ()) if name not in model.classes],
        classes=model.figures(),
        too_small=small,
        refresh_advised=stale,
        seconds=round(seconds, 2),
        background=model.background.images if model.background else 0,
        audit={name: asdict(outcome) for name, outcome in audited.items()},
        model_labelled=sum(example.model_labelled for example in plan.examples),
        teacher_asked=asked,
        unmatched_words=model.teaching.unmatched() if model.teaching else [],
    )
