"""Comparing a source's listing with a table's keys, in bounded memory, to find what is left to do."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple, Protocol, Self

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import TRANSIENT_KINDS
from fuzzydist.option_kinds import Limit
from fuzzydist.options import SyncOptions
from fuzzydist.sources.container_registry import container_kinds
from fuzzydist.sources.listing import LISTING, columns_of, table_of
from fuzzydist.sources.patterns import pattern_regex
from fuzzydist.sources.source import Source
from fuzzydist.storage.location import locations
from fuzzydist.storage.presence import vanished
from fuzzydist.storage.scratch import Scratch
from fuzzydist.tables.archived import OBJECTS, still_archived
from fuzzydist.tables.shards import Shard
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

_EDITED = ("source", "id", "source_labels", "group", "none_of_these", "gone_at")
_COMPARED = ("uri", "version", "error_kind", "earlier_uris", *_EDITED)
_STORED = pa.schema([*map(LISTING.field, _COMPARED), ("model", pa.string()), ("shard", pa.int32())])
_NO_ROWS = LISTING.empty_table()

# Most rows are unchanged. They are set aside by a 64-bit hash of their state, which leaves few for the join on text.
_STATE = """hash(concat_ws(
    chr(0), uri, source, coalesce(id, ''), coalesce("group", ''), version, error_kind, source_labels, none_of_these,
    if(gone_at IS NULL, NULL, 'gone')
))"""
_IS_REDONE = "coalesce(regexp_matches({}, $redo::VARCHAR), false)".format
_UNMATCHED_LISTED = f"""
    SELECT * RENAME file_row_number AS position FROM listed
    WHERE {_STATE} NOT IN (SELECT {_STATE} FROM stored WHERE error_kind IS NULL AND model IS NOT DISTINCT FROM $model)
        OR {_IS_REDONE("uri")}
"""
_UNMATCHED_STORED = f"""
    SELECT * EXCLUDE file_row_number FROM stored
    WHERE error_kind IS NOT NULL OR model IS DISTINCT FROM $model OR {_STATE} NOT IN (SELECT {_STATE} FROM listed)
        OR {_IS_REDONE("uri")}
"""
_UNMATCHED_SOURCES = """
    SELECT source, count_if(gone_at IS NULL) FROM unmatched_stored WHERE source IS NOT NULL GROUP BY source
"""
_MAY_BE_RESTORED = """
    SELECT DISTINCT coalesce(l.origin, l.uri) AS object FROM unmatched_listed l JOIN unmatched_stored k USING (uri)
    WHERE k.error_kind = 'archived' AND l.error_kind IS NULL AND l.version = k.version
"""
_ACTIONS = f"""
    SELECT * FROM (
        SELECT coalesce(l.uri, k.uri) AS uri, l.* EXCLUDE (uri, earlier_uris, file_row_number), k.shard,
        coalesce(l.earlier_uris, k.earlier_uris) AS earlier_uris,
        -- A failed row has no scores to redo, so an edit brings it to the new model.
        if(k.error_kind IS NULL, k.model, $model) AS model,
        CASE
            -- Only an index lists images that are gone.
            WHEN l.gone_at IS NOT NULL THEN if(k.uri IS NOT NULL AND k.gone_at IS NULL, 'missing', NULL)
            WHEN k.uri IS NULL THEN 'add'
            WHEN l.uri IS NULL AND list_contains($removed::VARCHAR[], k.source) THEN 'retire'
            WHEN l.uri IS NULL AND k.gone_at IS NOT NULL THEN NULL
            WHEN l.uri IS NULL AND list_contains($sources::VARCHAR[], k.source) THEN CASE
                WHEN NOT $complete OR NOT starts_with(k.uri, $prunes_below)
                    OR len(list_filter($gaps::VARCHAR[], lambda gap: starts_with(k.uri, gap))) > 0 THEN NULL
                -- A container's error row goes once the container is mended.
                WHEN regexp_matches(k.uri, $container, 'i') THEN 'drop'
                ELSE 'missing'
            END
            WHEN l.uri IS NULL THEN NULL
            WHEN $from_index AND l.error_kind IS DISTINCT FROM k.error_kind THEN 'redo'
            -- A file that cannot be reached at the moment keeps its good row.
            WHEN NOT $from_index AND list_contains($transient, l.error_kind) AND k.error_kind IS NULL THEN NULL
            WHEN l.version IS DISTINCT FROM k.version THEN 'redo'
            WHEN k.error_kind IS NULL AND k.model IS DISTINCT FROM $model THEN 'redo'
            WHEN {_IS_REDONE("l.uri")} AND l.error_kind IS NULL THEN 'redo'
            WHEN NOT $from_index AND l.error_kind IS DISTINCT FROM k.error_kind AND (
                list_contains($retried::VARCHAR[], k.error_kind) OR (k.error_kind IS NOT NULL AND (
                    $retry_all OR k.uri IN (SELECT unnest($retried_uris::VARCHAR[]))
                ))
            ) AND coalesce(l.origin, l.uri) NOT IN (SELECT object FROM still_archived) THEN 'redo'
            WHEN l.source != k.source OR l.id IS DISTINCT FROM k.id OR k.model IS DISTINCT FROM $model
                OR l.source_labels IS DISTINCT FROM k.source_labels OR l."group" IS DISTINCT FROM k."group"
                OR l.none_of_these IS DISTINCT FROM k.none_of_these OR k.gone_at IS NOT NULL THEN 'edit'
            WHEN NOT $from_index AND list_contains($retried::VARCHAR[], k.error_kind)
                AND list_contains($transient, k.error_kind) THEN 'fails again'
        END AS action
        FROM unmatched_listed l FULL JOIN unmatched_stored k ON l.uri = k.uri
    ) WHERE action IS NOT NULL
"""
_ROWS = "SELECT * EXCLUDE file_row_number FROM actions"
_KNOWN_IDS = """
    SELECT count(*), min(id) FROM actions WHERE action = 'add' AND id IN (
        SELECT id FROM stored WHERE gone_at IS NULL AND NOT list_contains($leaving::VARCHAR[], source)
            AND uri NOT IN (SELECT uri FROM actions WHERE action IN ('drop', 'missing', 'retire'))
    )
"""


@dataclass(frozen=True)
class RedoPolicy:
    """Which rows count as out of date, besides those whose image has changed."""

    prune: bool = False
    max_gone: Limit | None = None
    retry_failed: bool = False
    model: str | None = None  # for results: the id that every row should have
    retry_only: Sequence[str] | None = None  # if given, no failed image but these is tried again
    redo: str | None = None  # a regular expression for the keys of the images to process again, changed or not
    retire: Sequence[str] = ()  # sources

    @classmethod
    def of(cls, options: SyncOptions, model: str | None = None) -> Self:
        redo, retire = pattern_regex(options.redo), locations(options.retire)
        return cls(options.prune, options.max_gone, options.retry_failed, model, redo=redo, retire=retire)


class Revision(NamedTuple):
    """What must happen to the rows of one shard."""

    shard: Shard
    redo: pa.Table = _NO_ROWS  # `LISTING` rows of the images to process again
    edit: pa.Table = _NO_ROWS  # the `uri` of each row to edit, and the columns that are replaced
    drop: pa.Table = _NO_ROWS  # the `uri` of each row to drop


class Work(Protocol):
    """Changes to a table, as the driver's loop takes them."""

    @property
    def streams(self) -> bool:
        """Whether `to_process` is final only when the `additions` end."""

    @property
    def to_process(self) -> int: ...

    def additions(self) -> Iterator[pa.Table]: ...

    def revisions(self) -> Iterator[Revision]: ...


class Plan:
    """The work that gives each image of a source a current row. A `Settlement` then sees to the other rows.

    With an empty table there is nothing to compare, so the listing streams through `additions`, and the counts
    are final only when it ends.
    """

    def __init__(self, source: Source, table: Table | None, policy: RedoPolicy, space: Scratch) -> None:
        self.source = source
        self.seen = self.added = self.redone = self.edited = self.dropped = 0
        self.absent = 0  # rows of missing images and retired sources
        self._listed = 0  # those that are `seen`, and the gone images of an index
        self.sources: set[str] = set()  # of the listed images
        self.other_sources = Counter[str]()  # of the table, with the number of their images that are not gone
        self.failing_again: dict[str, int] = {}
        self._space, self._is_of_results = space, policy.model is not None
        self._shards = table.shards() if table else []
        source.rechecks_archived = policy.retry_failed
        listing = self._counted()
        # A source that is empty, or whose every path is wrong, must fail before anything is written.
        head = list(itertools.islice(listing, 1))
        if head and not head[0]["error"].null_count:
            head += itertools.islice(listing, 8)
        if not head:
            raise source.empty_error()
        self._listing = itertools.chain(head, listing)
        if table and self._shards:
            self._compare(table, policy)

    @property
    def streams(self) -> bool:
        return not self._shards

    @property
    def to_process(self) -> int:
        return self.seen if self.streams else self.added + self.redone

    @property
    def has_work(self) -> bool:
        return bool(self.to_process or self.edited or self.dropped)

    def additions(self) -> Iterator[pa.Table]:
        """Yield the `LISTING` rows of the images that have no row."""
        if self.streams:
            yield from self._listing
        elif self.added:
            self._space.derive("additions", f"{_ROWS} WHERE action = 'add' ORDER BY position")
            for part in self._space.read("additions"):
                yield from self._space.vectors.restored_in_parts(as_listing(part))

    def revisions(self) -> Iterator[Revision]:
        if not (self.redone or self.edited or self.dropped):
            return
        self._space.derive("revisions", f"{_ROWS} WHERE action IN ('redo', 'edit', 'drop') ORDER BY shard, position")
        for number, rows in by_shard(self._space.read("revisions")):
            redo, edit, drop = (rows.filter(pc.equal(rows["action"], action)) for action in ("redo", "edit", "drop"))
            edit = edit.select(["uri", *_EDITED, *(["model"] if self._is_of_results else [])])
            yield Revision(self._shards[number], self._space.vectors.restored(as_listing(redo)), edit, drop)

    def _counted(self) -> Iterator[pa.Table]:
        for batch in self.source.batches():
            if self.streams and batch["gone_at"].null_count < len(batch):  # those get no new row
                batch = batch.filter(batch["gone_at"].is_null())
            if len(batch):
                self.seen, self._listed = self.seen + batch["gone_at"].null_count, self._listed + len(batch)
                self.sources.update(pc.unique(batch["source"]).to_pylist())
                yield batch

    def _compare(self, table: Table, policy: RedoPolicy) -> None:
        space = self._space
        abandoned = Event()
        with ThreadPoolExecutor(1) as pool:
            stored = itertools.takewhile(lambda _: not abandoned.is_set(), stored_keys(table, _STORED))
            keys = pool.submit(space.put, "stored", _STORED, stored)
            try:
                space.put("listed", LISTING, map(space.vectors.set_aside, self._listing))
                keys.result()
            finally:
                abandoned.set()
        unmatched: dict[str, int] = {}
        if policy.prune and not self.source.complete:
            log.warning("Nothing is pruned, because part of %s could not be listed.", self.source.location)
        space.derive("unmatched_listed", _UNMATCHED_LISTED, model=policy.model, redo=policy.redo)
        if self._listed - space.count("unmatched_listed") == sum(shard.rows for shard in self._shards):
            space.put("unmatched_stored", _STORED, ())  # every row of the table was matched
        else:
            space.derive("unmatched_stored", _UNMATCHED_STORED, model=policy.model, redo=policy.redo)
            unmatched = dict(space.fetch(_UNMATCHED_SOURCES))
        self.other_sources = Counter({name: count for name, count in unmatched.items() if name not in self.sources})
        self._find_still_archived(policy)
        space.derive(
            "actions",
            _ACTIONS,
            gaps=self.source.gaps,
            prunes_below=self.source.prunes_below,
            redo=policy.redo,
            sources=sorted(self.sources),
            removed=[*policy.retire, *self.source.removed_sources(unmatched)],
            complete=self.source.complete,
            from_index=self.source.is_index,
            container=f"({'|'.join(map(re.escape, container_kinds()))})$",
            transient=[kind.value for kind in TRANSIENT_KINDS],
            retried=[*(kind.value for kind in TRANSIENT_KINDS), "archived"] if policy.retry_only is None else [],
            retry_all=policy.retry_failed and policy.retry_only is None,
            retried_uris=list(policy.retry_only or ()),
            model=policy.model,
        )
        counts = dict(space.fetch("SELECT action, count(*) FROM actions GROUP BY ALL"))
        self.added, self.redone, self.edited, self.dropped = (
            counts.get(action, 0) for action in ("add", "redo", "edit", "drop")
        )
        self.absent = counts.get("missing", 0) + counts.get("retire", 0)
        if "fails again" in counts:
            query = "SELECT error_kind, count(*) FROM actions WHERE action = 'fails again' GROUP BY ALL"
            self.failing_again = dict(space.fetch(query))
        if self.added and self.source.holds_vectors:
            self._warn_of_known_ids(table)

    def _find_still_archived(self, policy: RedoPolicy) -> None:
        """A fetch would only fail again, and rewrite the row."""
        has_failures = any(shard.good < shard.rows for shard in self._shards)
        if has_failures and not (policy.retry_failed or self.source.is_index):
            self._space.derive("may_be_restored", _MAY_BE_RESTORED)
            self._space.put("still_archived", OBJECTS, still_archived(self._space.read("may_be_restored")))
        else:
            self._space.put("still_archived", OBJECTS, ())

    def _warn_of_known_ids(self, table: Table) -> None:
        [(count, example)] = self._space.fetch(_KNOWN_IDS, leaving=vanished(self.other_sources))
        if count:
            log.warning(
                "%d ids of %s, such as %r, are in %s already, and get a second row. If an id means the same in every "
                "file, give --key-by-id in every run, starting with a new table.",
                *(count, self.source.location, example, table.location),
            )


def stored_keys(table: Table, schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield some columns of each shard, with its number as `shard`."""
    columns = [name for name in schema.names if name in table.schema.names]
    for number, (_, keys) in enumerate(table.scan(columns)):
        yield table_of(schema, len(keys), columns_of(keys) | {"shard": pa.repeat(number, len(keys))})


def by_shard(parts: Iterable[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
    """Yield each shard's number and rows, from rows that are sorted by their column `shard`."""
    pieces = (
        (number, part.filter(pc.equal(part["shard"], number)))
        for part in parts
        for number in pc.unique(part["shard"]).to_pylist()
    )
    for number, group in itertools.groupby(pieces, lambda piece: piece[0]):
        yield number, pa.concat_tables(part for _, part in group)


def as_listing(rows: pa.Table) -> pa.Table:
    return rows.select(LISTING.names).cast(LISTING)
