"""The rows that leave a table: those of gone images, of sources that have moved, and of retired sources.

This is settled after a plan's additions are committed. Only then are the digests of the new images known, and a kill
in between leaves the old rows, from which a moved image is recognised.
"""

import json
import logging
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from fuzzydist.sources.listing import LISTING, columns_of, table_of
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from fuzzydist.storage.scratch import Scratch
from fuzzydist.storage.whereabouts import Absence, absences
from fuzzydist.tables.moves.records import GONE, OLD_KEYS, SourceRecords, note_old_keys
from fuzzydist.tables.moves.retiring import retire_flag
from fuzzydist.tables.plan import Plan, RedoPolicy, Revision, by_shard, stored_keys
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.table import PRUNED, Table

log = logging.getLogger(__name__)

_KEYS = pa.schema([*map(INDEX.field, ("uri", "source", "digest", "error_kind")), ("shard", pa.int32())])
_IN = "{} IN (SELECT unnest(${}::VARCHAR[]))".format
_ROWS = """
    SELECT k.* EXCLUDE file_row_number
        REPLACE (if($forecast AND a.action IN ('edit', 'redo'), a.source, k.source) AS source),
        coalesce(a.action, '') AS action
    FROM table_keys k LEFT JOIN (SELECT uri, source, action FROM actions WHERE action != 'add') a ON k.uri = a.uri
    UNION ALL BY NAME SELECT uri, source, error_kind, action FROM actions WHERE $forecast AND action = 'add'
"""
# An image's path below its source, or below the folder of its manifest.
_NAME = """CASE
    WHEN starts_with(uri, source) THEN uri[len(source) + 1:]
    WHEN starts_with(uri, regexp_extract(source, '.*/')) THEN uri[len(regexp_extract(source, '.*/')):]
    ELSE regexp_extract(uri, '/[^/]*$')
END"""
_NAMED = f"SELECT file_row_number AS number, uri, source, digest, error_kind, {_NAME} AS name FROM table_rows"
_HERE = f"{_NAMED} WHERE source = $source AND action NOT IN ('gone', 'hidden', 'drop')"
_AWAY = f"{_NAMED} WHERE {_IN('source', 'compared')}"
# A twin is a row of the listed source for the same image. Where the bytes are not known, the name stands for them.
_TWINS = {
    "same_bytes": "away SEMI JOIN here USING (digest)",
    "same_failure": "(FROM away WHERE error_kind IS NOT NULL) SEMI JOIN here USING (name)",
    "same_name": "away SEMI JOIN (FROM here WHERE digest IS NULL AND error_kind IS NULL) USING (name)",
}
_IS_TWIN = f"number IN ({' UNION ALL '.join(f'SELECT number FROM {name}' for name in _TWINS)})"
_COMPARED = f"""
    SELECT number, source, error_kind IS NULL AS is_readable, {_IS_TWIN} AS has_twin,
        number IN (SELECT number FROM gone_before) AS was_gone
    FROM away
"""
_COUNTS = """
    SELECT source, count_if(is_readable AND NOT was_gone), count_if(is_readable AND NOT was_gone AND has_twin),
        count_if(NOT (has_twin OR was_gone))
    FROM compared GROUP BY source ORDER BY source
"""
_IS_LEAVING = f"""
    shard IS NOT NULL AND action != 'drop' AND (
        ($prune AND action = 'gone' AND {_IN("source", "listed")}) OR {_IN("source", "retired")}
        OR file_row_number IN (
            SELECT number FROM compared WHERE $prune AND (has_twin OR was_gone) AND {_IN("source", "moved")}
        )
    )
"""
_LEAVING = f"SELECT uri, source, digest, shard FROM table_rows WHERE {_IS_LEAVING} ORDER BY shard"
_STAYING = f"SELECT digest FROM table_rows WHERE digest IS NOT NULL AND NOT ({_IS_LEAVING})"
_OLD_KEYS = "SELECT uri, digest FROM leaving SEMI JOIN staying USING (digest)"
_NO_COMPARISON = pa.schema(
    {"number": pa.int64(), "source": pa.string(), "has_twin": pa.bool_(), "was_gone": pa.bool_()}
)
# An image that this listing could not see stays as an earlier one has found it.
_GONE = "SELECT uri, $source AS source FROM actions WHERE action = 'gone' AND NOT $prune"
_STILL_GONE = "SELECT uri, source FROM recorded SEMI JOIN (FROM actions WHERE action = 'hidden') USING (uri)"


class Removal:
    """The `Work` of dropping rows, and the records that go with it. Making one writes nothing."""

    to_process, streams = 0, False

    def __init__(
        self, plan: Plan, table: Table, policy: RedoPolicy, space: Scratch, *, reused: int = 0, forecast: bool = False
    ) -> None:
        """`reused` counts the plan's images whose bytes the table knew.

        With `forecast`, the plan has not been carried out, and its new images are recognised by their names.
        """
        self._plan, self._table, self._policy, self._space = plan, table, policy, space
        self._records, source = SourceRecords(table.location), plan.source
        self._shards = table.shards()
        self.dropped = 0
        self.moved: list[str] = []
        self._copied: list[str] = []
        self._warnings: list[str] = []
        if reused and plan.gone and not policy.prune:
            self._warnings.append(
                f"{plan.gone:,} rows of {table.location} are of images that are gone from {source.location}, or have "
                "moved within it. To remove those rows, add --prune."
            )
        self._retired = [name for name in plan.other_sources if name in policy.retire or source.has_removed(name)]
        self._others = [] if source.is_index or not source.complete else sorted(plan.other_sources - {*self._retired})
        self._absent = absences(self._others)
        self._state = digest(json.dumps([table.version, self._absent, plan.gone]).encode())
        self._compared = self._others if reused else list(self._absent)
        self._compares = bool(self._compared) and (
            (forecast and plan.has_work) or not self._records.is_checked(source.location, self._state)
        )
        if self._compares or self._retired or (policy.prune and plan.gone):
            space.put("table_keys", _KEYS, stored_keys(table, _KEYS))
            space.derive("table_rows", _ROWS, forecast=forecast)
            if self._compares:
                self._compare()
            else:
                space.put("compared", _NO_COMPARISON, ())
            self._choice = {
                "prune": policy.prune,
                "listed": sorted(plan.sources),
                "retired": self._retired,
                "moved": self.moved,
            }
            space.derive("leaving", _LEAVING, **self._choice)
            self.dropped = space.count("leaving")

    def additions(self) -> Iterator[pa.Table]:
        return iter(())

    def revisions(self) -> Iterator[Revision]:
        nothing = LISTING.empty_table()
        for number, rows in by_shard(self._space.read("leaving")) if self.dropped else ():
            yield Revision(self._shards[number], nothing, nothing, table_of(LISTING, len(rows), columns_of(rows)))

    def gone(self) -> Iterator[pa.Table]:
        """Yield the `GONE` rows of the listed source that stay in the table."""
        if self._find_gone():
            yield from self._space.read("gone")

    def prepare(self) -> None:
        """Write what must be in place before any row is dropped."""
        location = self._table.location
        for (source,) in self._space.fetch("SELECT DISTINCT source FROM leaving"):
            if source not in self._plan.sources:
                self._records.mark(source, "removed")
            elif self._table.kind == "index":
                storage(location).write(f"{location}/{PRUNED}", b"")
        for source in self.moved:  # after a kill, too few twins may be left to show it
            self._records.mark(source, "moved")
        if self._table.kind == "index":
            self._space.derive("staying", _STAYING, **self._choice)
            self._space.derive("old_keys", _OLD_KEYS)
            if self._space.count("old_keys"):
                note_old_keys(location, self._to_store("old_keys", OLD_KEYS))

    def record(self) -> None:
        """Note which images are gone, once the rows that leave have been dropped."""
        records, source = self._records, self._plan.source.location
        if self._compares and not (self._warnings or self.moved):
            records.note_check(source, self._state)
        if not self._plan.source.is_index:
            records.note_passed_over(source, self._plan.source.passed_over, has_new_rows=self._plan.has_work)
        for name in (*self._retired, *self.moved):
            records.forget(name, "passed-")
        if self._table.kind != "index":
            return
        for name in self.moved:
            records.mark(name, "moved")
        for name in (source, *self._copied) if self._copied else ():
            records.mark(name, "copied")
        for name in (source, *self._retired, *(name for name in self._others if name not in self._absent)):
            records.forget(name, "moved")
        for name in self._retired:
            records.forget(name, "gone-")
        if not self._find_gone():
            records.forget(source, "gone-")
            return
        checksum = digest(repr(self._space.fetch("SELECT count(*), sum(hash(uri)) FROM gone")).encode())
        if not records.has_gone(source, checksum):
            records.note_gone(source, checksum, self._to_store("gone", GONE))

    def warn(self) -> None:
        for warning in self._warnings[:5]:
            log.warning("%s", warning)

    def _find_gone(self) -> bool:
        plan, source = self._plan, self._plan.source.location
        carries_over = plan.hidden and self._records.has_gone(source)
        if not (carries_over or (plan.gone and not self._policy.prune)):
            return False
        if carries_over:
            self._space.put("recorded", GONE, self._records.gone([source]))
        query = f"{_GONE} UNION ALL {_STILL_GONE}" if carries_over else _GONE
        self._space.derive("gone", query, source=source, prune=self._policy.prune)
        return bool(self._space.count("gone"))

    def _compare(self) -> None:
        """Find the other sources that have moved or were copied to the listed one."""
        space = self._space
        space.derive("here", _HERE, source=self._plan.source.location)
        space.derive("away", _AWAY, compared=self._compared)
        space.put("recorded", GONE, self._records.gone(self._compared))
        for name, rows in (_TWINS | {"gone_before": "away SEMI JOIN recorded USING (uri, source)"}).items():
            space.derive(name, f"SELECT number FROM {rows}")
        space.derive("compared", _COMPARED)
        for source, readable, twins, alone in space.fetch(_COUNTS):
            if 2 * twins > readable or (twins and self._records.is_marked(source, "moved")):
                self._judge(source, self._absent.get(source), twins, alone)
            elif source in self._absent and 2 * twins > space.count("here"):
                self._warnings.append(
                    f"{source} is not there, and {twins:,} of its images are in {self._plan.source.location}. If it is "
                    f"gone for good, remove its rows from {self._table.location} with {retire_flag(source)}."
                )

    def _judge(self, source: str, absence: Absence | None, twins: int, alone: int) -> None:
        here, table = self._plan.source.location, self._table.location
        retire, is_marked = retire_flag(source), self._records.is_marked
        # A source that has only left its backup behind may be on a disk that is away.
        was_copied = is_marked(source, "copied") and is_marked(here, "copied") and not is_marked(source, "moved")
        doubled = f"{source} seems to have moved to {here}, so {twins:,} images have two rows in {table}."
        if absence is None:
            if was_copied:
                return
            self._copied.append(source)
            warning = f"{twins:,} images of {source} are in {here} too, and have two rows in {table}. "
            warning += f"If they were moved, add {retire}."
        elif absence == "unmounted" or was_copied:
            warning = f"{doubled} It may also be on a disk that is not mounted. If it has moved, add {retire}."
        elif self._table.kind != "index":
            warning = f"{doubled} To remove the old rows, add {retire}."
        else:
            self.moved.append(source)
            if not self._policy.prune:
                warning = f"{doubled} To remove the old rows, add --prune."
            elif alone:
                warning = (
                    f"{source} has moved to {here}, but {alone:,} of its images are not there. They keep their rows "
                    f"in {table}. To remove those, add {retire}."
                )
            else:
                return
        self._warnings.append(warning)

    def _to_store(self, name: str, schema: pa.Schema) -> Path:
        """Write a table again with large row groups, as reading each one from S3 is a request."""
        self._space.put(f"{name}_to_store", schema, (part.cast(schema) for part in self._space.read(name)))
        return self._space.file(f"{name}_to_store")
