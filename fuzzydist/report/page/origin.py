"""The model and the index behind a result table, as far as they can still be reached."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.models.model import Model
from fuzzydist.storage.location import storage
from fuzzydist.tables.lookup import find_rows
from fuzzydist.tables.table import ORIGIN, Table


class Origin:
    def __init__(self, results: Table, model: str | None = None, index: str | None = None) -> None:
        """`model` and `index` are where they lie now, if they have moved."""
        self.results = results.location
        self.notes: list[str] = []
        self.model = Model.open(model) if model else None
        self.index = Table.open(index, "index") if index else None
        self.input = index
        self._versions: dict[str, tuple[Model, Scorer] | None] = {}
        noted: dict[str, str] = {}
        if not (model and index):
            with self.doing_without("The table does not say where its model and input are"):
                noted = _noted(f"{results.location}/{ORIGIN}")
        if noted and not model:
            with self.doing_without("There are no explanations, and the training labels are not checked"):
                self.model = Model.open(noted["model"])
        if noted and not index:
            self.input = noted["input"]
            with self.doing_without("The index is out of reach"):
                if not storage(self.input).stat(self.input):  # a manifest or a tar is no table
                    self.index = Table.find(self.input, "index")

    @contextmanager
    def doing_without(self, loss: str) -> Iterator[None]:
        """Turn a failure into a note on the page."""
        try:
            yield
        except FuzzydistError as error:
            if not any(note.startswith(loss) for note in self.notes):
                self.notes.append(f"{loss}: {error}")

    def version(self, model_id: str) -> tuple[Model, Scorer] | None:
        """Return the version of the model that scored a row."""
        if self.model and model_id not in self._versions:
            self._versions[model_id] = None
            with self.doing_without(f"What model {model_id} scored is not explained"):
                model = self.model if model_id == self.model.id else Model.open(f"{self.model.location}@{model_id}")
                self._versions[model_id] = model, model.scorer()
        return self._versions.get(model_id)

    def stored(self, versions: Mapping[str, str], columns: Sequence[str]) -> dict[str, pa.Table]:
        """Return the index's row for each image, by key, where it still has the version that was scored."""
        found: dict[str, pa.Table] = {}
        if self.index is None or not versions:
            return found
        with self.doing_without("The index is out of reach"):
            for row in find_rows(self.index, "uri", versions, ["uri", "version", *columns]):
                if row["version"][0].as_py() == versions[uri := row["uri"][0].as_py()]:
                    found[uri] = row
        return found


def _noted(uri: str) -> dict[str, str]:
    try:
        noted = json.loads(storage(uri).read(uri))
        return {key: str(noted[key]) for key in ("model", "input")}
    except (ValueError, KeyError, TypeError) as error:
        raise FuzzydistError(f"{uri} is damaged. Give --model and --index, or run `classify` again.") from error
