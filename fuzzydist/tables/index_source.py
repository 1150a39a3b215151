"""An index as a source, for `classify`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fuzzydist.sources.listing import KEYS, LISTING, columns_of, table_of
from fuzzydist.sources.source import Source
from fuzzydist.storage.location import storage
from fuzzydist.tables.moves.records import SourceRecords
from fuzzydist.tables.table import PRUNED, Table


class IndexSource(Source):
    is_index = True
    when_empty = "has no rows yet. Run `fuzzydist index` first"

    def __init__(self, table: Table) -> None:
        super().__init__(table.location)
        self.table, self._records = table, SourceRecords(table.location)

    def batches(self) -> Iterator[pa.Table]:
        for shard, keys in self.table.scan(KEYS.names):
            place = {
                "origin": pa.repeat(shard.uri, len(keys)),
                "offset": np.arange(len(keys)),
                "size": pa.repeat(shard.size, len(keys)),
            }
            yield table_of(LISTING, len(keys), columns_of(keys) | place)

    def has_removed(self, source: str) -> bool:
        return self._records.is_marked(source, "removed")

    def was_pruned(self) -> bool:
        return storage(self.location).stat(f"{self.location}/{PRUNED}") is not None
