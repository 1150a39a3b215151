"""`train`: each class alone, on its own actor, and then `model.json` in one step."""

import json
import logging
import time
from dataclasses import replace
from typing import Unpack

import numpy as np

from fuzzydist.errors import StorageError
from fuzzydist.execution.actors import ActorPool
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.progress import progress
from fuzzydist.execution.summaries import TrainSummary
from fuzzydist.fuzzy.model import ENOUGH_EXAMPLES, refresh_is_due
from fuzzydist.models.model import Model, TrainedClass, read_arrays
from fuzzydist.storage.arguments import Places, locations
from fuzzydist.storage.location import Place, locate, storage
from fuzzydist.tables.schema import digest
from fuzzydist.training.choices import Choices
from fuzzydist.training.plan import Syllabus
from fuzzydist.training.statements import save_statements
from fuzzydist.training.trainer import Assignment, Catalogue, Trainer, claims

log = logging.getLogger(__name__)

_CLAIMS_PER_TASK = 512


def train(
    indexes: Places,
    model: Place,
    *,
    address: str | None = None,
    workers: int | None = None,
    **choices: Unpack[Choices],
) -> TrainSummary:
    """Train the classes of `model` that are new, or whose examples, stated negatives or options changed.

    The examples are the labelled images of the first index, and those that the label files name in any index.
    """
    with Cluster(address, workers) as cluster:
        return train_on(cluster, locations(indexes), locate(model), choices)


def train_on(cluster: Cluster, indexes: list[str], location: str, choices: Choices) -> TrainSummary:
    started = time.monotonic()
    syllabus = Syllabus(indexes, location, choices)
    previous = syllabus.previous
    _find_corrections(cluster, syllabus)
    to_train = syllabus.to_train()
    syllabus.stress_foreign(to_train)
    classes = {name: previous.classes[name] for name in syllabus.classes if previous and name not in to_train}
    # What the classes share is frozen for as long as any class that was built on it is kept.
    shared = None
    if previous and classes:
        replace(previous, classes=classes).verify()
        shared = previous.shared
    if to_train:
        shared, trained = _fit(cluster, syllabus, to_train, shared)
        classes |= trained
    assert shared
    statements = previous.statements if previous else None
    if syllabus.refresh or syllabus.statements != syllabus.earlier_statements:
        statements = save_statements(location, syllabus.statements)
    model = Model(
        location,
        syllabus.recipe,
        syllabus.options,
        syllabus.ranking,
        syllabus.attributes,
        shared,
        dict(sorted(classes.items())),
        indexes,
        syllabus.files.files,
        statements,
    ).save(previous)
    if to_train:
        store = storage(location)
        for name, _ in list(store.children(f"{location}/pending")):
            if name.endswith(".json"):
                store.delete(f"{location}/pending/{name}")
    return _summary(model, syllabus, to_train, time.monotonic() - started)


def _find_corrections(cluster: Cluster, syllabus: Syllabus) -> None:
    """Note which classes of the existing model get which newly stated examples wrong."""
    previous, fresh = syllabus.previous, syllabus.fresh_statements()
    if not previous or not fresh:
        return
    fresh.sort(key=lambda example: (example.shard.name, example.row))
    groups = (fresh[start : start + _CLAIMS_PER_TASK] for start in range(0, len(fresh), _CLAIMS_PER_TASK))
    old = list(previous.classes)
    tasks = ((previous, Catalogue.of(group, old, syllabus.recipe)) for group in groups)
    foreign = {example.digest for example in fresh if not example.labels}
    for (_, catalogue), (claimed, possible) in cluster.map(claims, tasks):
        keys = [row.tobytes().hex() for row in catalogue.digests]
        # "None of these" corrects every possible class, or the runner-up would become the image's label.
        claimed = claimed | (possible & np.array([[key in foreign] for key in keys]))
        for row, column in np.argwhere(claimed != catalogue.truth()):
            if old[column] in syllabus.corrections:
                syllabus.corrections[old[column]].add(keys[row])


def _fit(
    cluster: Cluster, syllabus: Syllabus, to_train: list[str], shared: str | None
) -> tuple[str, dict[str, TrainedClass]]:
    location, store = syllabus.location, storage(syllabus.location)
    catalogue = Catalogue.of(syllabus.examples, syllabus.classes, syllabus.recipe)
    numbers = {example.digest: number for number, example in enumerate(syllabus.examples)}
    everything = digest(repr([syllabus.options, sorted(syllabus.members.items()), list(numbers)]).encode())
    with (
        ActorPool(cluster, len(to_train), Trainer, catalogue, location, syllabus.options) as pool,
        progress("train", "classes") as show,
    ):
        if shared is None:
            [(_, shared)] = pool.call("fit_shared", [(syllabus.attributes,)])
        assert shared
        receipts = {f"{location}/pending/{name}" for name, _ in store.children(f"{location}/pending")}
        trained: dict[str, TrainedClass] = {}
        assignments = []
        for name in sorted(to_train, key=lambda name: -len(syllabus.members[name])):
            fingerprint, corrections = syllabus.fingerprint(name), sorted(syllabus.corrections[name])
            receipt = f"{location}/pending/{digest(f'{name} {fingerprint} {shared} {everything}'.encode())}.json"
            if receipt in receipts and (outcome := _receipt(receipt)):
                trained[name] = outcome
            else:
                stressed = np.array([numbers[key] for key in corrections], np.int64)
                assignments.append(Assignment(name, fingerprint, corrections, stressed, receipt))
        if trained:
            log.info("%d classes are taken over from an earlier, unfinished run.", len(trained))
        for number, outcome in pool.call("fit_class", [(assignment, shared) for assignment in assignments]):
            trained[assignments[number].name] = outcome
            show(len(trained), len(to_train))
    return shared, trained


def _receipt(uri: str) -> TrainedClass | None:
    try:
        return TrainedClass(**json.loads(storage(uri).read(uri)))
    except StorageError:  # the run that wrote it has just finished
        return None


def _summary(model: Model, syllabus: Syllabus, trained: list[str], seconds: float) -> TrainSummary:
    small = [name for name, own in model.classes.items() if own.too_small]
    stale = len(trained) < len(model.classes) and refresh_is_due(
        read_arrays(model.location, model.shared), len(syllabus.examples), len(model.classes)
    )
    if small and trained:
        log.warning(
            "These classes have too few examples to catch foreign images, which may get their label instead of "
            "unknown: %s. Give each at least %d.",
            ", ".join(small),
            ENOUGH_EXAMPLES,
        )
    if stale and trained:
        log.warning("Much has changed since the first training. Training once with --refresh is likely worth it.")
    return TrainSummary(
        location=model.location,
        model=model.id,
        examples=len(syllabus.examples),
        trained=trained,
        kept=[name for name in model.classes if name not in trained],
        dropped=[
            name for name in (syllabus.previous.classes if syllabus.previous else ()) if name not in model.classes
        ],
        classes=model.figures(),
        too_small=small,
        refresh_advised=stale,
        seconds=round(seconds, 2),
    )
