"""What a model was taught: the labels among it that look wrong, and how to teach it corrections as well."""

import shlex
from dataclasses import dataclass, field

import pyarrow as pa

from fuzzydist.fuzzy.suspects import find_suspects
from fuzzydist.models.files import read_arrays
from fuzzydist.models.model import Model
from fuzzydist.report.page.origin import Origin
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS
from fuzzydist.tables.table import Table
from fuzzydist.training.example_set import ExampleReader, ExampleSet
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
class TrainingLabels:
    checked: int = 0  # examples
    suspected: int = 0
    suspects: list[Suspect] = field(default_factory=list)  # the first of those
    multi_label: bool = False
    source_labels: bool = True
    left_out: list[str] = field(default_factory=list)  # labels of the examples that are no class
    # What the model's label files said, by path. The page's file repeats it, and so can take their place.
    carried: dict[str, list[str]] = field(default_factory=dict)


def review_training_labels(origin: Origin, most_suspects: int) -> TrainingLabels:
    training, model = TrainingLabels(), origin.model
    if model is None:
        return training
    with origin.doing_without("The training labels are not checked"):
        stated = {each["path"]: each["labels"] for each in recall_statements(model).values()}
        training.carried = stated if len(stated) <= MOST_CARRIED else {}
        # The model's own record serves, as a downloaded label file is soon deleted or overwritten.
        content = {path: set(labels) for path, labels in stated.items()}
        files = LabelFiles([f"the labels of {model.location}"] if stated else [], content)
        found = find_examples([Table.open(index, "index") for index in model.indexes], files, source_labels=True)
        if stated and not _learnt_any(model, [example for example in found if not example.statement]):
            training.source_labels = all(example.statement for example in found)
            found = [example for example in found if example.statement]
        training.left_out = sorted({label for example in found for label in example.labels}.difference(model.classes))
        examples = [each for each in found if not each.labels or not each.labels.isdisjoint(model.classes)]
        # A few files that lie in two folders do not make a collection multi-label.
        training.multi_label = sum(len(example.labels) > 1 for example in examples) > len(examples) / 20
        if len(examples) > 1:
            _check(training, model, examples, most_suspects)
    return training


def commands(origin: Origin, training: TrainingLabels, file: str) -> list[str]:
    """Return the shell commands that learn from the downloaded `file`, and score again. `train` is the last but one."""
    model = origin.model
    if model is None:
        return [f"fuzzydist train TRAIN-INDEX INDEX MODEL --labels {file}", "fuzzydist classify MODEL INDEX RESULTS"]
    index, lines = origin.index.location if origin.index else f"{origin.results}-index", []
    if origin.index is None:  # the corrected images need descriptors
        lines.append(["index", origin.input or "SOURCE", index, *model.recipe.flags()])
    files = [*([] if training.carried else model.label_files), file]
    flags = [word for each in files for word in ("--labels", each)] + ["--no-source-labels"] * (
        not training.source_labels
    )
    lines.append(["train", *dict.fromkeys([*model.indexes, index]), model.location, *flags])
    lines.append(["classify", model.location, index, origin.results])
    return [shlex.join(["fuzzydist", *line]) for line in lines]


def _learnt_any(model: Model, examples: list[Example]) -> bool:
    digests = {example.digest for example in examples}
    learnt = (read_arrays(model.location, own.file)["examples.digests"] for own in model.classes.values())
    return any(row.tobytes().hex() in digests for rows in learnt for row in rows)


def _check(training: TrainingLabels, model: Model, examples: list[Example], most: int) -> None:
    classes = list(model.classes)
    examples = [examples[number] for number in ExampleSet.of(examples, classes, model.recipe).sample(MOST_CHECKED)]
    checked = ExampleSet.of(examples, classes, model.recipe)
    found = find_suspects(ExampleReader(checked, ["vector"]).features().vectors, checked.truth())
    training.checked, training.suspected = len(examples), len(found.examples)
    if shown := [examples[number] for number in found.examples[:most]]:
        rows = ExampleReader(ExampleSet.of(shown, classes, model.recipe), ["uri", "digest", *DESCRIPTOR_COLUMNS]).rows()
        for number, example in enumerate(shown):
            likely, doubted = ([*classes, None][each[number]] for each in (found.likely, found.doubted))
            proposed = sorted({likely, *(label for label in example.labels if label != doubted)}) if likely else []
            uri = rows["uri"][number].as_py()
            training.suspects.append(Suspect(uri, sorted(example.labels), likely, proposed, rows.slice(number, 1)))
