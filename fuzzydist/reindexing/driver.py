"""Carrying out the reindex of one index. Until the switch, the index is only read."""

import logging
import time
from dataclasses import dataclass, replace

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import BusyError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.sync import Sync, member_cache
from fuzzydist.execution.tally import TableSummary, Tally
from fuzzydist.options import SyncOptions
from fuzzydist.reindexing.images import IndexedImages
from fuzzydist.reindexing.losses import require_no_losses
from fuzzydist.reindexing.plan import StagingPlan
from fuzzydist.reindexing.switch import switch
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import locations, storage
from fuzzydist.storage.scratch import scratch
from fuzzydist.tables.shards import STARTED
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

_ROUNDS = 8  # of catching up with other writers


class ReindexedSummary(TableSummary):
    """Its other counts are of the work that followed the switch."""

    reindexed: int = 0  # the images that this run has described again

    def __str__(self) -> str:
        return f"{self.location}: {self.reindexed:,} reindexed\n{super().__str__()}"


@dataclass
class Reindexing:
    cluster: Cluster
    index: Table
    recipe: Recipe  # the one that it is to have
    options: SyncOptions
    indexing: Sync | None  # the run on a source that follows the switch, if one does

    def __post_init__(self) -> None:
        if not (self.index.recipe.reads_images and self.recipe.reads_images):  # vectors cannot be made again
            self.index.require_recipe(self.recipe, "name another folder for the output")
        self.staging = f"{self.index.location}/recipe-{digest(self.recipe.to_json().encode())[:12]}"
        self._staged: Table | None = None  # once it has all rows of `index`
        self._tally, self._seconds = Tally(), 0.0

    @property
    def change(self) -> str:
        return f"from {self.index.recipe.told_from(self.recipe)} to {self.recipe.told_from(self.index.recipe)}"

    def images_left(self) -> int:
        staged = Table.find(self.staging, "index")
        return max(self.index.count_readable() - (staged.count_readable() if staged else 0), 0)

    def stage(self) -> Table:
        """Describe the images that are left, and refuse to go on if some that have descriptors cannot get new ones."""
        for _ in range(_ROUNDS):
            # A sweep ends a staged table that has been idle, as this one may have been while another was described.
            storage(self.staging).write(f"{self.staging}/{STARTED}", b"")
            found = Table.find(self.staging, "index")
            if found and self._staged and found.version == self._staged.version:
                return found
            log.info("Reindexing %s %s.", self.index.location, self.change)
            started = time.monotonic()
            self._staged = self._described(found or Table.create(self.staging, "index", self.recipe))
            self._seconds += time.monotonic() - started
            if self._staged:
                require_no_losses(self.index, self._staged, self.indexing, self.options.max_failed)
        raise self._busy()

    def finish(self) -> None:
        """Switch the index to its new recipe."""
        if self.indexing:  # a path may have got a moved picture, which shows only against the rows before the switch
            listings, since = self.index.listings, self.indexing.settled_version()
            listings.save(replace(listings.of(self.indexing.source.location), unfinished_since=since))
        for _ in range(_ROUNDS):
            switch(self.index, self.stage())  # the log then tells whether this commit or another came first
            self.index, self._staged = Table.open(self.index.location, "index"), None
            if self.indexing:
                self.indexing.table = self.index
            if self.index.recipe == self.recipe:
                return
        raise self._busy()

    def noted_in(self, summary: TableSummary) -> TableSummary:
        summary = replace(summary, seconds=round(summary.seconds + self._seconds, 2))
        return ReindexedSummary(**vars(summary), reindexed=self._tally.processed)

    def _described(self, staged: Table) -> Table | None:
        """Give the staged table the rows that it lacks. Return None if another writer got in the way."""
        retired = locations(self.options.retire) if self.indexing else ()
        images = IndexedImages(self.index, member_cache(self.cluster, self.index.location), retired)
        options, self._tally.conflicts = replace(self.options, redo=None, retire=None), 0
        with scratch() as space:
            if (plan := StagingPlan(images, staged, space)).has_work:
                Sync(self.cluster, images, self.staging, staged, self.recipe, options).carry_out(plan, self._tally)
        return None if self._tally.conflicts else staged

    def _busy(self) -> BusyError:
        return BusyError(f"Other runs keep changing {self.index.location}. Run again when they end; nothing is lost.")
