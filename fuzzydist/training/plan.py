"""What a training should end with, and which classes that leaves to train. Nothing is written here."""

import json
from collections import defaultdict
from dataclasses import replace
from difflib import get_close_matches

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.models.model import Model, Ranks
from fuzzydist.sources.labels.files import LabelFiles, require_distinct
from fuzzydist.sources.labels.ranks import read_ranks
from fuzzydist.storage.arguments import locations, names
from fuzzydist.storage.location import locate
from fuzzydist.tables.schema import digest
from fuzzydist.tables.table import Table
from fuzzydist.training.choices import Choices, settle
from fuzzydist.training.examples import Example, find_examples
from fuzzydist.training.statements import recall_statements, require_kept, statements_of


class Syllabus:
    def __init__(self, indexes: list[str], location: str, choices: Choices) -> None:
        if not indexes:
            raise UsageError("Name at least one index, and then the model.")
        self.indexes, self.location = indexes, location
        tables = [Table.open(index, "index") for index in indexes]
        self.previous = previous = Model.for_writing(location)
        self.recipe = tables[0].recipe
        for table in tables[1:]:
            if table.recipe != self.recipe:
                raise FuzzydistError(
                    f"{table.location} was built with {table.recipe}, but {indexes[0]} with {self.recipe}. "
                    f"Index its source anew with {' '.join(self.recipe.flags())}."
                )
        self.refresh = bool(choices.get("refresh"))
        if previous and previous.recipe != self.recipe and not self.refresh:
            raise FuzzydistError(
                f"{indexes[0]} was built with {self.recipe}, but {location} with {previous.recipe}. "
                "Train into a new folder, or add --refresh."
            )
        self.options, self.ranking = settle(choices, previous, self.recipe)

        self.earlier_statements = recall_statements(previous) if previous and not self.refresh else {}
        self.files = LabelFiles(locations(choices.get("labels")))
        # A file whose images have all been pruned is known to be no mistake, and must not stop every later night.
        self.files.spent = set(previous.label_files if previous else ())
        found = find_examples(tables, self.files, source_labels=choices.get("source_labels") is not False)
        self.statements = statements_of(found)
        require_kept(self.earlier_statements, self.statements, self.files, indexes)
        self.classes = self._choose_classes(sorted({label for example in found for label in example.labels}), choices)
        wanted = frozenset(self.classes)
        # An image of nothing but classes that are left out is left out with them.
        self.examples = [
            example if example.labels <= wanted else replace(example, labels=example.labels & wanted)
            for example in found
            if not example.labels or example.labels & wanted
        ]
        if len({example.labels for example in self.examples}) == 1:
            raise FuzzydistError("Every example has the same labels. Check that the classes' images differ.")
        self.attributes = self._attributes(choices)
        self.members: dict[str, list[str]] = defaultdict(list)
        for example in self.examples:
            for label in example.labels:
                self.members[label].append(example.digest)
        # By class, the stated examples that it once got wrong.
        self.corrections: dict[str, set[str]] = {name: set() for name in self.classes}
        stated = {example.digest for example in self.examples if example.statement}
        for name in self.classes:
            if previous and name in previous.classes:
                self.corrections[name] = stated.intersection(previous.classes[name].corrections)

    def fresh_statements(self) -> list[Example]:
        """Return the examples that may correct the existing model: those that a label file says something new of.

        A new class's examples in the first index correct nothing, so adding a class leaves the others alone.
        """
        previous = self.previous
        if previous is None or self.refresh:
            return []
        return [
            example
            for example in self.examples
            if example.statement
            and self.statements[example.digest]["labels"] != self._stated_before(example.digest)
            and not (
                example.labels
                and example.labels.isdisjoint(previous.classes)
                and example.shard.table == self.indexes[0]
            )
        ]

    def stress_foreign(self, classes: list[str]) -> None:
        """Make "none of these" hold for the classes about to change or join, which nobody has asked about them."""
        if self.previous and not self.refresh:
            foreign = {example.digest for example in self.examples if example.statement and not example.labels}
            for name in classes:
                self.corrections[name] |= foreign

    def fingerprint(self, name: str) -> str:
        return digest(json.dumps([self.members[name], sorted(self.corrections[name])]).encode())

    def to_train(self) -> list[str]:
        previous = self.previous
        if previous is None or self.refresh or previous.options != self.options:
            return self.classes
        old = previous.classes.keys() & self.classes
        if _among(previous.attributes, old) != _among(self.attributes, old):
            return self.classes
        return [
            name
            for name in self.classes
            if name not in old or previous.classes[name].fingerprint != self.fingerprint(name)
        ]

    def _stated_before(self, key: str) -> list[str] | None:
        return self.earlier_statements[key]["labels"] if key in self.earlier_statements else None

    def _choose_classes(self, labels: list[str], choices: Choices) -> list[str]:
        existing = list(self.previous.classes) if self.previous else []
        dropped = names(choices.get("drop"), [*labels, *existing])
        classes = choose_classes(labels, names(choices.get("classes"), labels), dropped, existing, self.indexes[0])
        if not self.refresh and (lost := [name for name in existing if name not in (*classes, *dropped)]):
            raise FuzzydistError(
                f"The model would lose {', '.join(lost)}, of which it is given no examples. "
                f"Give them again, or add --drop {','.join(lost)}."
            )
        return classes

    def _attributes(self, choices: Choices) -> Ranks | None:
        if file := choices.get("attributes"):
            return read_ranks(locate(file), self.classes)
        return self.previous.attributes if self.previous and self.options.method != "rules" else None


def choose_classes(
    labels: list[str], named: list[str], dropped: list[str], existing: list[str], where: str
) -> list[str]:
    """Return the classes to train, of the labels that the examples in `where` have."""
    if not labels:
        raise FuzzydistError(
            f"{where} has no labelled images. Put them in one folder per class, or give a label column or --labels."
        )
    for name in named:
        if name not in labels:
            raise FuzzydistError(f"No example has the label {name!r}. {_nearest(name, labels)}")
    for name in dropped:
        # A nightly job goes on naming a class that is long gone, so only a likely slip is refused.
        if name not in (*labels, *existing) and get_close_matches(name, [*labels, *existing], cutoff=0.8):
            raise FuzzydistError(f"There is no class {name!r} to drop. {_nearest(name, [*labels, *existing])}")
    classes = sorted(set(named or labels) - set(dropped))
    require_distinct(classes)
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no class left"
        raise FuzzydistError(f"{where} gives {found}, and training needs two. Add a folder or label for another class.")
    return classes


def _nearest(name: str, labels: list[str]) -> str:
    close = get_close_matches(name, labels, 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(labels[:10])}."


def _among(ranks: Ranks | None, classes: set[str]) -> Ranks:
    return {attribute: {name: own[name] for name in own.keys() & classes} for attribute, own in (ranks or {}).items()}
