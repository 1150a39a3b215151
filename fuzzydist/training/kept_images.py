"""Copying corrected images' descriptors into the model, so that a correction outlasts its image's row."""

from collections import Counter

from fuzzydist.execution.cluster import Cluster
from fuzzydist.training.background import store_examples
from fuzzydist.training.example_set import ExampleSet
from fuzzydist.training.examples import Example
from fuzzydist.training.plan import TrainingPlan
from fuzzydist.training.statements import Statements

MOST_PER_LABEL_FILE = 5000  # a file that labels more images of the collection is a training set
_ROWS_PER_FILE = 1024


def with_kept_images(cluster: Cluster, plan: TrainingPlan) -> Statements:
    """Return the plan's statements, each with the file of its image's `rows` if the model keeps it."""
    new, statements = _to_keep(plan), dict(plan.statements)
    groups = (new[start : start + _ROWS_PER_FILE] for start in range(0, len(new), _ROWS_PER_FILE))
    tasks = ((plan.location, ExampleSet.of(group, [], plan.recipe)) for group in groups)
    for (_, images), file in cluster.map(_store, tasks):
        for digest in (row.tobytes().hex() for row in images.digests):
            statements[digest] = statements[digest] | {"rows": file}
    return statements


def _to_keep(plan: TrainingPlan) -> list[Example]:
    """Choose the stated images of the collection, and those that the model got wrong, that have no copy yet."""
    stated = [example for example in plan.by_people if example.statement]
    wrong = set().union(*plan.corrections.values())
    # The first index holds the examples. Only a model from words may have the collection there.
    examples_index = None if plan.words and not plan.source_labels else plan.indexes[0]
    in_collection = {key: each["file"] for key, each in plan.statements.items() if each["index"] != examples_index}
    sizes = Counter(in_collection.values())
    chosen = {key for key, file in in_collection.items() if sizes[file] <= MOST_PER_LABEL_FILE}
    # Every "none of these" becomes a correction in the end, so that alone does not show that the model was wrong.
    chosen.update(example.digest for example in stated if example.labels and example.digest in wrong)
    return [each for each in stated if each.digest in chosen and "rows" not in plan.statements[each.digest]]


def _store(task: tuple[str, ExampleSet]) -> str:
    return store_examples(task[0], "labels", task[1])
