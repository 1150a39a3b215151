"""The parts of a job that a review works on, as they are at one moment."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from fuzzydist.errors import FuzzydistError
from fuzzydist.labels.log import LabelLog
from fuzzydist.models.model import Model
from fuzzydist.settings import Settings
from fuzzydist.tables.origin import read_origin
from fuzzydist.tables.table import Table
from fuzzydist.training.facts import Facts, read_facts


@dataclass(frozen=True)
class ReviewedJob:
    index: Table  # of the collection
    model_location: str
    results_location: str
    model: Model | None
    results: Table | None

    @classmethod
    def in_folder(cls, folder: str) -> Self:
        index, results = Table.find(f"{folder}/index", "index"), Table.find(f"{folder}/results", "results")
        if index is None:
            raise FuzzydistError(
                f"{folder} has no index of a collection. Name the folder that `fuzzydist run --input` has as its --out."
            )
        model = Model.find(f"{folder}/model")
        if model is None and results:  # the job has a --model from elsewhere
            model = Model.find(read_origin(results.location).model)
        return cls(index, model.location if model else f"{folder}/model", f"{folder}/results", model, results)

    @classmethod
    def of_results(cls, results: Table) -> Self:
        origin = read_origin(results.location)
        if (index := origin.index()) is None:
            raise FuzzydistError(
                f"Questions are chosen by the images' descriptors, and {results.location} was not made from an index. "
                "Run `fuzzydist index` on its source, and classify that index."
            )
        return cls(index, origin.model, results.location, Model.open(origin.model), results)

    def __post_init__(self) -> None:
        if self.model:
            self.index.require_recipe(self.model.recipe, "run the job again")

    @property
    def version(self) -> tuple[object, ...]:
        """It changes whenever a run has changed the job."""
        return self.index.version, self.model and self.model.etag, self.results and self.results.version

    @property
    def training_indexes(self) -> list[str]:
        """The first has the examples."""
        return self.model.indexes[:1] if self.model else [self.index.location]

    def settings(self, given: Settings) -> Settings:
        """The folders of a collection are no classes, unless its model has taken them for that."""
        return given if self.model else given.having(source_labels=False)

    def facts(self, log: LabelLog) -> Facts:
        """Return what the next training would start from."""
        indexes = [Table.open(location, "index") for location in self.training_indexes]
        return read_facts(indexes, self.model_location, self.model, log, self.settings(Settings.of()), self.index)

    def classes(self, log: LabelLog) -> Collection[str]:
        """Return the model's classes, and those that have been started on the page, under their present names."""
        started = (entry.labels for key in log.images for entry in log.standing(key) if entry.file is None)
        return sorted(set(map(log.name, self.model.classes if self.model else ())).union(*started) - log.dropped)
