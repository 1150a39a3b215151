"""Bringing a table up to date with a source: what `index` and `classify` have in common."""

import logging
import time
import uuid
from collections import Counter
from dataclasses import dataclass, replace

from fuzzydist.descriptors.network import load_network
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import BusyError, FuzzydistError, UsageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.limits import Limit, parse_limit
from fuzzydist.execution.progress import progress
from fuzzydist.execution.summaries import TableSummary, Tally
from fuzzydist.models.model import Model
from fuzzydist.sources.registry import PRUNED, IndexRows
from fuzzydist.sources.source import Source
from fuzzydist.sources.tar import TarIndex, scan_tar
from fuzzydist.storage.location import storage
from fuzzydist.storage.scratch import scratch
from fuzzydist.tables.commits import Writer
from fuzzydist.tables.plan import Plan, Policy
from fuzzydist.tables.table import OWN_FILES, Table

log = logging.getLogger(__name__)

_ROUNDS = 8


@dataclass(frozen=True)
class Intake:
    """How a run treats images that are gone, and those that fail."""

    prune: bool = False
    retry_failed: bool = False
    max_failed: int | str | None = None
    image_timeout: float = 60

    def __post_init__(self) -> None:
        self._limit()
        if not 0 < self.image_timeout <= 1200:
            raise UsageError(f"--image-timeout takes seconds above 0 and up to 1200, found {self.image_timeout}.")

    def check(self, summary: TableSummary) -> None:
        """Fail a step whose work is saved, but is not good enough."""
        causes = f"`fuzzydist status {summary.location}` gives the causes."
        limit = self._limit()
        if not summary.good_rows:
            error = FuzzydistError(f"None of the {summary.seen:,} images could be used. {causes}")
        elif limit and limit.passed(summary.failed, summary.seen):
            error = FuzzydistError(f"{summary.failed:,} images failed, above --max-failed {limit.text}. {causes}")
        else:
            return
        error.summary = summary
        raise error

    def _limit(self) -> Limit | None:
        return None if self.max_failed is None else parse_limit("--max-failed", self.max_failed)


def tar_index(cluster: Cluster, table: str) -> TarIndex:
    return TarIndex(f"{table}/{OWN_FILES}/tars", lambda tars: cluster.map(scan_tar, tars))


def sync(
    cluster: Cluster,
    source: Source,
    location: str,
    table: Table | None,
    recipe: Recipe,
    model: Model | None,
    intake: Intake,
) -> TableSummary:
    """Give each image of the source a current row: an index's, or with a model, a result's."""
    started = time.monotonic()
    policy = Policy(intake.prune, intake.retry_failed, model=model.id if model else None)
    tally = Tally()
    for _ in range(_ROUNDS):
        with scratch() as space:
            plan = Plan(source, table, policy, space)
            tally.failures += Counter(plan.failing_again)
            tally.overtaken, tally.overtaken_uris = 0, []
            if plan.has_work:
                table = _carry_out(cluster, plan, location, table, recipe, model, intake, tally)
        assert table
        if not tally.overtaken:
            if tally.missing:
                log.warning(
                    "Some paths of %s match no image, such as %s.", source.location, ", ".join(tally.missing[:3])
                )
            good = sum(shard.good for shard in table.shards())
            seconds = time.monotonic() - started
            return TableSummary.of(tally, table, source, plan.seen, good, policy.model, seconds)
        log.info("Another writer changed %s. Checking what is left to do.", location)
        policy = replace(policy, retry_failed=False, retry_passing=False, retry_uris=tally.overtaken_uris)
    raise BusyError(f"Other runs keep changing the same rows of {location}. Run again when they end.")


def _carry_out(
    cluster: Cluster,
    plan: Plan,
    location: str,
    table: Table | None,
    recipe: Recipe,
    model: Model | None,
    intake: Intake,
    tally: Tally,
) -> Table:
    # These bring in the image libraries, which a run with nothing to do is spared.
    from fuzzydist.execution.dispatch import Dispatcher
    from fuzzydist.execution.worker import Job

    from_index = isinstance(plan.source, IndexRows)
    if model:
        model.verify()
    network = load_network(recipe) if plan.to_process and not from_index else None
    cluster.workers()  # whatever can fail does so before the table is created
    if table is None:
        table = Table.create(location, "results" if model else "index", None if model else recipe)
        if not model and table.recipe != recipe:
            raise BusyError(f"Another run has just started {location} with {table.recipe}. Name another index.")
        if table.version:  # another run was faster, and the plan knows nothing of its rows
            table = Table(location, 0)
    if plan.dropped and intake.prune and not model:
        storage(location).write(f"{location}/{PRUNED}", b"")
    job = Job(uuid.uuid4().hex, location, recipe, network, model, from_index, intake.image_timeout)
    with progress("classify" if model else "index") as show:
        Dispatcher(cluster, plan, Writer(table, plan.source.location), job, tally).run(show)
    return table
