"""Finding each run's new images, and keeping the baseline that they are compared with.

It lies beside the results, and no training changes it.
"""

import json
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fuzzydist.commands.jobs.baseline import BASELINE, BATCH, Drift, Memory, Question, judge_images
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.fuzzy.drift import LEAST_BASELINE
from fuzzydist.fuzzy.features import Arrays
from fuzzydist.models.model import Model
from fuzzydist.options import JobOptions
from fuzzydist.storage.location import storage
from fuzzydist.storage.scratch import scratch
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.changes import differing_shards
from fuzzydist.tables.features import described_digests
from fuzzydist.tables.shards import Shard, read_shard
from fuzzydist.tables.table import EXTRA_FILES, Table
from fuzzydist.training.example_set import ExampleSet
from fuzzydist.training.examples import Example

log = logging.getLogger(__name__)

_PLACES = pa.schema({"digest": pa.string(), "shard": pa.int32(), "place": pa.int64()})
# A digest is a hash, so the smallest are a random sample. Of identical files, the first row is taken.
_NEW = """
    SELECT digest, min(shard::BIGINT * $step + place) FROM later ANTI JOIN earlier USING (digest)
    GROUP BY digest ORDER BY digest LIMIT $most
"""


class DriftWatch:
    def __init__(self, results: str, index: Table | None) -> None:
        """It is made before the run adds anything to the `index`."""
        self._folder = f"{results}/{EXTRA_FILES}/drift"
        # A first run that was killed has left a part of its images, which is no baseline for the rest.
        self._shards_at_start = index.shards() if index and Table.find(results, "results") else []
        self._unsaved: dict[str, Arrays] = {}

    def measure(self, cluster: Cluster, index: Table, model: Model, options: JobOptions) -> Drift | None:
        """Judge the images that have been indexed since the last `save`. Return None if they are too few."""
        (known, latest), shards, accept = self._latest(index), index.shards(), options.accept_drift
        if known == shards and not accept:
            return None
        baseline, _ = self._file("baseline", index.recipe)
        memory = Memory(baseline.get("images"), latest.get("waiting"), latest.get("unusual"))
        try:
            new = _sample(index, shards, known, BATCH if known else BASELINE)
        except StorageError as error:
            if error.kind != ErrorKind.MISSING:
                raise
            # What `index` or a killed run has added can no longer be told, once the shards before it are deleted.
            known = self._shards_at_start
            new = _sample(index, shards, known, BATCH if known else BASELINE)
        later, drift = memory, None
        if new or accept:
            earlier = _sample(index, known, [], BASELINE) if memory.baseline is None else None
            # A model that has drawn its background from this index has seen these very images.
            elsewhere = model if model.background and model.background.index != index.location else None
            limit = None if options.max_drift is None else float(str(options.max_drift).replace("%", "")) / 100
            [(_, (later, drift))] = cluster.map(
                judge_images, [Question(memory, new, earlier, elsewhere, limit, accept)]
            )
            _explain(memory, later, options)
        if later.baseline is not None and (
            memory.baseline is None or not np.array_equal(later.baseline, memory.baseline)
        ):
            self._unsaved["baseline"] = _with_notes({"images": later.baseline}, index.recipe)
        vectors = {name: each for name in ("waiting", "unusual") if (each := getattr(later, name)) is not None}
        self._unsaved["latest"] = _with_notes(vectors, index.recipe, [shard.values() for shard in shards])
        return drift

    def save(self) -> None:
        """Call this once the run's record has the drift. If the run is killed before, the next one measures again."""
        for name, arrays in self._unsaved.items():
            storage(self._folder).write(f"{self._folder}/{name}.safetensors", save(arrays))

    def _latest(self, index: Table) -> tuple[list[Shard], Arrays]:
        """Return the shards whose images are no longer new, and the vectors. Those of another recipe are of no use."""
        latest, shards = self._file("latest", index.recipe)
        if shards is None:
            return [] if index.was_reindexed else self._shards_at_start, {}
        return [Shard.of_values(index.location, each) for each in shards], latest

    def _file(self, name: str, recipe: Recipe) -> tuple[Arrays, list[list[Any]] | None]:
        uri = f"{self._folder}/{name}.safetensors"
        try:
            arrays = load(storage(uri).read(uri)) if storage(uri).stat(uri) else {}
            notes = json.loads(arrays["notes"].tobytes()) if arrays else {}
        except (SafetensorError, KeyError, ValueError):
            log.warning("%s is damaged, and is made again from the index.", uri)
            return {}, None
        return (arrays, notes["shards"]) if notes.get("recipe") == recipe.to_json() else ({}, None)


def _explain(before: Memory, after: Memory, options: JobOptions) -> None:
    if options.accept_drift:
        which = (
            "This run's new images" if before.unusual is None else "The images that gave the latest warning of drift"
        )
        log.info("%s count as usual from now on.", which)
    size = 0 if after.baseline is None else len(after.baseline)
    if options.max_drift is not None and size < LEAST_BASELINE:
        log.warning("--max-drift has no effect until the job has %d distinct images. It has %d.", LEAST_BASELINE, size)


def _with_notes(arrays: Arrays, recipe: Recipe, shards: object = None) -> Arrays:
    notes = json.dumps({"recipe": recipe.to_json(), "shards": shards}).encode()
    return arrays | {"notes": np.frombuffer(notes, np.uint8)}


def _sample(index: Table, shards: Sequence[Shard], known: Sequence[Shard], most: int) -> ExampleSet | None:
    """Return some images of the `shards` that the `known` shards lack. Shards that both have are not read."""
    earlier, later = differing_shards(known, shards)
    if not later:
        return None
    with scratch() as space:
        for name, each in (("later", later), ("earlier", earlier)):
            space.put(name, _PLACES, map_ahead(_places, enumerate(each), 4))
        found = space.fetch(_NEW, most=most, step=(step := max(shard.rows for shard in later)))
    images = [Example(key, later[first // step], first % step) for key, first in found]
    return ExampleSet.of(images, [], index.recipe) if images else None


def _places(numbered: tuple[int, Shard]) -> pa.Table:
    rows = read_shard(numbered[1], ["digest", "error"])
    columns = [described_digests(rows), np.full(len(rows), numbered[0], np.int32), np.arange(len(rows))]
    return pa.table(columns, schema=_PLACES).drop_null()
