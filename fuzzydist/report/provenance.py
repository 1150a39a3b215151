"""The model and the index that a result table was made from. Failing to open either becomes a note."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.models.model import Model
from fuzzydist.storage.presence import is_absent
from fuzzydist.tables.features import find_rows
from fuzzydist.tables.origin import Origin, read_origin
from fuzzydist.tables.table import Table


class Provenance:
    def __init__(self, results: Table, model: str | None = None, index: str | None = None) -> None:
        """`model` and `index` replace the locations that the table has recorded."""
        self.table, self.results = results, results.location
        self.notes: list[str] = []
        self.model = Model.open(model) if model else None
        self.index = Table.open(index, "index") if index else None
        self.input = index
        self._versions: dict[str, tuple[Model, Scorer] | None] = {}
        recorded: Origin | None = None
        if not (model and index):
            with self.noting_failure("The table does not say where its model and input are"):
                recorded = read_origin(results.location)
        if recorded and not model:
            with self.noting_failure("There are no explanations, and the training labels are not checked"):
                self.model = Model.open(recorded.model)
        if recorded and not index:
            self.input = recorded.input
            with self.noting_failure("The index is out of reach"):
                self.index = recorded.index()

    @cached_property
    def lacks_input(self) -> bool:
        """Whether the index or the source that the results were made from is unknown or gone."""
        return self.index is None and (self.input is None or is_absent(self.input))

    @contextmanager
    def noting_failure(self, loss: str) -> Iterator[None]:
        """Turn a failure into a note on the page. `loss` says what the page lacks as a result, and is noted once."""
        try:
            yield
        except FuzzydistError as error:
            if not any(note.startswith(loss) for note in self.notes):
                self.notes.append(f"{loss}: {error}")

    def scoring_model(self) -> Model | None:
        """Return the latest version of the model that has scored any row, or None if that cannot be opened."""
        if self.model is None:
            return None
        used = {each for _, rows in self.table.scan(["model"]) for each in pc.unique(rows["model"]).to_pylist()}
        if self.model.id in used:
            return self.model
        for version in reversed(self.model.versions):
            if version["id"] in used:
                with self.noting_failure(f"Model {version['id']} is out of reach"):
                    return Model.open(f"{self.model.location}@{version['id']}")
        return None

    def model_version(self, model_id: str) -> tuple[Model, Scorer] | None:
        """Return one version of the model with its scorer, or None if it cannot be opened."""
        if self.model and model_id not in self._versions:
            self._versions[model_id] = None
            with self.noting_failure(f"What model {model_id} scored is not explained"):
                model = self.model if model_id == self.model.id else Model.open(f"{self.model.location}@{model_id}")
                self._versions[model_id] = model, model.scorer()
        return self._versions.get(model_id)

    def index_rows(self, versions: Mapping[str, str], columns: Sequence[str]) -> dict[str, pa.Table]:
        """Return index rows by `uri`, for the images that the index still holds in the given `versions`."""
        rows: dict[str, pa.Table] = {}
        if self.index is None or not versions:
            return rows
        with self.noting_failure("The index is out of reach"):
            for row in find_rows(self.index, "uri", versions, ["uri", "version", *columns]):
                if row["version"][0].as_py() == versions[uri := row["uri"][0].as_py()]:
                    rows[uri] = row
        return rows
