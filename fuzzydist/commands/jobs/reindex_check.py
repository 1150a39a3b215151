"""Refusing a reindex after which the model could not be trained, because a class's labelled images are all gone."""

from collections.abc import Collection

from fuzzydist.commands.index import prepare_index
from fuzzydist.commands.jobs.projection import ProjectedIndex, Reindexed
from fuzzydist.commands.jobs.steps import Job, Steps
from fuzzydist.errors import FuzzydistError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.training.examples import Index
from fuzzydist.training.plan import plan_training


def require_trainable(cluster: Cluster, job: Job, steps: Steps) -> None:
    """Only a class without a folder of examples can rest on images that are gone."""
    model = job.previous
    if not (model and job.retrains and steps.reindexings) or model.classes.keys() <= set(model.source_classes or ()):
        return
    try:
        _plan(cluster, job, steps, job.labelled_keys())
    except FuzzydistError:  # an image may be back under another name, which takes reading all new ones
        _plan(cluster, job, steps, None)


def _plan(cluster: Cluster, job: Job, steps: Steps, wanted: Collection[str] | None) -> None:
    indexes: dict[str, Index] = {}
    for each in filter(None, (steps.examples, steps.images)):
        # A projection changes the state of its source, which the run still needs.
        again = prepare_index(cluster, each.source.location, each.location, job.settings, each.recipe, reindex=True)
        indexes[each.location] = ProjectedIndex(again, None if job.has_examples(each) else wanted, read=True)
    indexes |= {at: Reindexed(indexes.get(at, each.index), each.recipe) for at, each in steps.reindexings.items()}
    facts = job.training_facts(indexes)
    try:
        plan_training(facts, job.settings)
    except FuzzydistError as error:
        reason = f"{job.folder} is not reindexed, because the images that are still there could not train its model."
        raise type(error)(f"{reason} {error}") from None
