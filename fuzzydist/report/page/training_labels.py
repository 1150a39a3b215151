"""What a model was taught: the labels among it that look wrong, and how to teach it corrections as well."""

import itertools
import shlex
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fuzzydist.fuzzy.space import take_turns
from fuzzydist.fuzzy.suspects import find_suspects
from fuzzydist.models.model import Model, read_arrays
from fuzzydist.report.page.origin import Origin
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.tables.results import DESCRIPTOR_COLUMNS, features_of
from fuzzydist.tables.shards import read_rows
from fuzzydist.tables.table import Table
from fuzzydist.training.examples import Example, find_examples
from fuzzydist.training.statements import recall_statements

MOST_CHECKED = 10_000
MOST_CARRIED = 5_000


@dataclass(frozen=True)
class Suspect:
    uri: str
    labels: list[str]
    likely: str | None  # None: "none of these"
    proposed: list[str]  # its labels, with the likely one in place of the doubted one
    row: pa.Table  # in its index


@dataclass
class Lessons:
    checked: int = 0  # examples
    suspected: int = 0
    suspects: list[Suspect] = field(default_factory=list)  # the first of those
    multi_label: bool = False
    source_labels: bool = True
    left_out: list[str] = field(default_factory=list)  # labels of the examples that are no class
    # What the model's label files said, by path. The page's file repeats it, and so can take their place.
    carried: dict[str, list[str]] = field(default_factory=dict)


def recall_lessons(origin: Origin, most_suspects: int) -> Lessons:
    lessons, model = Lessons(), origin.model
    if model is None:
        return lessons
    with origin.doing_without("The training labels are not checked"):
        stated = {each["path"]: each["labels"] for each in recall_statements(model).values()}
        lessons.carried = stated if len(stated) <= MOST_CARRIED else {}
        # The model's own record serves, as a downloaded label file is soon deleted or overwritten.
        content = {path: set(labels) for path, labels in stated.items()}
        files = LabelFiles([f"the labels of {model.location}"] if stated else [], content)
        found = find_examples([Table.open(index, "index") for index in model.indexes], files, source_labels=True)
        if stated and not _learnt_any(model, [example for example in found if not example.statement]):
            lessons.source_labels = all(example.statement for example in found)
            found = [example for example in found if example.statement]
        lessons.left_out = sorted({label for example in found for label in example.labels}.difference(model.classes))
        examples = [each for each in found if not each.labels or not each.labels.isdisjoint(model.classes)]
        # A few files that lie in two folders do not make a collection multi-label.
        lessons.multi_label = sum(len(example.labels) > 1 for example in examples) > len(examples) / 20
        if len(examples) > 1:
            _check(lessons, model, examples, most_suspects)
    return lessons


def commands(origin: Origin, lessons: Lessons, file: str) -> list[str]:
    """Return the shell commands that learn from the downloaded `file`, and score again. `train` is the last but one."""
    model = origin.model
    if model is None:
        return [f"fuzzydist train TRAIN-INDEX INDEX MODEL --labels {file}", "fuzzydist classify MODEL INDEX RESULTS"]
    index, lines = origin.index.location if origin.index else f"{origin.results}-index", []
    if origin.index is None:  # the corrected images need descriptors
        lines.append(["index", origin.input or "SOURCE", index, *model.recipe.flags()])
    files = [*([] if lessons.carried else model.label_files), file]
    flags = [word for each in files for word in ("--labels", each)] + ["--no-source-labels"] * (
        not lessons.source_labels
    )
    lines.append(["train", *dict.fromkeys([*model.indexes, index]), model.location, *flags])
    lines.append(["classify", model.location, index, origin.results])
    return [shlex.join(["fuzzydist", *line]) for line in lines]


def _learnt_any(model: Model, examples: list[Example]) -> bool:
    digests = {example.digest for example in examples}
    learnt = (read_arrays(model.location, own.file)["examples.digests"] for own in model.classes.values())
    return any(row.tobytes().hex() in digests for rows in learnt for row in rows)


def _check(lessons: Lessons, model: Model, examples: list[Example], most: int) -> None:
    classes = list(model.classes)
    truth = np.zeros((len(examples), len(classes)), bool)
    places = {name: number for number, name in enumerate(classes)}
    for row, example in zip(truth, examples, strict=True):
        row[[places[label] for label in example.labels if label in places]] = True
    chosen = np.sort(take_turns(np.arange(len(examples)), truth)[:MOST_CHECKED])
    examples = [examples[number] for number in chosen]
    found = find_suspects(features_of(_rows(examples, ["vector"]), model.recipe).vectors, truth[chosen])
    lessons.checked, lessons.suspected = len(examples), len(found.examples)
    if shown := [examples[number] for number in found.examples[:most]]:
        rows = _rows(shown, ["uri", "digest", *DESCRIPTOR_COLUMNS])
        for number, example in enumerate(shown):
            likely, doubted = ([*classes, None][each[number]] for each in (found.likely, found.doubted))
            proposed = sorted({likely, *(label for label in example.labels if label != doubted)}) if likely else []
            uri = rows["uri"][number].as_py()
            lessons.suspects.append(Suspect(uri, sorted(example.labels), likely, proposed, rows.slice(number, 1)))


def _rows(examples: list[Example], columns: list[str]) -> pa.Table:
    """Return the examples' rows, in their order."""
    by_shard = defaultdict(list)
    for number in sorted(range(len(examples)), key=lambda number: examples[number].row):
        by_shard[examples[number].shard].append(number)
    parts = [
        part
        for shard, own in by_shard.items()
        for part in read_rows(shard.uri, shard.size, np.array([examples[number].row for number in own]), columns)
    ]
    return pa.concat_tables(parts).take(np.argsort(list(itertools.chain(*by_shard.values()))))
