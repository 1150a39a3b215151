"""An index's rows as a source, whose images are read again."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import ErrorKind
from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.listing import KEYS, LISTING, Record
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.source import Source
from fuzzydist.tables.table import Table

_RECIPES_FAULTS = (ErrorKind.CRASHED, ErrorKind.BAD_VECTOR)  # another recipe may succeed with these images
_PLACE = ["version", "origin", "offset", "size", "error", "error_kind"]  # what a container says of a member
_GONE = {"error": "it was gone when the index changed its recipe", "error_kind": ErrorKind.MISSING.value}
_NO_MEMBER = {"error": "no such member", "error_kind": ErrorKind.MISSING.value}


class IndexedImages(Source):
    """Lists every row, of whichever source. One that is not to be read has an `error`."""

    def __init__(self, index: Table, cache: MemberCache, retired: Collection[str]) -> None:
        super().__init__(index.location, cache=cache)
        self._index, self._retired = index, retired

    def batches(self) -> Iterator[pa.Table]:
        members_of, kinds = lru_cache(4)(self._members), container_kinds()
        for _, keys in self._index.scan(KEYS.names):
            rows, in_containers = keys.to_pylist(), defaultdict[str, dict[str, Record]](dict)
            for row in rows:
                if row["gone_at"] or row["source"] in self._retired:
                    row |= {} if row["error"] else _GONE
                elif row["error_kind"] in (None, *_RECIPES_FAULTS):
                    row |= {"error": None, "error_kind": None}
                    if key := split_key(row["uri"], kinds):
                        row |= _NO_MEMBER
                        in_containers[key[0]][row["uri"]] = row
            # By its name alone, every read of a member would search its container.
            for container, wanted in in_containers.items():
                members = members_of(container)
                for member in members.filter(pc.is_in(members["uri"], pa.array(list(wanted)))).to_pylist():
                    wanted[member["uri"]] |= member
            yield pa.Table.from_pylist(rows, LISTING)

    def _members(self, container: str) -> pa.Table:
        kind = next(kind for kind in container_kinds().values() if container.lower().endswith(kind.suffixes))
        listed = [LISTING.empty_table(), *kind(container, cache=self.cache).batches()]
        return pa.concat_tables(listed).select(["uri", *_PLACE])
