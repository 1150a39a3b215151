"""A worker's part in measuring drift: judging a run's new images, and deciding which of them join the baseline."""

from dataclasses import dataclass, replace

import numpy as np

from fuzzydist.fuzzy.drift import LEAST_BATCH, WARNING_SHARE, distinct_images, drift_share
from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.models.model import Model
from fuzzydist.tables.features import features_of
from fuzzydist.training.background import stored_rows
from fuzzydist.training.example_set import ExampleReader, ExampleSet

BASELINE, BATCH = 1000, 300  # images
_MOST_ACCEPTED = 2000  # in a baseline that has taken in unusual images


@dataclass(frozen=True)
class Drift:
    share: float  # of the new images, those that are unusual
    limit: float | None = None  # of --max-drift
    is_of_model: bool = False  # whether the job had no baseline yet, and the model's background stood in

    @property
    def fails(self) -> bool:
        """A job's first images are what is usual for it, whatever the model has seen."""
        return self.limit is not None and self.share > self.limit and not self.is_of_model

    def warnings(self) -> list[str]:
        usual = "those that the model was trained with" if self.is_of_model else "this job's usual ones"
        is_unusual = self.share >= WARNING_SHARE or self.fails
        return [f"{self.share:.0%} of the new images are unlike {usual}."] if is_unusual else []


@dataclass(frozen=True)
class Memory:
    """The vectors that a job keeps from run to run."""

    baseline: FloatArray | None = None
    waiting: FloatArray | None = None  # new images that were too few to judge
    unusual: FloatArray | None = None  # the batch that was judged last, if it gave a warning


@dataclass(frozen=True)
class Question:
    memory: Memory
    new: ExampleSet | None
    earlier: ExampleSet | None  # the baseline of a job that has none yet
    model: Model | None  # one whose background is of another index
    limit: float | None
    accept: bool


def judge_images(asked: Question) -> tuple[Memory, Drift | None]:
    """With `accept`, one batch joins the baseline: the unusual one that is known, or else the new one."""
    memory, batch = asked.memory, _joined(asked.memory.waiting, _vectors(asked.new) if asked.new else None)
    baseline = memory.baseline if asked.earlier is None else distinct_images(_vectors(asked.earlier))
    memory, drift = replace(memory, baseline=baseline, waiting=None), None
    if asked.accept:
        accepted, batch = (batch, None) if memory.unusual is None else (memory.unusual, batch)
        baseline = baseline if accepted is None else _thinned(_joined(baseline, distinct_images(accepted)))
        memory, drift = Memory(baseline), Drift(0)
    if batch is None:
        return memory, drift
    share = None if baseline is None else drift_share(baseline, batch[:BATCH])
    if share is None:
        drift = _from_background(asked.model, batch) if asked.model and baseline is None else drift
        return replace(memory, baseline=_grown(baseline, batch)), drift
    if len(batch) < LEAST_BATCH:
        return replace(memory, waiting=batch), drift
    drift = Drift(round(share, 3), asked.limit)
    return (Memory(baseline, unusual=batch[:BATCH]) if drift.warnings() else Memory(_grown(baseline, batch))), drift


def _from_background(model: Model, batch: FloatArray) -> Drift | None:
    if len(batch) < LEAST_BATCH or not (model.background and model.background.file):
        return None
    seen = features_of(stored_rows(model.location, model.background.file).select(["vector"]), model.recipe).vectors
    share = drift_share(distinct_images(seen), batch[:BATCH])
    return None if share is None else Drift(round(share, 3), is_of_model=True)


def _grown(baseline: FloatArray | None, batch: FloatArray) -> FloatArray:
    """A full baseline stays as it is, so that a slow change shows in the end too."""
    if baseline is None:
        return distinct_images(batch)
    if len(baseline) >= BASELINE:
        return baseline
    return distinct_images(np.concatenate([baseline, batch]), kept=len(baseline))[:BASELINE]


def _thinned(vectors: FloatArray | None) -> FloatArray | None:
    if vectors is None or len(vectors) <= _MOST_ACCEPTED:
        return vectors
    return np.take(vectors, np.linspace(0, len(vectors) - 1, _MOST_ACCEPTED).astype(int), axis=0)


def _vectors(images: ExampleSet) -> FloatArray:
    return ExampleReader(images, ["vector"]).features().vectors


def _joined(*parts: FloatArray | None) -> FloatArray | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if present else None
