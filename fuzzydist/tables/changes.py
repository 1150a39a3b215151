"""The images whose tags differ between two versions of a result table. One that is gone counts as removed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError, UsageError
from fuzzydist.sources.listing import STRINGS, columns_of, table_of
from fuzzydist.storage.scratch import scratch
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.schema import RESULTS
from fuzzydist.tables.shards import Shard, read_shard
from fuzzydist.tables.table import Table

CHANGES = pa.schema([("change", pa.string()), *RESULTS, ("previous_label", pa.string()), ("previous_labels", STRINGS)])

_COMPARED = ["uri", "source", "id", "label", "labels", "error_kind", "gone_at"]
_TAGS = pa.schema([*map(RESULTS.field, _COMPARED), ("shard", pa.int32()), ("place", pa.int64())])
_NEW_OR_CHANGED = """
    SELECT n.shard, n.place, CASE WHEN o.uri IS NULL THEN 'new' ELSE 'changed' END AS change,
        o.label AS previous_label, o.labels AS previous_labels
    FROM later n LEFT JOIN earlier o ON n.uri = o.uri
    WHERE o.uri IS NULL OR n.label IS DISTINCT FROM o.label OR (n.error_kind IS NULL) != (o.error_kind IS NULL)
        OR list_sort(n.labels) IS DISTINCT FROM list_sort(o.labels)
    ORDER BY n.shard, n.place
"""
_REMOVED = """
    SELECT 'removed' AS change, o.uri, o.source, o.id, o.label AS previous_label, o.labels AS previous_labels
    FROM earlier o ANTI JOIN later n ON n.uri = o.uri
"""


def changed_rows(table: Table, since: int, counts: dict[str, int]) -> Iterator[pa.Table]:
    """Yield `CHANGES` rows, and count each kind. A shard that both versions have is unchanged, and is not read."""
    earlier, later = differing_shards(shards_at(table, since), table.shards())
    with scratch() as space:
        with reading_version(table, since):
            space.put("earlier", _TAGS, _tags(earlier))
        space.put("later", _TAGS, _tags(later))
        space.derive("present", _NEW_OR_CHANGED)
        space.derive("removed", _REMOVED)
        counts.update(
            space.fetch("SELECT change, count(*) FROM (FROM present UNION ALL BY NAME FROM removed) GROUP BY 1")
        )
        read = lru_cache(1)(read_shard)
        for part in space.read("present"):
            for number in pc.unique(part["shard"]).to_pylist():
                in_shard = part.filter(pc.equal(part["shard"], number))
                rows = read(later[number]).take(in_shard["place"])
                yield table_of(CHANGES, len(in_shard), columns_of(rows) | columns_of(in_shard))
        for part in space.read("removed"):
            yield table_of(CHANGES, len(part), columns_of(part))


def differing_shards(earlier: Sequence[Shard], later: Sequence[Shard]) -> tuple[list[Shard], list[Shard]]:
    """Return both lists without the shards that they share."""
    common = set(earlier) & set(later)
    return [shard for shard in earlier if shard not in common], [shard for shard in later if shard not in common]


def shards_at(table: Table, version: int) -> list[Shard]:
    if table.kind != "results":
        raise UsageError(f"{table.location} is an index, which has no tags. Leave out --since, or name the results.")
    if not 0 <= version <= table.version:
        raise UsageError(
            f"{table.location} has no version {version}; its latest is {table.version}. "
            "Give the version that the last export printed, or --since 0 for every image."
        )
    if version == 0:  # it is always empty, and the log may no longer hold it
        return []
    try:
        return Table(table.location, version).shards()
    except FuzzydistError as error:
        table.refresh()  # raises a more exact error if the whole log is out of reach
        raise _too_old(table, version) from error


@contextmanager
def reading_version(table: Table, version: int) -> Iterator[None]:
    """A shard that an earlier version lacks has been cleaned up, and is no damage."""
    try:
        yield
    except StorageError as error:
        if error.kind == ErrorKind.MISSING and version < table.version:
            raise _too_old(table, version) from error
        raise


def _tags(shards: Sequence[Shard]) -> Iterator[pa.Table]:
    for number, rows in enumerate(map_ahead(lambda shard: read_shard(shard, _COMPARED), shards, 4)):
        place = {"shard": np.full(len(rows), number, np.int32), "place": np.arange(len(rows))}
        yield table_of(_TAGS, len(rows), columns_of(rows) | place).filter(rows["gone_at"].is_null())


def _too_old(table: Table, version: int) -> FuzzydistError:
    return FuzzydistError(
        f"Version {version} of {table.location} is too old to compare with: its files have been cleaned up. "
        "Name a later one, or export with --since 0 and replace your copy with that."
    )
