"""What a user names to be compared: two versions of a model, or two of a result table."""

import itertools
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import time

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Place
from fuzzydist.report.columns import value_counts
from fuzzydist.report.moments import version_at
from fuzzydist.storage.location import locate
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.changes import reading_version, shards_at
from fuzzydist.tables.origin import read_origin
from fuzzydist.tables.runs import read_records
from fuzzydist.tables.shards import read_shard
from fuzzydist.tables.table import Table


@dataclass(frozen=True)
class Night:
    table: Table  # at its latest version
    version: int

    def model_id(self) -> str | None:
        """Return the model that has scored the most images that are not gone."""
        counts = Counter[str]()
        with reading_version(self.table, self.version):
            for rows in map_ahead(
                lambda shard: read_shard(shard, ["model", "gone_at"]), shards_at(self.table, self.version), 4
            ):
                counts.update(value_counts(rows["model"].filter(rows["gone_at"].is_null())))
        return max(counts, key=counts.__getitem__, default=None)

    def model(self, model_id: str | None) -> Model | None:
        """Results can be compared without their model."""
        with suppress(FuzzydistError):
            return Model.open(read_origin(self.table.location).model).version(model_id) if model_id else None
        return None


@dataclass(frozen=True)
class _Named:
    """A `run` folder has both a model and results. What follows its @ says which is meant."""

    model: Model | None
    results: Table | None
    at: str | None

    @classmethod
    def of(cls, place: Place) -> "_Named":
        whole = locate(place)
        location, _, at = whole.rpartition("@")
        for uri, version in [(whole, None), *([(locate(location), at)] if location and "/" not in at else [])]:
            model = Model.find(uri) or Model.find(f"{uri}/model")
            results = Table.find(uri, "results") or Table.find(f"{uri}/results", "results")
            if model and version and (len(version) == len(model.id) or not results):
                return cls(model, None, version)
            if model or results:
                return cls(None if version else model, results, version)
        raise FuzzydistError(f"{whole} is not a model, a result table or a `run` folder. Check the path.")

    def as_model(self) -> Model:
        assert self.model
        return self.model.version(self.at) if self.at else self.model

    def as_night(self) -> Night:
        """A date means the end of that day."""
        assert self.results
        return Night(self.results, version_at(self.results, self.at, time.max) if self.at else self.results.version)


def open_sides(before: Place, after: Place | None) -> tuple[Model, Model] | tuple[Night, Night]:
    first = _Named.of(before)
    if after is None and first.at is None:
        return _latest_night(first.results) if first.results else _latest_model(first.as_model())
    second = _Named(first.model, first.results, None) if after is None else _Named.of(after)
    if first.results and second.results:
        return first.as_night(), second.as_night()
    if first.model and second.model:
        return first.as_model(), second.as_model()
    raise UsageError("One of these is a model, and the other is results. Name two models, or two nights.")


def _latest_model(live: Model) -> tuple[Model, Model]:
    if live.held_back:
        return live, live.version(live.held_back.id)
    if len(live.versions) < 2:
        raise FuzzydistError(f"{live.location} has only one version. Name another model to compare it with.")
    return live.version(live.versions[-2]["id"]), live


def _latest_night(results: Table) -> tuple[Night, Night]:
    """Return the results before the latest run that changed them, and now."""
    records = (record for record in read_records(results.location) if record.version is not None)
    for record, earlier in itertools.pairwise(itertools.chain(records, [None])):
        step = record.steps.get("classify", {}) if record else {}
        if earlier is None or any(step.get(count) for count in ("processed", "failed", "gone", "removed")):
            return Night(results, (earlier.version if earlier else None) or 0), Night(results, results.version)
    raise UsageError(f"No `run` has written {results.location}. Name an earlier state, as in {results.location}@DATE.")
