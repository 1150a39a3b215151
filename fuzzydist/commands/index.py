"""`index`: descriptors of a source's new and changed images."""

from dataclasses import asdict, replace
from typing import Any

from fuzzydist.descriptors.recipe import Recipe, as_flags
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.sync import Sync, open_images
from fuzzydist.execution.tally import TableSummary
from fuzzydist.option_kinds import Place
from fuzzydist.settings import Settings, with_options
from fuzzydist.sources.registry import require_label_columns_used
from fuzzydist.storage.location import locate, locations
from fuzzydist.tables.locations.retiring import check_retired
from fuzzydist.tables.table import Table


@with_options
def index(source: Place, index: Place, *, settings: Settings) -> TableSummary:
    """Extract the descriptors of the new and changed images of `source` into the table `index`.

    An existing index supplies its own descriptor and size.
    """
    with Cluster(settings.cluster) as cluster:
        indexing = prepare_index(cluster, locate(source), locate(index), settings)
        require_label_columns_used(settings.source, [indexing.source])
        check_retired(locations(settings.sync.retire), [indexing.table] if indexing.table else [])
        summary = indexing.run()
    summary.check(settings.sync)
    return summary


def prepare_index(
    cluster: Cluster, source: str, location: str, settings: Settings, required: Recipe | None = None
) -> Sync:
    """Check a source and its index against each other, and against a model's `required` recipe. Write nothing."""
    if source == location:
        raise UsageError(f"{location} is both the source and the index. Name a new folder for the index.")
    table, asked = Table.for_writing(location, "index"), recipe_options(settings)
    if table and required:
        table.require_recipe(required, "Delete it, or name another folder for the output")
    recipe = table.recipe if table else required or new_recipe(**asked)
    if not recipe.reads_images and asked["size"] is not None:
        raise UsageError("Vectors have no size in pixels. Leave out --size.")
    if (matching := recipe.matching(asked)) is None:
        flags = " ".join(as_flags(asked))
        owner = f"{location} was built with" if table else "The model needs"
        raise FuzzydistError(f"{owner} {recipe}, and cannot take {flags}. Leave that out, or start in a new folder.")
    opened = open_images(cluster, source, location, recipe, settings.source)
    recipe = replace(matching, size=opened.vector_length or recipe.size)
    return Sync(cluster, opened, location, table, recipe, settings.sync)


def recipe_options(settings: Settings) -> dict[str, Any]:
    return asdict(settings.recipe) | asdict(settings.network)
