"""Rewriting a shard: dropping and editing rows, and setting apart those that will be replaced."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.sources.listing import columns_of
from fuzzydist.tables.plan import Revision
from fuzzydist.tables.schema import COLUMNS
from fuzzydist.tables.shards import Shard, read_shard, write_shard


def revise(revision: Revision, pieces: list[pa.Table]) -> tuple[list[Shard], list[Shard]]:
    """Return two lists: the shard of the rows that stay, if any do; and one shard with the old rows of each piece.

    The `pieces` divide `revision.redo`. A task can then replace each piece's shard in one commit, so that no image
    is ever without a row.
    """
    if len(revision.drop) == revision.shard.rows:
        return [], []
    table = revision.shard.table
    rows = read_shard(revision.shard)
    set_apart = [write_shard(table, _rows_of(rows, piece)) for piece in pieces]
    touched = pa.concat_arrays([each["uri"].combine_chunks() for each in (revision.redo, revision.edit, revision.drop)])
    kept = rows.filter(pc.invert(pc.is_in(rows["uri"], touched)))
    if len(revision.edit):
        values = revision.edit.cast(pa.schema(map(COLUMNS.field, revision.edit.column_names)))
        kept = _joined([kept, pa.table(columns_of(_rows_of(rows, values)) | columns_of(values))])
    return [write_shard(table, kept)] if len(kept) else [], set_apart


def keep_only(shard: Shard, images: pa.Table) -> Shard:
    """Write a shard with just these images' rows of another."""
    return write_shard(shard.table, _rows_of(read_shard(shard), images))


def merge(shards: list[Shard]) -> Shard:
    return write_shard(shards[0].table, _joined(map(read_shard, shards)))


def copy_rows(rows: pa.Table, start: int, stop: int) -> pa.Table:
    """Return a copy of some rows. A plain slice would carry its whole table to a worker."""
    return rows.take(np.arange(start, min(stop, len(rows))))


def _joined(parts: Iterable[pa.Table]) -> pa.Table:
    """Rows that were written before a column was added get null in it."""
    return pa.concat_tables(parts, promote_options="default")


def _rows_of(rows: pa.Table, images: pa.Table) -> pa.Table:
    return rows.take(pc.index_in(images["uri"], rows["uri"].combine_chunks()))
