"""Finding single images' rows in an index."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import Features
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, features_of
from fuzzydist.tables.shards import read_rows
from fuzzydist.tables.table import Table


def find_rows(index: Table, key: str, values: Collection[str], columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yield, one at a time, the rows without an error whose column `key` has one of the `values`."""
    wanted = pa.array(list(values), pa.string())
    for shard, keys in index.scan([key, "error"]):
        numbers = pc.indices_nonzero(pc.and_(pc.is_in(keys[key], wanted), pc.is_null(keys["error"]))).to_numpy()
        for rows in read_rows(shard.uri, shard.size, numbers.astype(np.int64), columns) if len(numbers) else ():
            yield from (rows.slice(number, 1) for number in range(len(rows)))


def stored_features(index: Table, uri: str) -> Features | None:
    return next((features_of(row, index.recipe) for row in find_rows(index, "uri", [uri], DESCRIPTOR_COLUMNS)), None)
