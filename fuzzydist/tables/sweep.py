"""Finding the shards worth merging, and deleting the files that nothing refers to."""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress

from fuzzydist.storage.disk import PARTIAL
from fuzzydist.storage.location import is_s3, storage
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.commits import FRESH_SECONDS
from fuzzydist.tables.delta import deletion_vectors
from fuzzydist.tables.delta.deletion_vectors import DeletionVector
from fuzzydist.tables.shards import FULL_BYTES, FULL_ROWS, NAME, STAGING, STARTED, Shard
from fuzzydist.tables.table import Table

GRACE_HOURS = 7 * 24
# With a shorter period, a running job could still commit the shard. With a longer one, Delta's log (30 days) could
# have forgotten its removal.
GRACE_RANGE = (2 * FRESH_SECONDS // 3600, 28 * 24)
_LEAST_HOURS = 12  # for which a replaced shard stays even if there is no room for it
_MOST_PER_MERGE = 256


def small_shards(table: Table) -> list[Shard]:
    return [shard for shard in table.shards() if shard.size < FULL_BYTES / 2 and shard.rows < FULL_ROWS / 2]


def without_outsized(shards: list[Shard]) -> list[Shard]:
    """Leave out each that has thrice the rows of all smaller ones, or it would be rewritten for every night's few."""
    ascending = sorted(shards, key=lambda shard: shard.rows)
    while len(ascending) > 2 and ascending[-1].rows > 3 * sum(shard.rows for shard in ascending[:-1]):
        ascending.pop()
    chosen = set(ascending)
    return [shard for shard in shards if shard in chosen]


def merge_groups(shards: list[Shard]) -> list[list[Shard]]:
    """Pack neighbouring shards into groups that make at most one full shard each."""
    groups: list[list[Shard]] = []
    size = rows = 0
    for shard in shards:
        size, rows = size + shard.size, rows + shard.rows
        if not groups or size > FULL_BYTES or rows > FULL_ROWS or len(groups[-1]) == _MOST_PER_MERGE:
            groups.append([])
            size, rows = shard.size, shard.rows
        groups[-1].append(shard)
    return [group for group in groups if len(group) > 1]


def sweep(table: Table, grace_hours: float, room: float = math.inf) -> tuple[int, int]:
    """Delete the shards that no version has referred to within the grace period. Return their count and bytes.

    If the shards that were replaced in that period take more than `room` bytes, the earliest go too.
    Delta's `vacuum` is not used: it deletes shards that wait for their commit, and the user's own files.
    """
    store = storage(table.location)
    cutoff = time.time() - grace_hours * 3600
    entries = list(store.children(table.location))
    folders = [name for name, file in entries if not file and STAGING.fullmatch(name)]
    files = [("", name, file) for name, file in entries]
    for folder in (folder for folder in folders if _end_if_idle(f"{table.location}/{folder}", cutoff)):
        files += [(f"{folder}/", name, file) for name, file in store.children(f"{table.location}/{folder}")]
    ours = {prefix + name: file for prefix, name, file in files if file and _is_ours(name)}
    table.refresh()
    live = {each.name for shard in table.shards() for each in (shard, shard.deleted) if each}
    idle = {name: ours[name] for name in ours.keys() - live}
    unused = {name for name, file in idle.items() if file.modified < cutoff}
    if unused or sum(file.size for file in idle.values()) > room:
        # A reader may be in the middle of a shard that was written long ago and replaced just now.
        for name, removed_at in _removals(table, cutoff):
            if file := idle.pop(name, None):
                room -= file.size
                if room >= 0 or removed_at > time.time() - _LEAST_HOURS * 3600:
                    unused.discard(name)
                else:
                    unused.add(name)
    deleted = sum(1 for _ in map_ahead(store.delete, (f"{table.location}/{name}" for name in unused), 8))
    for folder in () if is_s3(table.location) else folders:
        for path in (f"{folder}/_delta_log", folder):
            with suppress(OSError):  # it is not empty
                os.rmdir(f"{table.location}/{path}")
    return deleted, sum(ours[name].size for name in unused)


def held_bytes(location: str) -> int:
    """Return the size of all files in a table's folder: its shards, those not yet swept, its log and the rest."""
    entries = storage(location).children(location)
    return sum(file.size if file else held_bytes(f"{location}/{name}") for name, file in entries)


def _removals(table: Table, since: float) -> Iterator[tuple[str, float]]:
    """Yield the name of each file that a commit has removed since that time, and when. The latest comes first."""
    store, log = storage(table.location), f"{table.location}/_delta_log"
    times = {
        f"{log}/{name}": file.modified
        for name, file in store.children(log)
        if file and file.modified >= since and name.endswith(".json")
    }
    entries = sorted(times, reverse=True)
    for entry, content in zip(entries, map_ahead(store.read, entries, 8), strict=True):
        for action in map(json.loads, content.splitlines()):
            if removed := action.get("remove"):
                yield removed["path"], times[entry]
                if (descriptor := removed.get("deletionVector")) and (deleted := DeletionVector.from_log(descriptor)):
                    yield deleted.name, times[entry]


def _is_ours(name: str) -> bool:
    return bool(NAME.fullmatch(name) or deletion_vectors.NAME.fullmatch(name) or name.startswith(PARTIAL))


def _end_if_idle(staging: str, cutoff: float) -> bool:
    """Delete a staged table's log unless a reindex has used it since the cutoff. Return whether it has none now.

    Its shards then count as the index's own, and stay for as long as that refers to them.
    """
    store, log = storage(staging), f"{staging}/_delta_log"
    files = {f"{log}/{name}": file for name, file in store.children(log)}
    files[f"{staging}/{STARTED}"] = store.stat(f"{staging}/{STARTED}")
    if any(file and file.modified >= cutoff for file in files.values()):
        return False
    for uri in sorted(files, reverse=True):  # the newest first, so that a kill leaves an earlier version
        if files[uri]:
            store.delete(uri)
    return True
