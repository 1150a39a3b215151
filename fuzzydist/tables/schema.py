"""The columns of indexes and results.

A column may be added here, or to `KEYS` for both. It is null in older shards, and a table gains it with a commit.
"""

from typing import Literal

import pyarrow as pa

from fuzzydist.sources.listing import FLOATS, KEYS, STRINGS

Kind = Literal["index", "results"]

PER_CLASS = pa.map_(pa.string(), pa.float32())


def _with_keys(**columns: pa.DataType) -> pa.Schema:
    """The keys that were added later come last, so that the older columns keep their places in an exported file."""
    later = ("group", "none_of_these")
    return pa.schema([*(key for key in KEYS if key.name not in later), *columns.items(), *map(KEYS.field, later)])


INDEX = _with_keys(
    digest=pa.string(),
    width=pa.int32(),
    height=pa.int32(),
    vector=FLOATS,
    local=pa.binary(),
    positions=pa.binary(),
)
RESULTS = _with_keys(
    model=pa.string(),
    label=pa.string(),
    labels=STRINGS,
    possible=STRINGS,
    ranking=pa.string(),
    scores=PER_CLASS,
    confidences=PER_CLASS,
)
SCHEMAS: dict[Kind, pa.Schema] = {"index": INDEX, "results": RESULTS}
COLUMNS = pa.unify_schemas([INDEX, RESULTS])
