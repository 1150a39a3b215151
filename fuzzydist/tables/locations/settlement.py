"""Applying the decisions to a table, in bounded memory.

This follows a plan's additions. Only then are the digests of the new images known, and a kill in between leaves the
old rows, from which a moved image is recognised.
"""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.sources.source import BATCH_ROWS
from fuzzydist.storage.presence import is_a_folder, is_absent, vanished
from fuzzydist.storage.scratch import Scratch
from fuzzydist.storage.threads import map_ahead
from fuzzydist.summary import abridged
from fuzzydist.tables.listings import Listing
from fuzzydist.tables.locations.decisions import Census, Copies, Location, Step, Unreachable, steps
from fuzzydist.tables.locations.retiring import retire_flag
from fuzzydist.tables.plan import Plan, RedoPolicy, Revision, by_shard, stored_keys
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.shards import read_shard
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

_SHARD = pa.field("shard", pa.int32())
_EDITED = ["uri", "gone_at", "earlier_uris"]
_KEYS = pa.schema([*map(INDEX.field, (*_EDITED, "source", "digest", "version", "source_labels")), _SHARD])
_STEPS = pa.schema([*map(INDEX.field, (*_EDITED, "source")), _SHARD, ("action", pa.string())])

_ROWS = """
    SELECT coalesce(k.uri, a.uri) AS uri, coalesce(a.source, k.source) AS source, k.earlier_uris, k.shard,
        coalesce(k.gone_at, a.gone_at) AS gone_at, coalesce(a.source_labels, k.source_labels) AS source_labels,
        a.action IS NOT DISTINCT FROM 'add' AS is_added, if($forecast, NULL, k.digest) AS digest,
        -- Where the bytes are not known, a file's name and version stand for them.
        -- A forecast knows none, and would miss every renamed file if it compared the names.
        if($forecast AND coalesce(k.version, a.version) != '', '', regexp_extract(coalesce(k.uri, a.uri), '[^/]*$'))
            || ' ' || coalesce(k.version, a.version, '') AS name,
        CASE
            WHEN a.action = 'retire' THEN 'retired'
            WHEN $forecast AND a.action = 'add' THEN 'new'
            WHEN k.gone_at IS NOT NULL AND a.action IS NULL THEN 'gone'
            WHEN a.action = 'missing' OR k.uri IN (SELECT uri FROM left_behind)
                OR (a.uri IS NULL AND list_contains($vanished::VARCHAR[], k.source))
                THEN 'missing'
            WHEN k.uri IN (SELECT uri FROM arrivals) THEN 'new'
            ELSE 'present'
        END AS state
    FROM table_keys k FULL JOIN (SELECT uri, source, version, source_labels, gone_at, action FROM actions) a
        ON k.uri = a.uri
    WHERE a.action IS DISTINCT FROM 'drop' AND (k.uri IS NOT NULL OR ($forecast AND a.action = 'add'))
"""
# The rows whose paths have got a picture that they did not have before.
_ARRIVALS = """
    SELECT k.uri, k.digest FROM table_keys k LEFT JOIN rewritten_keys before USING (uri)
    WHERE list_contains($listed::VARCHAR[], k.source) AND k.shard IN (SELECT unnest($new_shards::INT[]))
        AND (k.digest = before.digest OR k.version = before.version) IS NOT TRUE
"""
# Files of other sources whose pictures have just arrived here. A member or a vector has no file of its own.
_ORIGINALS = """
    SELECT uri FROM table_keys
    WHERE gone_at IS NULL AND list_contains($others::VARCHAR[], source)
        AND NOT contains(uri, '#') AND uri NOT LIKE 'id:%'
        AND digest IN (SELECT digest FROM arrivals)
"""
_FIELDS, _IS_THERE = "uri, source, state, gone_at, earlier_uris, shard", "state IN ('present', 'new')"
_ABSENT = f"SELECT coalesce(digest, name) AS picture, {_FIELDS} FROM table_rows WHERE NOT {_IS_THERE}"
_THERE_BY = f"""
    SELECT {{0}} AS picture, {_FIELDS} FROM table_rows WHERE {_IS_THERE} AND {{0}} IN (SELECT picture FROM absent)
""".format
_PICTURES = f"""
    SELECT picture, {_FIELDS} FROM (FROM absent UNION ALL FROM there_by_digest UNION ALL FROM there_by_name)
    ORDER BY picture, uri
"""
_IMAGES = "SELECT source, count_if(state != 'gone' AND NOT is_added) FROM table_rows GROUP BY source"
_OCCUPIED = f"SELECT DISTINCT regexp_replace(uri, '/[^/]*$', '') FROM table_rows WHERE {_IS_THERE}"
_LOST_LABELS = f"""
    SELECT unnest(source_labels) FROM table_rows
    WHERE uri IN (SELECT uri FROM steps WHERE action = 'kept' AND source = $source)
    EXCEPT SELECT unnest(source_labels) FROM table_rows WHERE {_IS_THERE}
"""
# A row can inherit from two others: from one by its digest, and from one by its name.
_EDITS = """
    SELECT DISTINCT ON (shard, uri) uri, gone_at, earlier_uris, shard FROM steps WHERE action = 'inherits'
    ORDER BY shard, uri
"""
# The edits have changed some shards, so each row is looked up again.
_DEPARTURES = """
    SELECT DISTINCT ON (k.shard, uri) uri, s.gone_at, s.earlier_uris, k.shard, s.action = 'marked' AS is_marked
    FROM keys_now k JOIN steps s USING (uri) WHERE s.action IN ('marked', 'moved', 'removed') ORDER BY k.shard, uri
"""


@dataclass(frozen=True)
class Revisions:
    """`Work` that describes no image."""

    planned: Iterable[Revision]
    to_process, streams = 0, False

    def additions(self) -> Iterator[pa.Table]:
        return iter(())

    def revisions(self) -> Iterator[Revision]:
        return iter(self.planned)


class Settlement:
    """What becomes of the rows that a plan's listing lacks. Making one writes nothing."""

    def __init__(
        self,
        plan: Plan,
        table: Table,
        policy: RedoPolicy,
        space: Scratch,
        *,
        since: int,
        all_unknown: bool = False,
        forecast: bool = False,
    ) -> None:
        """What the table has gained `since` that version may have moved there, unless its bytes were `all_unknown`.

        With `forecast`, the plan has not been carried out.
        """
        self._plan, self._table, self._space, self._shards = plan, table, space, table.shards()
        self.counts = Counter[str]()  # by `Step.action`
        self.absent_by_source = Counter[str]()  # the rows that are marked or deleted
        self.unreachable: list[str] = []  # folders of the listed source
        self.lost_labels: list[str] = []
        self._held: dict[str, Counter[str]] = {}
        self._losing: list[str] = []  # the sources of the rows that are deleted
        if plan.streams:
            return
        may_have_moves, source = not all_unknown and (plan.to_process or since < table.version), plan.source
        others = list(+plan.other_sources) if may_have_moves and source.complete and not source.is_index else []
        has_gone = any(shard.gone for shard in self._shards)
        if plan.absent or others or (has_gone and (may_have_moves or policy.prune)):
            away = vanished(others)
            space.put("table_keys", _KEYS, stored_keys(table, _KEYS))
            self._find_arrivals(since)
            space.derive("originals", _ORIGINALS, others=[name for name in others if name not in away])
            space.put("left_behind", pa.schema([INDEX.field("uri")]), map(_absent_files, space.read("originals")))
            space.derive("table_rows", _ROWS, forecast=forecast, vanished=away)
            self._decide(policy)

    def edits(self) -> Revisions:
        """They go first, so that a kill never forgets a moved image's old path."""
        self._space.derive("edits", _EDITS)
        parts = by_shard(self._space.read("edits"))
        return Revisions(Revision(self._shards[number], edit=rows.select(_EDITED)) for number, rows in parts)

    def departures(self) -> Revisions:
        """Rows are marked and dropped in one pass, which changes each of their shards once."""
        shards, keys = self._table.shards(), pa.schema([INDEX.field("uri"), _SHARD])
        self._space.put("keys_now", keys, stored_keys(self._table, keys))
        self._space.derive("departures", _DEPARTURES)
        return Revisions(
            Revision(
                shards[number],
                edit=rows.filter(rows["is_marked"]).select(_EDITED),
                drop=rows.filter(pc.invert(rows["is_marked"])),
            )
            for number, rows in by_shard(self._space.read("departures"))
        )

    def uris(self, *actions: str) -> list[str]:
        query = "SELECT uri FROM steps WHERE list_contains($actions, action)"
        return [uri for (uri,) in self._space.fetch(query, actions=list(actions))] if self.counts else []

    def note_removals(self) -> None:
        """This goes before the drops, or after a kill the results would keep their rows."""
        listings = self._table.listings
        for source in self._losing:
            listing = listings.of(source) if source in self._plan.sources else Listing(source)
            listings.save(replace(listing, has_removed_rows=True))

    def warn(self) -> None:
        for source, folders in self._held.items():
            where = abridged([f"{folder} ({count:,})" for folder, count in folders.most_common()], 10)
            if source in self._plan.sources:
                text = "%s images are missing from %s, so no row of theirs is marked or deleted. Check that all is "
                text += "mounted and listed. If they are really gone, run once with --max-gone 100%%."
                log.warning(text, f"{folders.total():,}", where)
            else:
                text = "%s has moved, but %s of its images have not. They keep their rows. To remove those, add %s."
                log.warning(text, source, f"{folders.total():,}", retire_flag(source))

    def _find_arrivals(self, since: int) -> None:
        now, schema = set(self._shards), pa.schema(map(INDEX.field, ("uri", "digest", "version")))
        try:
            before = set(Table(self._table.location, since).shards()) if since < self._table.version else now
            self._space.put(
                "rewritten_keys", schema, (read_shard(shard, schema.names).cast(schema) for shard in before - now)
            )
        except FuzzydistError as error:
            if isinstance(error, StorageError) and error.kind != ErrorKind.MISSING:
                raise
            # A run stopped so long ago that its version is gone. Then nothing shows a move.
            self._space.put("rewritten_keys", schema, ())
            before = now
        new = [number for number, shard in enumerate(self._shards) if shard not in before]
        self._space.derive("arrivals", _ARRIVALS, listed=[*self._plan.sources], new_shards=new)

    def _decide(self, policy: RedoPolicy) -> None:
        space, listed, prune = self._space, self._plan.sources, policy.prune and self._plan.source.complete
        space.derive("absent", _ABSENT)
        for key in ("digest", "name"):
            space.derive(f"there_by_{key}", _THERE_BY(key))
        space.derive("pictures", _PICTURES)
        occupied = Census.with_parents(folder for (folder,) in space.fetch(_OCCUPIED))
        census = Census(listed, dict(space.fetch(_IMAGES)), occupied)
        unreachable = Unreachable.find(self._pictures(), census, policy.max_gone, is_a_folder)
        self.unreachable, self._held = unreachable.listed_folders, dict(unreachable.folders)
        space.put("steps", _STEPS, _as_tables(steps(self._pictures(), unreachable, prune=prune)))
        for action, source, count in space.fetch("SELECT action, source, count(*) FROM steps GROUP BY ALL"):
            self.counts[action] += count
            self.absent_by_source[source] += count if action in ("marked", "moved", "removed") else 0
            self._losing += [source] if action in ("moved", "removed") else []
        if self.unreachable:
            self.lost_labels = sorted(name for (name,) in space.fetch(_LOST_LABELS, source=self._plan.source.location))

    def _pictures(self) -> Iterator[Copies]:
        rows = (row for part in self._space.read("pictures") for row in part.to_pylist())
        for _, copies in itertools.groupby(rows, lambda row: row.pop("picture")):
            yield [Location(**row) for row in copies]


def side_file_edits(table: Table) -> Iterator[Revision]:
    """Yield the edits that write into a table's rows what its side files say."""
    for shard, rows in table.scan(_EDITED):
        stored = read_shard(shard, _EDITED)
        if any(rows[name].null_count < stored[name].null_count for name in _EDITED):
            yield Revision(shard, edit=rows)


def _absent_files(rows: pa.Table) -> pa.Table:
    return rows.filter(pa.array(map_ahead(is_absent, rows["uri"].to_pylist(), 16), pa.bool_()))


def _as_tables(decided: Iterator[Step]) -> Iterator[pa.Table]:
    now = datetime.now(UTC)
    while chunk := list(itertools.islice(decided, BATCH_ROWS)):
        records = [
            {
                "action": step.action,
                "uri": step.row.uri,
                "source": step.row.source,
                "shard": step.row.shard,
                "gone_at": (step.row.gone_at or now) if step.action == "marked" else None,
                "earlier_uris": step.earlier_uris or step.row.earlier_uris,
            }
            for step in chunk
        ]
        yield pa.Table.from_pylist(records, _STEPS)
