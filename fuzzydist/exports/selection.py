"""Which rows, classes and columns of a table an export holds."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import UsageError
from fuzzydist.exports.narrowing import Narrowing
from fuzzydist.exports.tall import TALL, USUAL_COLUMNS, Tall
from fuzzydist.exports.videos import TIMES, changed_videos, has_videos, video_rows
from fuzzydist.fuzzy.features import BoolArray
from fuzzydist.option_kinds import Names, check_range, split_names
from fuzzydist.report.columns import value_counts
from fuzzydist.sources.listing import columns_of, table_of
from fuzzydist.sources.sheets import fold
from fuzzydist.sources.videos.keys import are_of_videos
from fuzzydist.storage.regrouping import cut_to
from fuzzydist.tables.changes import CHANGES, changed_rows, reading_version, shards_at
from fuzzydist.tables.results import scored_classes
from fuzzydist.tables.schema import RESULTS
from fuzzydist.tables.shards import Shard, read_shard, read_shard_rows
from fuzzydist.tables.table import Table

_BYTES_AT_ONCE = 8 << 20


class Selection:
    def __init__(
        self,
        table: Table,
        since: int | None,
        top: int | None,
        classes: Names | None,
        columns: Names | None,
        *,
        gone: bool = False,
        unsure: bool = False,
        tall: bool = False,
        frames: bool = False,
    ) -> None:
        if gone and since is not None:
            raise UsageError("--since calls an image that is gone removed. Leave out --gone.")
        if unsure and since is not None:
            raise UsageError(
                "--since follows the tags, and would miss images that become unsure. Leave out one of the two."
            )
        if top is not None:
            check_range("--top", top, ge=1, le=1_000_000_000)
        if table.kind != "results" and (top is not None or classes is not None or unsure or tall):
            raise UsageError(
                f"{table.location} is an index, which has no classes. "
                "Leave out --top, --class, --unsure and --tall, or name the results."
            )
        self._table, self._with_gone, self.shards = table, gone, table.shards()
        self._column = "unsure" if unsure else "labels"  # in which a row must have one of the classes
        self.is_by_class = unsure or classes is not None or tall
        earlier = shards_at(table, since) if since else []
        self._merges = table.kind == "results" and not frames and _has_videos(table, since, self.shards, earlier)
        self._earlier = earlier
        if tall and columns is None:
            columns = [*USUAL_COLUMNS, *["time"] * self._merges, *["gone_at"] * gone]
        self.schema = _chosen_schema(table, since is not None, columns, tall=tall, times=self._merges)  # of the file
        self._read = [name for name in self.schema.names if name in table.schema.names]
        if tall:
            self._read += ["uri", self._column, "scores", "confidences"]
        elif top is not None or classes is not None:
            self._read += Narrowing.needs(self._read)
        self._read = list(dict.fromkeys([*self._read, *["uri", "error"] * self._merges])) or ["uri"]

        self.most_rows = sum(shard.rows for shard in self.shards)  # leaving aside classes, and removed images
        self.unrecorded = 0  # scored rows that `parts` has left out, because their `unsure` is null
        self.rows = 0  # these two count what `parts` has yielded
        self.changes = None if since is None else {"new": 0, "changed": 0, "removed": 0}
        self._changed: Iterator[pa.Table] = iter(())
        self._replaced: list[Shard] = []  # the shards that only the earlier version has
        if since is not None:
            counts = dict[str, int]()
            changed = changed_rows(table, since, counts)
            # Taking the first part makes the comparison, which fills the counts and refuses a version that is too old.
            self._changed = chain(list(islice(changed, 1)), changed)
            self.most_rows = counts.get("new", 0) + counts.get("changed", 0)
            live = set(self.shards)
            self._replaced = [each for each in earlier if each not in live]

        self.classes = [] if classes is None else chosen_classes(table, [*self.shards, *self._replaced], classes)
        self._narrowing: Tall | Narrowing | None = Narrowing(top, self.classes) if top or self.classes else None
        if tall:
            self._narrowing = Tall(self.schema, self._column, top, self.classes)

    def parts(self) -> Iterator[pa.Table]:
        """Yield the file's rows, once."""
        for rows in self._current_rows() if self.changes is None else self._changed_rows(self.changes):
            narrowed = table_of(self.schema, len(narrowed := self._narrowed(rows)), columns_of(narrowed))
            self.rows += len(narrowed)
            yield narrowed

    def sample(self, count: int) -> pa.Table:
        """Return up to `count` rows that are as wide as the file's. They need not be among the file's."""
        shard = max(self.shards, key=lambda shard: shard.good)
        rows = pa.concat_tables(read_shard_rows(shard, np.arange(min(count, shard.rows)), self._read))
        return table_of(
            self.schema, len(rows), columns_of(self._narrowed(rows)) | {"change": pa.repeat("new", len(rows))}
        )

    def _narrowed(self, rows: pa.Table) -> pa.Table:
        return self._narrowing(rows) if self._narrowing else rows

    def _current_rows(self) -> Iterator[pa.Table]:
        for shard in self.shards:
            rows = np.arange(shard.rows) if self._with_gone else self._table.present_rows(shard)
            if self.is_by_class:
                lists = read_shard(shard, [self._column, "error_kind"]).take(rows)
                if self._column == "unsure":
                    self.unrecorded += lists["unsure"].filter(lists["error_kind"].is_null()).null_count
                rows = rows[self._is_chosen(lists[self._column])]
            yield from map(self._without_videos, self._table.row_groups(shard, rows, self._read))
        if self._merges:
            videos = video_rows(self._table, self.shards, gone=self._with_gone)
            yield videos.filter(self._is_chosen(videos[self._column])) if self.is_by_class else videos

    def _without_videos(self, rows: pa.Table) -> pa.Table:
        return rows.filter(~are_of_videos(rows)) if self._merges else rows

    def _changes(self) -> Iterator[pa.Table]:
        yield from map(self._without_videos, cut_to(self._changed, _BYTES_AT_ONCE))
        if self._merges:
            yield changed_videos(*(video_rows(self._table, shards) for shards in (self._earlier, self.shards)))

    def _changed_rows(self, counts: dict[str, int]) -> Iterator[pa.Table]:
        """With `classes`, yield the changes of the images that have one of them as a tag, or had."""
        for rows in self._changes():
            if self.classes:
                rows = rows.filter(self._is_chosen(rows["labels"]) | self._is_chosen(rows["previous_labels"]))
            for change, count in value_counts(rows["change"]).items():
                counts[change] += count
            if len(rows):
                yield rows.select(
                    [name for name in rows.column_names if name in self._read or name not in RESULTS.names]
                )

    def _is_chosen(self, column: pa.ChunkedArray) -> BoolArray:
        lists, chosen = column.combine_chunks(), np.zeros(len(column), bool)
        holders = pc.list_parent_indices(lists)
        if self.classes:
            holders = holders.filter(pc.is_in(lists.flatten(), pa.array(self.classes, pa.string())))
        chosen[holders.to_numpy()] = True
        return chosen


def _has_videos(table: Table, since: int | None, shards: Sequence[Shard], earlier: Sequence[Shard]) -> bool:
    with reading_version(table, since or table.version):
        return has_videos({*shards, *earlier})


def _chosen_schema(table: Table, of_changes: bool, given: Names | None, *, tall: bool, times: bool) -> pa.Schema:
    """A file of changes always has the column `change`."""
    whole = CHANGES if of_changes else table.schema
    if tall:
        whole = TALL.insert(0, CHANGES.field("change")) if of_changes else TALL
    elif table.kind == "results" and (times or given is not None):
        whole = whole.append(TIMES)
    if given is None:
        return whole
    names = split_names(given)
    _require_known("--columns", names, whole.names, f"{'A tall file' if tall else table.location} has no column")
    return pa.schema(map(whole.field, ["change", *names] if of_changes and "change" not in names else names))


def chosen_classes(table: Table, shards: Sequence[Shard], given: Names) -> list[str]:
    """The rows of one model all have the same classes, so one row of each is read."""
    by_model: dict[str | None, list[str]] = {}
    for shard in shards:
        keys = read_shard(shard, ["model", "error"])
        good = np.flatnonzero(pc.is_null(keys["error"]).to_numpy(zero_copy_only=False))
        for model, row in dict(zip(keys["model"].take(good).to_pylist(), good, strict=True)).items():
            if model not in by_model:
                [rows] = read_shard_rows(shard, np.array([row]), ["scores"])
                by_model[model] = scored_classes(rows)
    known = sorted(set().union(*by_model.values()))
    names = split_names(given, known)
    _require_known("--class", names, known, f"{table.location} has no class")
    return names


def _require_known(flag: str, names: Sequence[str], known: Sequence[str], problem: str) -> None:
    if not names:
        raise UsageError(f"{flag} is empty. Give names with commas between them, or leave it out.")
    for name in names:
        if name not in known:
            folded = {fold(each): each for each in known}
            nearest = get_close_matches(fold(name), folded, 1, 0)
            remedy = f"Did you mean {folded[nearest[0]]!r}?" if nearest else "Run `fuzzydist classify` first."
            raise UsageError(f"{problem} {name!r}. {remedy}")
