"""The examples and labels that a model was trained with, as they are now."""

from collections import Counter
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

    def counts(self) -> Counter[str]:
        """Return how many examples have each label."""
        return Counter(label for example in self.examples.values() for label in example.labels)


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
        source_labels, earlier = teaching.source_labels if teaching else True, earlier_images(model, remembered)
        examples = find_examples(indexes, files, source_labels=source_labels, earlier=earlier)
        if teaching:
            examples += teacher_examples(model.location, teaching, examples)
        elif content and not _trained_on_any(model, [example for example in examples if not example.statement]):
            training.source_labels = all(example.statement for example in examples)
            examples = [example for example in examples if example.statement]
        training.left_out = sorted({label for each in examples for label in each.labels}.difference(model.classes))
        # `within_classes` only selects here: correcting an example must not drop its labels that are not classes.
        used = {example.digest for example in within_classes(examples, model.classes)}
        training.examples = {example.digest: example for example in examples if example.digest in used}
    return training


def _trained_on_any(model: Model, examples: list[Example]) -> bool:
    digests = {example.digest for example in examples}
    per_class = (read_arrays(model.location, each.file)["examples.digests"] for each in model.classes.values())
    return any(row.tobytes().hex() in digests for rows in per_class for row in rows)
