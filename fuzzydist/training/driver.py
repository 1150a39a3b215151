"""Carrying out a training: each class alone on an actor, and then `model.json` in one step."""

import json
import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzydist.errors import StorageError
from fuzzydist.execution.actors import ActorPool
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.progress import progress
from fuzzydist.fuzzy.advice import ENOUGH_EXAMPLES, refresh_is_due
from fuzzydist.models.files import read_arrays
from fuzzydist.models.model import Model, TrainedClass
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from fuzzydist.stored import stored_fields
from fuzzydist.summary import PerClassSummary, class_grid
from fuzzydist.training.example_set import ExampleSet
from fuzzydist.training.plan import TrainingPlan
from fuzzydist.training.statements import save_statements
from fuzzydist.training.trainer import ClassTask, Trainer, predict

log = logging.getLogger(__name__)

_EXAMPLES_PER_TASK = 512


class TrainSummary(PerClassSummary):
    location: str
    model: str
    examples: int
    trained: list[str]
    kept: list[str]
    dropped: list[str]
    # Each class's `examples`, held-out `precision` and `recall`, and the class it is most `confused_with`.
    classes: dict[str, dict[str, Any]]
    too_small: list[str]
    refresh_advised: bool
    seconds: float

    def __str__(self) -> str:
        text = (
            f"{self.location}: model {self.model} from {self.examples:,} examples; {len(self.trained)} classes "
            f"trained, {len(self.kept)} kept, {len(self.dropped)} dropped in {self.seconds:.1f} s"
        )
        return f"{text}\n{class_grid(self.classes)}" if self.trained else text


def train_model(cluster: Cluster, indexes: list[str], location: str, given: Mapping[str, Any]) -> TrainSummary:
    started = time.monotonic()
    plan = TrainingPlan(indexes, location, given)
    previous = plan.previous
    _find_corrections(cluster, plan)
    to_train = plan.to_train()
    plan.correct_with_negatives(to_train)
    classes = {name: previous.classes[name] for name in plan.classes if previous and name not in to_train}
    # The shared file stays the same for as long as any class that was trained with it is kept.
    shared = None
    if previous and classes:
        replace(previous, classes=classes).verify()
        shared = previous.shared
    if to_train:
        shared, trained = _fit(cluster, plan, to_train, shared)
        classes |= trained
    assert shared
    statements = previous.statements if previous else None
    if plan.refresh or plan.statements != plan.earlier_statements:
        statements = save_statements(location, plan.statements)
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
    ).save(previous)
    if to_train:
        store = storage(location)
        for name, _ in list(store.children(f"{location}/pending")):
            if name.endswith(".json"):
                store.delete(f"{location}/pending/{name}")
    return _summary(model, plan, to_train, time.monotonic() - started)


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
        # "None of these" corrects every possible class, or the runner-up would become the image's label.
        predicted = predicted | (possible & np.array([[key in negatives] for key in keys]))
        for row, column in np.argwhere(predicted != example_set.truth()):
            if old[column] in plan.corrections:
                plan.corrections[old[column]].add(keys[row])


def _fit(
    cluster: Cluster, plan: TrainingPlan, to_train: list[str], shared: str | None
) -> tuple[str, dict[str, TrainedClass]]:
    location, store = plan.location, storage(plan.location)
    example_set = ExampleSet.of(plan.examples, plan.classes, plan.recipe)
    numbers = {example.digest: number for number, example in enumerate(plan.examples)}
    inputs = digest(repr([stored_fields(plan.options), sorted(plan.positives.items()), list(numbers)]).encode())
    with (
        ActorPool(cluster, len(to_train), Trainer, example_set, location, plan.options) as pool,
        progress("train", "classes") as show,
    ):
        if shared is None:
            [(_, shared)] = pool.call("fit_shared", [(plan.attributes,)])
        assert shared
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
        for number, outcome in pool.call("fit_class", [(task, shared) for task in tasks]):
            trained[tasks[number].name] = outcome
            show(len(trained), len(to_train))
    return shared, trained


def _read_checkpoint(uri: str) -> TrainedClass | None:
    try:
        return TrainedClass(**json.loads(storage(uri).read(uri)))
    except StorageError:  # the run that wrote it has just finished, and deleted it
        return None


def _summary(model: Model, plan: TrainingPlan, trained: list[str], seconds: float) -> TrainSummary:
    small = [name for name, entry in model.classes.items() if entry.too_small]
    stale = len(trained) < len(model.classes) and refresh_is_due(
        read_arrays(model.location, model.shared), len(plan.examples), len(model.classes)
    )
    if small and trained:
        risk = "too few examples to catch foreign images, which may get their label instead of unknown"
        log.warning("These classes have %s: %s. Give each at least %d.", risk, ", ".join(small), ENOUGH_EXAMPLES)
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
    )
