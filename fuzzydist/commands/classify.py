"""`classify`: results for what a model has not scored yet."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fuzzydist.errors import UsageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.sync import Sync, open_images
from fuzzydist.execution.tally import TableSummary
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Place
from fuzzydist.options import ClusterOptions, SourceOptions, SyncOptions, with_options
from fuzzydist.sources.registry import require_label_columns_used
from fuzzydist.sources.source import Source
from fuzzydist.storage.location import locate, storage
from fuzzydist.tables.index_source import IndexSource
from fuzzydist.tables.table import PROVENANCE, Table


@with_options
def classify(model: Place, input: Place, results: Place, **options: Any) -> TableSummary:
    """Score `input` with `model` (or `MODEL@ID`) into the table `results`.

    `input` is an index, or a source; then no descriptors are stored.
    """
    with Cluster(ClusterOptions.of(options)) as cluster:
        summary = classify_on(cluster, Model.open(model), locate(input), locate(results), options)
    summary.check(options.get("max_failed"))
    return summary


def classify_on(cluster: Cluster, model: Model, input: str, results: str, options: Mapping[str, Any]) -> TableSummary:
    if input == results:
        raise UsageError(f"{results} is both the input and the results. Name a new folder for the results.")
    table, sync_options = Table.for_writing(results, "results"), SyncOptions.of(options)
    source: Source
    if index := Table.find(input, "index"):
        remedy = f"Make a new index with {' '.join(model.recipe.flags())}, or classify the images directly"
        index.require_recipe(model.recipe, remedy)
        source = IndexSource(index)
        sync_options = replace(sync_options, prune=sync_options.prune or source.was_pruned())
    else:
        source = open_images(cluster, input, results, model.recipe, SourceOptions.of(options))
        require_label_columns_used(source.options, [source])
    summary = Sync(cluster, source, results, table, model.recipe, sync_options, model).run()
    uri, origin = f"{results}/{PROVENANCE}", json.dumps({"model": model.location, "input": input}).encode()
    if not storage(uri).stat(uri) or storage(uri).read(uri) != origin:
        storage(uri).write(uri, origin)
    return summary
