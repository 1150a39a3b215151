"""A model's training labels: the ones that look wrong, and the commands that retrain it with corrections."""

import shlex
from dataclasses import dataclass, field

import pyarrow as pa

from fuzzydist.fuzzy.suspects import find_suspects
from fuzzydist.models.files import read_arrays
from fuzzydist.models.model import Model
from fuzzydist.report.provenance import Provenance
from fuzzydist.sources.labels.files import LabelFiles, Stated
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS
from fuzzydist.tables.table import Table
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.examples import Example, find_examples, teacher_examples, within_classes
from fuzzydist.training.statements import earlier_images, load_statements

MOST_CHECKED = 10_000  # examples
MOST_REPEATED = 5_000  # earlier labels that the downloaded file repeats


@dataclass(frozen=True)
class Suspect:
    uri: str
    labels: list[str]
    likely: str | None  # the class that it looks like; None means "none of these"
    proposed: list[str]  # its labels, with the likely one in place of the doubted one
    row: pa.Table  # its row in the index
    model_labelled: bool


@dataclass
class TrainingLabels:
    checked: int = 0  # examples
    suspected: int = 0
    suspects: list[Suspect] = field(default_factory=list)  # the suspected examples that the page shows
    multi_label: bool = False
    source_labels: bool = True  # False if retraining needs --no-source-labels
    left_out: list[str] = field(default_factory=list)  # labels of the examples that are not classes
    # The labels from the model's label files, by path. The downloaded file repeats them, so it can replace those files.
    earlier_labels: dict[str, list[str]] = field(default_factory=dict)


def review_training_labels(provenance: Provenance, most_suspects: int) -> TrainingLabels:
    training, model = TrainingLabels(), provenance.model
    if model is None:
        return training
    with provenance.noting_failure("The training labels are not checked"):
        remembered = load_statements(model)
        statements = remembered.values()
        stated = {each["path"]: each["labels"] for each in statements}
        # The downloaded file has no column for groups, so it cannot replace files that state them.
        can_repeat = len(stated) <= MOST_REPEATED and not any("group" in each for each in statements)
        training.earlier_labels = stated if can_repeat else {}
        # Use the model's record of its label files, because a downloaded file is soon deleted or overwritten.
        content = {each["path"]: Stated(set(each["labels"]), each.get("group")) for each in statements}
        files = LabelFiles([f"the labels of {model.location}"] if stated else [], content)
        indexes, teaching = [Table.open(index, "index") for index in model.indexes], model.teaching
        source_labels, earlier = teaching.source_labels if teaching else True, earlier_images(model, remembered)
        examples = find_examples(indexes, files, source_labels=source_labels, earlier=earlier)
        if teaching:
            examples += teacher_examples(model.location, teaching, examples)
        elif stated and not _trained_on_any(model, [example for example in examples if not example.statement]):
            training.source_labels = all(example.statement for example in examples)
            examples = [example for example in examples if example.statement]
        training.left_out = sorted({label for each in examples for label in each.labels}.difference(model.classes))
        # `within_classes` only selects here: correcting a suspect must not drop its labels that are not classes.
        used = {example.digest for example in within_classes(examples, model.classes)}
        examples = [example for example in examples if example.digest in used]
        # A few files that lie in two folders do not make a collection multi-label.
        training.multi_label = sum(len(example.labels) > 1 for example in examples) > len(examples) / 20
        if len(examples) > 1:
            _add_suspects(training, model, examples, most_suspects)
    return training


def retraining_commands(provenance: Provenance, training: TrainingLabels, file: str) -> list[str]:
    """Return the shell commands that learn from the downloaded `file`. The page needs `train` to be second to last."""
    model = provenance.model
    if model is None:
        return [f"fuzzydist train TRAIN-INDEX INDEX MODEL --labels {file}", "fuzzydist classify MODEL INDEX RESULTS"]
    index, lines = provenance.index.location if provenance.index else f"{provenance.results}-index", []
    if provenance.index is None:  # the corrected images need descriptors
        lines.append(["index", provenance.input or "SOURCE", index, *model.recipe.flags()])
    files = [*([] if training.earlier_labels else model.label_files), file]
    flags = [word for each in files for word in ("--labels", each)]
    flags += [] if training.source_labels else ["--no-source-labels"]
    lines.append(["train", *dict.fromkeys([*model.indexes, index]), model.location, *flags])
    lines.append(["classify", model.location, index, provenance.results])
    return [shlex.join(["fuzzydist", *line]) for line in lines]


def _trained_on_any(model: Model, examples: list[Example]) -> bool:
    digests = {example.digest for example in examples}
    per_class = (read_arrays(model.location, each.file)["examples.digests"] for each in model.classes.values())
    return any(row.tobytes().hex() in digests for rows in per_class for row in rows)


def _add_suspects(training: TrainingLabels, model: Model, examples: list[Example], most: int) -> None:
    classes = list(model.classes)
    examples = [examples[number] for number in ExampleSet.of(examples, classes, model.recipe).sample(MOST_CHECKED)]
    checked = ExampleSet.of(examples, classes, model.recipe)
    suspicions = find_suspects(ExampleReader(checked, ["vector"]).features().vectors, checked.truth(), checked.groups)
    training.checked, training.suspected = len(examples), len(suspicions.examples)
    if shown := [examples[number] for number in suspicions.examples[:most]]:
        rows = ExampleReader(ExampleSet.of(shown, classes, model.recipe), ["uri", "digest", *DESCRIPTOR_COLUMNS]).rows()
        for number, example in enumerate(shown):
            likely, doubted = ([*classes, None][each[number]] for each in (suspicions.likely, suspicions.doubted))
            proposed = sorted({likely, *(label for label in example.labels if label != doubted)}) if likely else []
            uri = rows["uri"][number].as_py()
            row = rows.slice(number, 1)
            training.suspects.append(
                Suspect(uri, sorted(example.labels), likely, proposed, row, example.model_labelled)
            )
