"""`train`: the classes of a model that are new or have changed."""

from typing import Any

from fuzzydist.execution.cluster import Cluster
from fuzzydist.option_kinds import Place, Places
from fuzzydist.options import ClusterOptions, with_options
from fuzzydist.storage.location import locate, locations
from fuzzydist.training.driver import TrainSummary, train_model


@with_options
def train(indexes: Places, model: Place, **options: Any) -> TrainSummary:
    """Train the classes of `model` that are new, or whose examples, stated negatives or options changed.

    The examples are the labelled images of the first index, and those that the label files name in any index.
    With `words`, a teacher labels a sample of the other images.
    """
    with Cluster(ClusterOptions.of(options)) as cluster:
        return train_model(cluster, locations(indexes), locate(model), options)
