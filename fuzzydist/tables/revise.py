"""Changing a shard: dropping and editing rows, and setting apart those that will be replaced."""

import random
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import BoolArray
from fuzzydist.sources.listing import columns_of
from fuzzydist.tables.delta.deletion_vectors import MOST_DELETED, MOST_ROWS, DeletionVector
from fuzzydist.tables.plan import Revision
from fuzzydist.tables.schema import COLUMNS
from fuzzydist.tables.shards import Shard, read_shard, read_shard_rows, write_shard

# A file is rewritten once this share of its rows is deleted. Each has its own limit in the range, or else changes that
# are spread evenly would have all of them rewritten in the same week.
_DELETED_SHARES = (0.04, 0.12)


def revise(revision: Revision, pieces: list[pa.Table], deletion_vectors: bool) -> tuple[list[Shard], list[Shard]]:
    """Return two lists: the shards of the rows that stay, if any do; and one shard with the old rows of each piece.

    The `pieces` divide `revision.redo`. A task can then replace each piece's shard in one commit, so that no image
    is ever without a row. With `deletion_vectors`, the other rows stay in their file if it loses few.
    """
    shard, table = revision.shard, revision.shard.table
    if len(revision.drop) == shard.rows:
        return [], []
    moving = pa.chunked_array([each["uri"].combine_chunks() for each in (revision.redo, revision.edit)])
    touched = pa.concat_arrays([*moving.chunks, revision.drop["uri"].combine_chunks()])
    if deletion_vectors and len(touched) <= _deletable_rows(shard):
        keys = read_shard(shard, ["uri", "error", "gone_at"])
        parts = list(read_shard_rows(shard, np.flatnonzero(pc.is_in(keys["uri"], moving)), None))
        in_place = [_without(shard, keys, np.asarray(pc.is_in(keys["uri"], touched)))]
        if not parts:
            return in_place, []
        rows = pa.concat_tables(parts)
    else:
        in_place, rows = [], read_shard(shard)
    set_apart = [write_shard(table, _rows_of(rows, piece)) for piece in pieces]
    kept = rows.filter(pc.invert(pc.is_in(rows["uri"], touched)))
    if len(revision.edit):
        values = revision.edit.cast(pa.schema(map(COLUMNS.field, revision.edit.column_names)))
        kept = _joined([kept, pa.table(columns_of(_rows_of(rows, values)) | columns_of(values))])
    return in_place + ([write_shard(table, kept)] if len(kept) else []), set_apart


def keep_only(shard: Shard, images: pa.Table) -> Shard:
    """Write a shard with just these images' rows of another."""
    return write_shard(shard.table, _rows_of(read_shard(shard), images))


def merge(shards: list[Shard]) -> Shard:
    return write_shard(shards[0].table, _joined(map(read_shard, shards)))


def copy_rows(rows: pa.Table, start: int, stop: int) -> pa.Table:
    """Return a copy of some rows. A plain slice would carry its whole table to a worker."""
    return rows.take(np.arange(start, min(stop, len(rows))))


def _deletable_rows(shard: Shard) -> int:
    """Return how many more rows the shard's deletion vector may take."""
    if shard.stored_rows > MOST_ROWS:
        return 0
    share = random.Random(shard.name).uniform(*_DELETED_SHARES)
    return min(int(share * shard.stored_rows), MOST_DELETED) - (shard.stored_rows - shard.rows)


def _without(shard: Shard, keys: pa.Table, is_deleted: BoolArray) -> Shard:
    """Return the same file with a longer deletion vector."""
    deleted = np.delete(np.arange(shard.stored_rows), shard.places()[~is_deleted])
    left = keys.filter(~is_deleted)
    good, gone = left["error"].null_count, len(left) - left["gone_at"].null_count
    return replace(shard, rows=len(left), good=good, gone=gone, deleted=DeletionVector.write(shard.table, deleted))


def _joined(parts: Iterable[pa.Table]) -> pa.Table:
    """Rows that were written before a column was added get null in it."""
    return pa.concat_tables(parts, promote_options="default")


def _rows_of(rows: pa.Table, images: pa.Table) -> pa.Table:
    return rows.take(pc.index_in(images["uri"], rows["uri"].combine_chunks()))
