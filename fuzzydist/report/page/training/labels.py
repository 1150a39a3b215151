"""The examples and labels that a model was trained with, as they are now."""

from dataclasses import dataclass, field

from fuzzydist.models.files import read_arrays
from fuzzydist.models.model import Model
from fuzzydist.report.provenance import Provenance
from fuzzydist.sources.labels.files import LabelFiles, Stated
from fuzzydist.tables.table import Table
from fuzzydist.training.examples import Example, find_examples, teacher_examples, within_classes
from fuzzydist.training.statements import Statements, earlier_images, load_statements


@dataclass
class TrainingLabels:
    statements: Statements | None = None  # what the label files said; None if the model is out of reach
    examples: dict[str, Example] = field(default_factory=dict)  # by digest, also with labels that are not classes
    source_labels: bool = True  # False if retraining needs --no-source-labels
    left_out: list[str] = field(default_factory=list)  # labels of the examples that are not classes

    @property
    def multi_label(self) -> bool:
        """A few files that lie in two folders do not make a collection multi-label."""
        return sum(len(example.labels) > 1 for example in self.examples.values()) > len(self.examples) / 20

    def fixed_labels(self) -> list[str]:
        """Return the labels from folders or the teacher, which a page cannot rename."""
        return sorted({label for each in self.examples.values() if not each.statement for label in each.labels})


def read_training_labels(provenance: Provenance) -> TrainingLabels:
    training, model = TrainingLabels(), provenance.model
    if model is None:
        return training
    with provenance.noting_failure("The training examples are neither checked nor shown"):
        training.statements = remembered = load_statements(model)
        # Use the model's record of its label files, because a downloaded file is soon deleted or overwritten.
        content = {each["path"]: Stated(set(each["labels"]), each.get("group")) for each in remembered.values()}
        files = LabelFiles([f"the labels of {model.location}"] if content else [], content)
        files.may_match_nothing = set(files.files)
        indexes, teaching = [Table.open(index, "index") for index in model.indexes], model.teaching
        uses_folders, earlier = _may_use_source_labels(model), earlier_images(model, remembered)
        examples = find_examples(indexes, files, source_labels=uses_folders, earlier=earlier)
        if teaching:  # such a model remembers --no-source-labels
            examples += teacher_examples(model.location, teaching, examples)
        elif not uses_folders or (model.source_labels is None and content and _ignored_folders(model, examples)):
            training.source_labels = False
            examples = [example for example in examples if example.statement]
        training.left_out = sorted({label for each in examples for label in each.labels}.difference(model.classes))
        # `within_classes` only selects here: correcting an example must not drop its labels that are not classes.
        used = {example.digest for example in within_classes(examples, model.classes)}
        training.examples = {example.digest: example for example in examples if example.digest in used}
    return training


def _may_use_source_labels(model: Model) -> bool:
    return model.teaching.source_labels if model.teaching else model.source_labels is not False


def _ignored_folders(model: Model, examples: list[Example]) -> bool:
    """A model of format 1 does not record --no-source-labels. But it then has none of those images as an example."""
    digests = {example.digest for example in examples if not example.statement}
    per_class = (read_arrays(model.location, each.file)["examples.digests"] for each in model.classes.values())
    return bool(digests) and not any(row.tobytes().hex() in digests for rows in per_class for row in rows)
