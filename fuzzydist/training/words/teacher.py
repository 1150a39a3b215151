"""Asking the teacher about images. Its vectors are kept as an ordinary index inside the model's folder."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.sync import Sync, member_cache
from fuzzydist.options import SyncOptions
from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.listing import Record
from fuzzydist.sources.source import Source
from fuzzydist.storage.base import digest
from fuzzydist.tables.table import Table
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.examples import Example, find_by_digest

log = logging.getLogger(__name__)


class Teacher:
    def __init__(
        self, cluster: Cluster, recipe: Recipe, model: str, indexes: list[Table], options: SyncOptions
    ) -> None:
        self.cluster, self.recipe, self.index_recipe = cluster, recipe, indexes[0].recipe
        self.location = f"{model}/teacher/{digest(recipe.to_json().encode())[:12]}"
        self.options = SyncOptions(device=options.device, image_timeout=options.image_timeout)
        self.asked = 0  # images, in this run
        self._tried: set[str] = set()
        self._own_indexes = indexes if self.index_recipe == recipe else []  # these hold its vectors already

    def known(self, images: Sequence[Example]) -> dict[str, Example]:
        """Return where the teacher's vector is, for those of these images that have one."""
        table = Table.find(self.location, "index")
        return find_by_digest([*self._own_indexes, *([table] if table else [])], [image.digest for image in images])

    def ask(self, images: Sequence[Example]) -> dict[str, Example]:
        """Describe the images that are not `known` yet, and return all that are known then."""
        known = self.known(images)
        done = known.keys() | self._tried
        if not (new := [image for image in images if image.digest not in done]):
            return known
        self._tried.update(image.digest for image in new)
        log.info("Asking the teacher about %s images.", f"{len(new):,}")
        source = _ChosenImages(self.cluster, new, self.index_recipe)
        table = Table.for_writing(self.location, "index")
        self.asked += Sync(self.cluster, source, self.location, table, self.recipe, self.options).run().processed
        return self.known(images)


class _ChosenImages(Source):
    """Some rows of indexes, listed so that their images are read again."""

    when_empty = "names images that are out of reach. Check that they are still in place"
    warns_of_missing = False

    def __init__(self, cluster: Cluster, images: Sequence[Example], recipe: Recipe) -> None:
        super().__init__(images[0].shard.table)
        self.complete = False  # the images that were chosen earlier are not gone
        rows = ExampleReader(ExampleSet.of(images, [], recipe), ["uri", "version"]).rows().to_pylist()
        self._files: list[Record] = []
        self._members: dict[tuple[str, str], list[str]] = defaultdict(list)  # by index and container
        self._cluster = cluster
        for image, row in zip(images, rows, strict=True):
            if key := split_key(row["uri"], container_kinds()):
                self._members[image.shard.table, key[0]].append(row["uri"])
            else:
                self._files.append(row | {"source_labels": []})

    def batches(self) -> Iterator[pa.Table]:
        yield from self.batched(self._files)
        for (index, container), uris in self._members.items():
            # The index remembers where each member lies. By its name alone, every read would search the container.
            kind = next(kind for kind in container_kinds().values() if container.lower().endswith(kind.suffixes))
            for listed in kind(container, cache=member_cache(self._cluster, index)).batches():
                if len(chosen := listed.filter(pc.is_in(listed["uri"], pa.array(uris)))):
                    yield chosen
