"""The outcome of each class's latest check, which is kept with the model until it is applied."""

import json
from dataclasses import asdict

from fuzzydist.errors import FuzzydistError, explained
from fuzzydist.models.entries import AuditFigures
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from fuzzydist.training.thresholds import Checked


class Outcomes:
    def __init__(self, model: str) -> None:
        self._folder, self._store = f"{model}/checks", storage(model)

    def read(self) -> dict[str, Checked]:
        """Return them by the name that each class had then."""
        found = {}
        for file in sorted(name for name, _ in self._store.children(self._folder) if name.endswith(".json")):
            with explained(f"{self._folder}/{file} cannot be read", "Delete it, and check again", FuzzydistError):
                stored = json.loads(self._store.read(f"{self._folder}/{file}"))
                found[stored["class"]] = Checked(AuditFigures(**stored["figures"]), stored["threshold"])
        return found

    def update(self, name: str, outcome: Checked, *, has_ended: bool) -> None:
        """A try at another precision replaces an earlier promise only with a promise."""
        earlier, figures = self.read().get(name), outcome.figures
        is_other_try = (
            earlier and earlier.figures.class_file == figures.class_file and earlier.figures.asked != figures.asked
        )
        if earlier == outcome or (earlier and is_other_try and earlier.threshold and not outcome.threshold):
            return
        if has_ended or outcome.threshold:
            self._store.write(self._uri(name), json.dumps({"class": name} | asdict(outcome)).encode())
        elif earlier:
            self._store.delete(self._uri(name))

    def forget(self, applied: dict[str, Checked]) -> None:
        for name, outcome in self.read().items():
            if applied.get(name) == outcome:
                self._store.delete(self._uri(name))

    def _uri(self, name: str) -> str:
        return f"{self._folder}/{digest(name.encode())}.json"
