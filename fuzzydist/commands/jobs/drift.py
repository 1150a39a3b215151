"""A job's baseline of usual images, and how far each run's new images lie from it.

The baseline lies beside the results, and no training changes it.
"""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.fuzzy.drift import LEAST_BATCH, WARNING_SHARE, drift_share
from fuzzydist.fuzzy.features import Arrays, FloatArray
from fuzzydist.models.model import Model
from fuzzydist.storage.location import storage
from fuzzydist.storage.scratch import scratch
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.features import described_digests, features_of
from fuzzydist.tables.shards import Shard, read_shard
from fuzzydist.tables.table import EXTRA_FILES, Table
from fuzzydist.training.background import stored_rows
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.examples import Example

log = logging.getLogger(__name__)

BASELINE, BATCH = 1000, 300  # images
_MOST_ACCEPTED = 2000  # in a baseline that has taken in unusual images
_PLACES = pa.schema({"digest": pa.string(), "shard": pa.int32(), "place": pa.int64()})
# A digest is a hash, so the smallest are a random sample.
_NEW = """
    SELECT DISTINCT ON (digest) digest, shard, place
    FROM (FROM later ANTI JOIN earlier USING (digest) ORDER BY digest LIMIT $most)
    ORDER BY digest
"""


@dataclass(frozen=True)
class Drift:
    share: float  # of the new images, those that are unusual
    images: int  # on which it was measured
    is_of_model: bool = False  # whether the job had no baseline yet, and the model's background stood in

    def warnings(self) -> list[str]:
        usual = "those that the model was trained with" if self.is_of_model else "this job's usual ones"
        return [f"{self.share:.0%} of the new images are unlike {usual}."] if self.share >= WARNING_SHARE else []


@dataclass(frozen=True)
class _State:
    shards: list[Shard]  # of the index; their images are no longer new
    baseline: FloatArray | None = None
    waiting: FloatArray | None = None  # new images that were too few to judge
    unusual: FloatArray | None = None  # the latest batch that gave a warning


class DriftWatch:
    def __init__(self, results: str, index: Table | None) -> None:
        """It is made before the run adds anything to the `index`."""
        self._folder = f"{results}/{EXTRA_FILES}/drift"
        # A first run that was killed has left a part of its images, which is no baseline for the rest.
        self._shards_at_start = index.shards() if index and Table.find(results, "results") else []
        self._unsaved: dict[str, Arrays] = {}

    def measure(self, cluster: Cluster, index: Table, model: Model, *, accept: bool) -> Drift | None:
        """Judge the images that have been indexed since the last `save`. Return None if they are too few."""
        state, shards = self._read(index), index.shards()
        if state.shards == shards and not accept:
            return None
        try:
            batch = _sample(index, shards, state.shards, BATCH if state.shards else BASELINE)
        except StorageError as error:
            if error.kind != ErrorKind.MISSING:
                raise
            # What `index` or a killed run has added can no longer be told, once the shards before it are deleted.
            state = replace(state, shards=self._shards_at_start)
            batch = _sample(index, shards, state.shards, BATCH if state.shards else BASELINE)
        earlier = _sample(index, state.shards, [], BASELINE) if state.baseline is None and batch else None
        later, drift = state, None
        if batch or accept:
            # A model that has drawn its background from this index has seen these very images.
            elsewhere = model if model.background and model.background.index != index.location else None
            [(_, (later, drift))] = cluster.map(_judge, [(state, batch, earlier, elsewhere, accept)])
        if later.baseline is not None and (
            state.baseline is None or not np.array_equal(later.baseline, state.baseline)
        ):
            self._unsaved["baseline"] = _with_notes({"images": later.baseline}, index.recipe)
        vectors = {name: each for name in ("waiting", "unusual") if (each := getattr(later, name)) is not None}
        self._unsaved["latest"] = _with_notes(vectors, index.recipe, [shard.values() for shard in shards])
        return drift

    def save(self) -> None:
        """Call this once the run's record has the drift. If the run is killed before, the next one measures again."""
        for name, arrays in self._unsaved.items():
            storage(self._folder).write(f"{self._folder}/{name}.safetensors", save(arrays))

    def _read(self, index: Table) -> _State:
        """After a reindex, the baseline is drawn again from the images that the index has then."""
        (baseline, _), (latest, shards) = (self._file(name, index.recipe) for name in ("baseline", "latest"))
        if shards is None:
            return _State([] if index.was_reindexed else self._shards_at_start, baseline.get("images"))
        known = [Shard.of_values(index.location, each) for each in shards]
        return _State(known, baseline.get("images"), latest.get("waiting"), latest.get("unusual"))

    def _file(self, name: str, recipe: Recipe) -> tuple[Arrays, list[list[Any]] | None]:
        uri = f"{self._folder}/{name}.safetensors"
        try:
            arrays = load(storage(uri).read(uri)) if storage(uri).stat(uri) else {}
            notes = json.loads(arrays["notes"].tobytes()) if arrays else {}
        except (SafetensorError, KeyError, ValueError):
            log.warning("%s is damaged, and is made again from the index.", uri)
            return {}, None
        return (arrays, notes["shards"]) if notes.get("recipe") == recipe.to_json() else ({}, None)


def _with_notes(arrays: Arrays, recipe: Recipe, shards: object = None) -> Arrays:
    notes = json.dumps({"recipe": recipe.to_json(), "shards": shards}).encode()
    return arrays | {"notes": np.frombuffer(notes, np.uint8)}


def _sample(index: Table, shards: Sequence[Shard], known: Sequence[Shard], most: int) -> ExampleSet | None:
    """Return some images of the `shards` that the `known` shards lack. Shards that both have are not read."""
    common = set(shards) & set(known)
    later, earlier = ([shard for shard in each if shard not in common] for each in (shards, known))
    if not later:
        return None
    with scratch() as space:
        for name, each in (("later", later), ("earlier", earlier)):
            space.put(name, _PLACES, map_ahead(_places, enumerate(each), 4))
        images = [Example(key, later[number], place) for key, number, place in space.fetch(_NEW, most=most)]
    return ExampleSet.of(images, [], index.recipe) if images else None


def _places(numbered: tuple[int, Shard]) -> pa.Table:
    rows = read_shard(numbered[1], ["digest", "error"])
    columns = [described_digests(rows), np.full(len(rows), numbered[0], np.int32), np.arange(len(rows))]
    return pa.table(columns, schema=_PLACES).drop_null()


def _judge(
    task: tuple[_State, ExampleSet | None, ExampleSet | None, Model | None, bool],
) -> tuple[_State, Drift | None]:
    """On a worker: return the next state, and the drift of the new images."""
    state, new, earlier, model, accept = task
    baseline = _joined(state.baseline, _vectors(earlier))
    batch = _joined(state.waiting, _vectors(new))
    if accept:
        baseline = _joined(batch, state.unusual, baseline)
        return _State([], None if baseline is None else baseline[:_MOST_ACCEPTED]), Drift(0, 0)
    assert batch is not None
    share = None if baseline is None else drift_share(baseline, batch[:BATCH])
    if share is None:
        drift = _from_background(model, batch) if model and baseline is None else None
        return replace(state, baseline=_grown(baseline, batch), waiting=None), drift
    if len(batch) < LEAST_BATCH:
        return replace(state, baseline=baseline, waiting=batch), None
    drift = Drift(round(share, 3), len(batch[:BATCH]))
    if drift.warnings():
        return replace(state, baseline=baseline, waiting=None, unusual=batch[:BATCH]), drift
    return replace(state, baseline=_grown(baseline, batch), waiting=None), drift


def _from_background(model: Model, batch: FloatArray) -> Drift | None:
    if len(batch) < LEAST_BATCH or not (model.background and model.background.file):
        return None
    seen = features_of(stored_rows(model.location, model.background.file).select(["vector"]), model.recipe).vectors
    share = drift_share(seen, batch[:BATCH])
    return None if share is None else Drift(round(share, 3), len(batch[:BATCH]), is_of_model=True)


def _grown(baseline: FloatArray | None, batch: FloatArray) -> FloatArray:
    """A full baseline stays as it is, so that a slow change shows in the end too."""
    return batch if baseline is None else np.concatenate([baseline, batch[: max(BASELINE - len(baseline), 0)]])


def _vectors(images: ExampleSet | None) -> FloatArray | None:
    return ExampleReader(images, ["vector"]).features().vectors if images else None


def _joined(*parts: FloatArray | None) -> FloatArray | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if present else None
