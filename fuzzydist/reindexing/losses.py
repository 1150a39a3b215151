"""Refusing a switch that would cost images their descriptors, as a disk that is not mounted would."""

import logging

import pyarrow as pa

from fuzzydist.errors import FuzzydistError
from fuzzydist.execution.sync import Sync
from fuzzydist.option_kinds import Limit, exceeds
from fuzzydist.storage.scratch import Scratch, scratch
from fuzzydist.tables.locations.retiring import retire_flag
from fuzzydist.tables.locations.settlement import Settlement
from fuzzydist.tables.plan import Plan, RedoPolicy, stored_keys
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

_KEYS = pa.schema(map(INDEX.field, ("uri", "source", "error", "gone_at")))
_GOOD = "FROM old_keys o WHERE o.error IS NULL AND o.gone_at IS NULL"
_FAILED = f"""
    SELECT uri, source, error FROM new_keys WHERE error IS NOT NULL AND uri IN (SELECT uri {_GOOD})
"""
_LOST = """
    SELECT source, count(*), min(uri || ' (' || error || ')') FROM failed WHERE uri NOT IN (SELECT uri FROM leaving)
    GROUP BY source ORDER BY count(*) DESC, source
"""


def require_no_losses(index: Table, staged: Table, indexing: Sync | None, max_failed: Limit | None) -> None:
    """An image with descriptors must have got new ones, unless the coming `indexing` finds it gone or moved.

    `max_failed` allows some losses, but never one that looks like a fault.
    """
    if all(shard.good == shard.rows for shard in staged.shards()):
        return
    with scratch() as space:
        space.put("old_keys", _KEYS, stored_keys(index, _KEYS))
        space.put("new_keys", _KEYS, stored_keys(staged, _KEYS))
        space.derive("failed", _FAILED)
        if not space.count("failed"):
            return
        leaving, unreachable = _forecast(indexing, index, space) if indexing else ([], [])
        space.put("leaving", pa.schema([INDEX.field("uri")]), [pa.table({"uri": pa.array(leaving, pa.string())})])
        lost, images = space.fetch(_LOST), dict(space.fetch(f"SELECT source, count(*) {_GOOD} GROUP BY source"))
    if not lost:
        return
    total = sum(count for _, count, _ in lost)
    problem = f"{total:,} images of {index.location} cannot be described again, such as {lost[0][2]}"
    if unreachable:
        remedy = "If they are really gone, add --max-gone 100%"
    elif whole := [source for source, count, _ in lost if count == images[source]]:
        remedy = f"To remove all rows of that source, add {retire_flag(whole[0])}"
    elif exceeds(max_failed or 0, total, sum(images.values())):
        remedy = f"To give them rows with an error, add --max-failed {total}"
    else:
        log.warning("%s. They get rows with an error.", problem)
        return
    raise FuzzydistError(
        f"{problem}. So it keeps its recipe, and the work so far is saved. Check that all is mounted, and run again. "
        f"If they have moved, first run on their source without --reindex. {remedy}."
    )


def _forecast(indexing: Sync, index: Table, space: Scratch) -> tuple[list[str], list[str]]:
    """Return the keys that a run on the source would mark or delete, and the folders that it would take for a fault."""
    policy = RedoPolicy.of(indexing.options)
    plan = Plan(indexing.source, index, policy, space)
    settlement = Settlement(plan, index, policy, space, since=indexing.settled_version(), forecast=True)
    return settlement.uris("marked", "moved", "removed"), settlement.unreachable
