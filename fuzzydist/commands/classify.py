"""`classify`: results for what a model has not scored yet."""

import json
from dataclasses import replace

from fuzzydist.commands.index import require_recipe, source_for
from fuzzydist.errors import UsageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.summaries import TableSummary
from fuzzydist.execution.sync import Intake, sync
from fuzzydist.models.model import Model
from fuzzydist.sources.registry import IndexRows
from fuzzydist.sources.source import Source
from fuzzydist.storage.arguments import Names
from fuzzydist.storage.location import Place, locate, storage
from fuzzydist.tables.table import ORIGIN, Table


def classify(
    model: Place,
    input: Place,
    results: Place,
    *,
    label_columns: Names | None = None,
    prune: bool = False,
    retry_failed: bool = False,
    max_failed: int | str | None = None,
    image_timeout: float = Intake.image_timeout,
    address: str | None = None,
    workers: int | None = None,
) -> TableSummary:
    """Score `input` with `model` (or `MODEL@ID`) into the table `results`.

    `input` is an index, or a source; then no descriptors are stored.
    """
    intake = Intake(prune, retry_failed, max_failed, image_timeout)
    with Cluster(address, workers) as cluster:
        summary = classify_on(cluster, Model.open(model), locate(input), locate(results), intake, label_columns)
    intake.check(summary)
    return summary


def classify_on(
    cluster: Cluster,
    model: Model,
    input: str,
    results: str,
    intake: Intake,
    label_columns: Names | None = None,
) -> TableSummary:
    if input == results:
        raise UsageError(f"{results} is both the input and the results. Name a new folder for the results.")
    table = Table.for_writing(results, "results")
    source: Source
    if index := Table.find(input, "index"):
        require_recipe(input, index.recipe, model.recipe)
        source = IndexRows(index)
        intake = replace(intake, prune=intake.prune or source.was_pruned())
    else:
        source = source_for(cluster, input, results, model.recipe, label_columns)
    summary = sync(cluster, source, results, table, model.recipe, model, intake)
    _note_origin(results, {"model": model.location, "input": input})
    return summary


def _note_origin(results: str, origin: dict[str, str]) -> None:
    uri, data = f"{results}/{ORIGIN}", json.dumps(origin).encode()
    store = storage(uri)
    if not store.stat(uri) or store.read(uri) != data:
        store.write(uri, data)
