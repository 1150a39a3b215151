"""What a staged table lacks to have exactly the rows of its index. Other runs may have changed that since it began."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.reindexing.images import IndexedImages
from fuzzydist.sources.listing import KEYS, LISTING
from fuzzydist.storage.scratch import Scratch
from fuzzydist.tables.plan import Revision, as_listing, by_shard, stored_keys
from fuzzydist.tables.table import Table

_COPIED = [name for name in KEYS.names if name not in ("uri", "version", "digest", "error", "error_kind")]
_STAGED = pa.schema([*KEYS, ("shard", pa.int32())])
_DIFFERS = " OR ".join(f'l."{name}" IS DISTINCT FROM k."{name}"' for name in _COPIED)
_ACTIONS = f"""
    SELECT * FROM (
        SELECT coalesce(l.uri, k.uri) AS uri, l.* EXCLUDE (uri, file_row_number), l.file_row_number AS position,
        k.shard, CASE
            WHEN k.uri IS NULL THEN 'add'
            WHEN l.uri IS NULL THEN 'drop'
            WHEN l.version IS DISTINCT FROM k.version OR (l.error IS NULL AND k.error IS NOT NULL) THEN 'redo'
            WHEN {_DIFFERS} THEN 'edit'
        END AS action
        FROM listed l FULL JOIN staged k ON l.uri = k.uri
    ) WHERE action IS NOT NULL
"""
_ROWS = "SELECT * EXCLUDE file_row_number FROM actions"


class StagingPlan:
    """`Work` on the staged table."""

    streams = False

    def __init__(self, images: IndexedImages, staged: Table, space: Scratch) -> None:
        self._space, self._shards = space, staged.shards()
        space.put("listed", LISTING, images.batches())
        space.put("staged", _STAGED, stored_keys(staged, _STAGED))
        space.derive("actions", _ACTIONS)
        self.has_work = bool(space.count("actions"))
        [(self.to_process,)] = space.fetch("SELECT count(*) FROM actions WHERE action IN ('add', 'redo')")

    def additions(self) -> Iterator[pa.Table]:
        self._space.derive("additions", f"{_ROWS} WHERE action = 'add' ORDER BY position")
        return map(as_listing, self._space.read("additions"))

    def revisions(self) -> Iterator[Revision]:
        self._space.derive("revisions", f"{_ROWS} WHERE action != 'add' ORDER BY shard, position")
        for number, rows in by_shard(self._space.read("revisions")):
            redo, edit, drop = (rows.filter(pc.equal(rows["action"], action)) for action in ("redo", "edit", "drop"))
            yield Revision(self._shards[number], as_listing(redo), edit.select(["uri", *_COPIED]), drop)
