"""Which classes and examples a model should have, and which classes need training. Nothing is written here."""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.models.files import DamagedModelError, read_file
from fuzzydist.models.model import Model
from fuzzydist.models.teaching import Teaching
from fuzzydist.options import ThresholdOptions, TrainingOptions
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.sources.labels.ranks import Ranks, read_ranks
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import locate, locations
from fuzzydist.summary import abridged
from fuzzydist.tables.shards import read_shard
from fuzzydist.tables.table import Table
from fuzzydist.training.background import BackgroundChoice
from fuzzydist.training.choices import (
    choose_classes,
    choose_options,
    require_contrast,
    require_thresholds_known,
    uses_source_labels,
)
from fuzzydist.training.examples import Example, find_examples, teacher_examples, within_classes
from fuzzydist.training.layout_labels import require_real_classes
from fuzzydist.training.rounds import Round
from fuzzydist.training.statements import (
    Statements,
    earlier_images,
    load_statements,
    moved_label_files,
    require_no_lost_labels,
    statements_of,
)
from fuzzydist.training.word_choice import WordChoice


class TrainingPlan:
    def __init__(
        self, indexes: list[str], location: str, given: Mapping[str, Any], input_index: str | None = None
    ) -> None:
        """`input_index` is the index of the job's own input, which gives a new model its background."""
        if not indexes:
            raise UsageError("Name at least one index, and then the model.")
        self.indexes, self.location = indexes, location
        self.tables = tables = [Table.open(index, "index") for index in indexes]
        self.previous = previous = Model.for_writing(location)
        self.recipe = tables[0].recipe
        for table in tables[1:]:
            if table.recipe != self.recipe:
                raise FuzzydistError(
                    f"{table.location} was built with {table.recipe}, but {indexes[0]} with {self.recipe}. "
                    f"Index its source anew with {' '.join(self.recipe.flags())}."
                )
        asked = TrainingOptions.of(given)
        self.refresh = bool(asked.refresh)
        if previous and previous.recipe != self.recipe and not self.refresh:
            raise FuzzydistError(
                f"{indexes[0]} was built with {self.recipe}, but {location} with {previous.recipe}. "
                "Train into a new folder, or add --refresh."
            )
        self.options, self.ranking = choose_options(given, previous, self.recipe)
        method = method_of(self.options)
        self.background = BackgroundChoice.of(asked, previous, method, input_index)
        self.thresholds = ThresholdOptions.of(given)
        # A model of format 1 goes on as it was, until it is refreshed or given a background or a threshold.
        self.is_upgraded = previous is None or bool(
            previous.label_needs_tag
            or self.refresh
            or self.background.draw_from
            or self.thresholds.audit
            or self.thresholds.threshold
        )

        remembered = self._remembered_statements()
        self.earlier_statements = {} if self.refresh else remembered
        self.files = LabelFiles(locations(asked.labels))
        moved = moved_label_files(previous, remembered, self.files) if previous else {}
        # A file that the model has used before may match nothing by now, because its images were pruned.
        self.files.may_match_nothing = {*(previous.label_files if previous else ()), *moved.values()}
        self.source_labels = uses_source_labels(given.get("source_labels"), previous, indexes[0])
        earlier = earlier_images(previous, remembered, moved) if previous else None
        self.by_people = find_examples(tables, self.files, source_labels=self.source_labels, earlier=earlier)
        self.statements = statements_of(self.by_people, remembered)
        withdrawn_earlier = previous.withdrawn if previous and not self.refresh else {}
        self._round = Round(self.earlier_statements, self.statements, self.files, withdrawn_earlier)
        self._round.require_newer()
        self.withdrawn = self._round.all_withdrawals()
        require_no_lost_labels(self.earlier_statements, self.statements, self.files, indexes, moved)
        self.words = WordChoice.of(given, previous, self.recipe)
        self._asked = asked
        self._choose(self.words.kept() if self.words else None, self.words.new_words() if self.words else [])

    def _remembered_statements(self) -> Statements:
        """A refresh still follows the stated images. It uses no file that is damaged, or of another recipe."""
        if self.previous is None or not self.refresh:
            return load_statements(self.previous) if self.previous else {}
        stated: Statements = {}
        sound: set[str] = set()
        with suppress(DamagedModelError):
            stated = load_statements(self.previous)
        for file in {each["rows"] for each in stated.values() if "rows" in each}:
            with suppress(DamagedModelError):
                if self.previous.recipe == self.recipe and read_file(self.location, file):
                    sound.add(file)
        for each in stated.values():
            if each.get("rows") not in sound:
                each.pop("rows", None)
        return stated

    def _require_real_classes(self) -> None:
        of_source = [example for example in self.by_people if example.statement is None]

        def source() -> str:
            first = of_source[0]
            return read_shard(first.shard, ["source"])["source"][first.row].as_py() or self.indexes[0]

        labels = {label for example in of_source for label in example.labels}
        require_real_classes(labels.intersection(self.classes), self._asked, self.previous, source)

    def take_teaching(self, teaching: Teaching) -> None:
        """Plan again, with the labels that the teacher has just given."""
        if not teaching.lessons and not any(example.labels for example in self.by_people):
            raise FuzzydistError(
                f"No image matches {abridged(list(teaching.words), 10)}. Check that the collection has such images, "
                "or describe them otherwise: --words FILE.csv takes label and description rows."
            )
        self._choose(teaching, [])

    def _choose(self, teaching: Teaching | None, untaught: list[str]) -> None:
        """Choose the classes and their examples. The `untaught` words are taken to become classes."""
        asked, previous, where = self._asked, self.previous, self.indexes[0]
        self.teaching = replace(teaching, source_labels=self.source_labels) if teaching else None
        self._untaught = untaught
        self.by_teacher = teacher_examples(self.location, teaching, self.by_people) if teaching else []
        labels = {label for example in self.by_people for label in example.labels}
        labels.update(untaught, teaching.lessons if teaching else ())
        unmatched = teaching.unmatched() if teaching else []
        given_up = self._round.given_up_classes(previous) if previous else []
        self.classes = choose_classes(sorted(labels), asked, previous, where, unmatched, given_up)
        self._require_real_classes()
        found = sorted([*self.by_people, *self.by_teacher], key=lambda example: example.digest)
        self.examples = within_classes(found, self.classes)
        self.has_negatives = any(not example.labels for example in self.examples)
        require_thresholds_known(self.thresholds, [*self.classes, *unmatched])
        if not untaught:
            require_contrast(self.classes, self.has_negatives or self.background.may_have_images, where)
            if len(self.classes) > 1 and len({example.labels for example in self.examples}) == 1:
                raise FuzzydistError("Every example has the same labels. Check that the classes' images differ.")
        self.attributes = previous.attributes if previous and method_of(self.options).uses_attributes else None
        if asked.attributes:
            self.attributes = read_ranks(locate(asked.attributes), self.classes)
        self._sort_by_class()

    def _sort_by_class(self) -> None:
        """Note each class's positives and corrections."""
        previous = self.previous
        self.positives: dict[str, list[str]] = defaultdict(list)
        self._stated_groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._people_positives: dict[str, list[str]] = defaultdict(list)
        for example in self.examples:
            for label in example.labels:
                self.positives[label].append(example.digest)
                if example.model_labelled:
                    continue
                self._people_positives[label].append(example.digest)
                if example.group:
                    self._stated_groups[label].append((example.digest, example.group))
        # For each class, the digests of the examples from label files that it has got wrong before.
        self.corrections: dict[str, set[str]] = {name: set() for name in self.classes}
        stated = {example.digest for example in self.examples if example.statement}
        for name in self.classes:
            if previous and name in previous.classes:
                self.corrections[name] = stated.intersection(previous.classes[name].corrections)

    def new_statements(self) -> list[Example]:
        """Return the examples that may correct the existing model: those whose label file entry is new or changed.

        A new class's examples in the first index do not count, so that adding a class retrains no other.
        """
        previous = self.previous
        if previous is None or self.refresh:
            return []
        earlier_labels = {key: statement["labels"] for key, statement in self.earlier_statements.items()}
        return [
            example
            for example in self.examples
            if example.statement
            and self.statements[example.digest]["labels"] != earlier_labels.get(example.digest)
            and not (
                example.labels
                and example.labels.isdisjoint(previous.classes)
                and example.shard.table == self.indexes[0]
            )
        ]

    def correct_with_negatives(self, classes: list[str]) -> None:
        """Make every "none of these" example a correction of the classes that are about to be trained."""
        if self.previous and not self.refresh:
            negatives = {example.digest for example in self.examples if example.statement and not example.labels}
            for name in classes:
                self.corrections[name] |= negatives

    def fingerprint(self, name: str) -> str:
        parts: list[object] = [self._people_positives[name], sorted(self.corrections[name])]
        if self.is_upgraded and self._stated_groups[name]:
            parts.append(self._stated_groups[name])
        if self.teaching and name in self.teaching.lessons:
            parts.append(self.teaching.lessons[name])
        return digest(json.dumps(parts).encode())

    def require_examples(self, classes: list[str]) -> None:
        """Refuse to train a class from words whose examples have all been taken from it."""
        if lacking := [name for name in classes if not self.positives[name] and name not in self._untaught]:
            raise FuzzydistError(
                f"No example of {', '.join(lacking)} is left. Give it some, or add --drop {','.join(lacking)}."
            )

    def to_train(self) -> list[str]:
        previous = self.previous
        if previous is None or self.refresh or previous.options != self.options:
            return self.classes
        if self.background.draw_from or self.background.kept != previous.background:
            return self.classes
        old = previous.classes.keys() & self.classes
        if _among(previous.attributes, old) != _among(self.attributes, old):
            return self.classes
        return [
            name
            for name in self.classes
            if name not in old or name in self._untaught or previous.classes[name].fingerprint != self.fingerprint(name)
        ]


def _among(ranks: Ranks | None, classes: set[str]) -> Ranks:
    return {attribute: {name: row[name] for name in row.keys() & classes} for attribute, row in (ranks or {}).items()}
