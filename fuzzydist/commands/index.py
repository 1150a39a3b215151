"""`index`: descriptors of a source's new and changed images."""

from fuzzydist.descriptors.recipe import Descriptor, Recipe, new_recipe
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.summaries import TableSummary
from fuzzydist.execution.sync import Intake, sync, tar_index
from fuzzydist.sources.registry import open_source
from fuzzydist.sources.source import Source
from fuzzydist.sources.vectors import Vectors
from fuzzydist.storage.arguments import Names, names
from fuzzydist.storage.location import Place, locate
from fuzzydist.tables.table import Table


def index(
    source: Place,
    index: Place,
    *,
    descriptor: Descriptor | None = None,
    size: int | None = None,
    label_columns: Names | None = None,
    prune: bool = False,
    retry_failed: bool = False,
    max_failed: int | str | None = None,
    image_timeout: float = Intake.image_timeout,
    address: str | None = None,
    workers: int | None = None,
) -> TableSummary:
    """Extract the descriptors of the new and changed images of `source` into the table `index`.

    An existing index supplies its own descriptor and size.
    """
    intake = Intake(prune, retry_failed, max_failed, image_timeout)
    with Cluster(address, workers) as cluster:
        summary = Indexing(cluster, locate(source), locate(index), descriptor, size, label_columns).run(intake)
    intake.check(summary)
    return summary


class Indexing:
    """One source and its index, checked against each other. Nothing is written before `run`."""

    def __init__(
        self,
        cluster: Cluster,
        source: str,
        location: str,
        descriptor: Descriptor | None,
        size: int | None,
        label_columns: Names | None,
        required: Recipe | None = None,
    ) -> None:
        """`required` is the recipe of the model that will read the index."""
        self.cluster = cluster
        self.location = location
        if source == location:
            raise UsageError(f"{location} is both the source and the index. Name a new folder for the index.")
        self.table = Table.for_writing(location, "index")
        stored = self.table.recipe if self.table else None
        if stored and required:
            require_recipe(location, stored, required, "Delete it, or name another folder for the output")
        recipe = stored or required or new_recipe(descriptor, size)
        if recipe.descriptor == "vectors" and size is not None:
            raise UsageError("Vectors have no size in pixels. Leave out --size.")
        if descriptor not in (None, recipe.descriptor) or size not in (None, recipe.size):
            asked = " ".join(
                f"--{name} {value}" for name, value in (("descriptor", descriptor), ("size", size)) if value
            )
            owner = f"{location} was built with" if stored else "The model needs"
            raise FuzzydistError(
                f"{owner} {recipe}, and cannot take {asked}. Leave that out, or start in a new folder."
            )
        self.source = source_for(cluster, source, location, recipe, label_columns)
        self.recipe = new_recipe("vectors", self.source.length) if isinstance(self.source, Vectors) else recipe

    def run(self, intake: Intake) -> TableSummary:
        return sync(self.cluster, self.source, self.location, self.table, self.recipe, None, intake)


def source_for(cluster: Cluster, source: str, table: str, recipe: Recipe, label_columns: Names | None) -> Source:
    """Open a source whose rows go to `table`, as the recipe reads it."""
    vectors = recipe.descriptor == "vectors"
    opened = open_source(source, tar_index(cluster, table), vectors=vectors, label_columns=names(label_columns))
    if isinstance(opened, Vectors) and recipe.size not in (0, opened.length):
        raise FuzzydistError(
            f"{source} has vectors of length {opened.length}, but {table} needs {recipe.size}. "
            "Check the columns, and name every label column with --label-columns."
        )
    return opened


def require_recipe(index: str, found: Recipe, needed: Recipe, remedy: str | None = None) -> None:
    if found != needed:
        flags = " ".join(needed.flags())
        raise FuzzydistError(
            f"{index} was built with {found}, but the model needs {needed}. "
            f"{remedy or f'Make a new index with {flags}, or classify the images directly'}."
        )
