"""Copying corrected images' descriptors into the model, so that a correction outlasts its image's row."""

from fuzzydist.execution.cluster import Cluster
from fuzzydist.training.background import store_examples
from fuzzydist.training.example_set import ExampleSet
from fuzzydist.training.plan import TrainingPlan

_ROWS_PER_FILE = 1024


def keep_corrected_images(cluster: Cluster, plan: TrainingPlan) -> list[str]:
    """Return the files that hold all the copies."""
    facts, kept = plan.facts, plan.facts.images.kept
    new = [example for example in plan.labelled if example.is_correction and example.digest not in kept]
    groups = (new[start : start + _ROWS_PER_FILE] for start in range(0, len(new), _ROWS_PER_FILE))
    tasks = [(facts.location, ExampleSet.of(group, [], facts.recipe)) for group in groups]
    written = {file for _, file in (cluster.map(_store, tasks) if tasks else ())}
    return sorted(written.union(example.shard.name for example in kept.values()))


def _store(task: tuple[str, ExampleSet]) -> str:
    return store_examples(task[0], "labels", task[1])
