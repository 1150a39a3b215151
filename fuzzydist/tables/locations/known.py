"""Finding an index's row by the digest of its image, so that the same bytes are never described twice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fuzzydist.sources.listing import columns_of, table_of
from fuzzydist.storage.location import is_s3
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, described_digests
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.shards import Shard, read_shard, read_shard_rows

_BLOCK_ROWS = 1 << 20
_COPIED = ["width", "height", *DESCRIPTOR_COLUMNS]


@dataclass(frozen=True)
class DigestBlock:
    """The digests of some shards, in 20 bytes a row. A node's workers share these arrays."""

    shards: Sequence[Shard]
    starts: NDArray[np.int64]  # (shards,): the number of each shard's first row
    digests: NDArray[np.bytes_]  # (good rows,): sorted, 16 bytes each
    rows: NDArray[np.uint32]  # (good rows,): counted through the shards

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> Self:
        starts = np.cumsum([0, *(shard.rows for shard in shards[:-1])])
        threads = 8 if is_s3(shards[0].table) else 1
        columns = map_ahead(lambda shard: described_digests(read_shard(shard, ["digest", "error"])), shards, threads)
        found, numbers = [], []
        for start, column in zip(starts, columns, strict=True):
            found.append(np.frombuffer(bytes.fromhex("".join(column.drop_null().to_pylist())), "S16"))
            numbers.append(start + np.flatnonzero(column.is_valid().to_numpy()))
        digests = np.concatenate(found)
        order = np.argsort(digests, kind="stable")
        return cls(shards, starts, digests[order], np.concatenate(numbers)[order].astype(np.uint32))

    def find(self, digest: str) -> tuple[Shard, int] | None:
        """Return the newest row with this digest."""
        wanted = np.frombuffer(bytes.fromhex(digest), "S16")
        place = int(np.searchsorted(self.digests, wanted, "right")[0]) - 1
        if place < 0 or self.digests[place] != wanted[0]:
            return None
        row = int(self.rows[place])
        number = int(np.searchsorted(self.starts, row, "right")) - 1
        return self.shards[number], row - int(self.starts[number])


def block_groups(shards: Sequence[Shard]) -> list[list[Shard]]:
    """Divide the shards that have descriptors into those of each block."""
    groups: dict[int, list[Shard]] = defaultdict(list)
    rows = 0
    for shard in shards:
        if shard.good:
            groups[rows // _BLOCK_ROWS].append(shard)
            rows += shard.rows
    return list(groups.values())


class KnownImages:
    """One task's view of the images that the index had when the run was planned."""

    def __init__(self, blocks: Sequence[DigestBlock] = (), redo: str | None = None) -> None:
        """An image whose key matches the regular expression `redo` is never taken for a known one."""
        self._blocks, self._redo = blocks[::-1], redo
        self._found: dict[str, tuple[Shard, int]] = {}  # by the key of the listed image
        self.reused = 0

    def recognises(self, uri: str, digest: str) -> bool:
        place = next(filter(None, (block.find(digest) for block in self._blocks)), None)
        if place is None or (self._redo and pc.match_substring_regex(uri, self._redo).as_py()):
            return False
        self._found[uri] = place
        return True

    def completed(self, rows: pa.Table) -> pa.Table:
        """Fill in the index rows of the images that were recognised, reading each of their shards once."""
        if not self._found:
            return rows
        wanted: dict[Shard, list[tuple[int, int]]] = defaultdict(list)
        for number, uri in enumerate(rows["uri"].to_pylist()):
            if place := self._found.pop(uri, None):
                wanted[place[0]].append((place[1], number))
        parts, taken = [rows.select(_COPIED)], np.arange(len(rows))
        for shard, pairs in wanted.items():
            stored, numbers = np.array(pairs).T
            distinct, places = np.unique(stored, return_inverse=True)
            taken[numbers] = sum(map(len, parts)) + places
            parts += [part.cast(parts[0].schema) for part in read_shard_rows(shard, distinct, _COPIED)]
            self.reused += len(pairs)
        return table_of(INDEX, len(rows), columns_of(rows) | columns_of(pa.concat_tables(parts).take(taken)))
