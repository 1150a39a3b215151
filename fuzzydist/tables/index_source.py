"""An index as a source, for `classify`."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from fuzzydist.sources.listing import KEYS, LISTING, columns_of, table_of
from fuzzydist.sources.source import Source
from fuzzydist.tables.table import Table


class IndexSource(Source):
    is_index = True
    when_empty = "has no rows yet. Run `fuzzydist index` first"

    def __init__(self, table: Table) -> None:
        super().__init__(table.location)
        self.table = table

    def batches(self) -> Iterator[pa.Table]:
        for shard, keys in self.table.scan(KEYS.names):
            place = {
                "origin": pa.repeat(shard.uri, len(keys)),
                "offset": shard.places(),
                "size": pa.repeat(shard.size, len(keys)),
            }
            yield table_of(LISTING, len(keys), columns_of(keys) | place)

    def removed_sources(self, among: Iterable[str]) -> list[str]:
        listings = self.table.listings
        return [source for source in among if listings.of(source).has_removed_rows]
