"""The indexes that `fuzzydist index` would write, from the cached descriptors."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pyarrow as pa
from PIL import Image

from benchmarks.datasets import CACHE, load
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.fuzzy.features import BoolArray
from fuzzydist.sources.listing import table_of
from fuzzydist.storage.base import digest
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table

RECIPE = new_recipe()


@cache
def index_rows(collection: str, part: str) -> pa.Table:
    """The public labels are the rows' source labels."""
    split = load(collection, part)
    with np.load(CACHE / f"{collection}-{part}-dinov2-{RECIPE.size}-{RECIPE.edition}.npz") as arrays:
        stored = {name: np.split(arrays[name], split.features.offsets[1:-1]) for name in ("local", "positions")}
    labels = [[name for name, true in zip(split.classes, row, strict=True) if true] for row in split.truth]
    columns = {
        "uri": list(map(str, split.paths)),
        "source": [collection] * len(labels),
        "version": ["1"] * len(labels),
        "source_labels": labels,
        "digest": [digest(path.read_bytes()) for path in split.paths],
        "vector": list(split.features.vectors),
        **dict(
            zip(("width", "height"), zip(*(Image.open(path).size for path in split.paths), strict=True), strict=True)
        ),
    } | {name: [each.tobytes() for each in values] for name, values in stored.items()}
    return table_of(INDEX, len(labels), columns)


def shows(rows: pa.Table, name: str | None) -> BoolArray:
    return np.array([name in labels for labels in rows["source_labels"].to_pylist()], bool)


def commit(table: Table, parts: Iterable[pa.Table]) -> None:
    Writer(table).commit([Change([write_shard(table.location, rows) for rows in parts])])
