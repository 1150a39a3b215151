"""The columns of indexes and results.

A column may be added here, or to `KEYS` for both. It is null in older shards, and a table gains it with a commit.
"""

from typing import Literal

import pyarrow as pa

from fuzzydist.sources.listing import FLOATS, KEYS, STRINGS

Kind = Literal["index", "results"]

PER_CLASS = pa.map_(pa.string(), pa.float32())


def _with_keys(**columns: pa.DataType) -> pa.Schema:
    """New columns come last, so that the others keep their places in an exported file."""
    first = KEYS.get_field_index("group")
    keys = [(key.name, key.type) for key in KEYS]
    return pa.schema(dict(keys[:first]) | columns | dict(keys[first:]))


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
RESULTS = pa.schema([*RESULTS, ("tagged_by", pa.string()), ("model_labels", STRINGS), ("unsure", STRINGS)])
SCHEMAS: dict[Kind, pa.Schema] = {"index": INDEX, "results": RESULTS}
COLUMNS = pa.unify_schemas([INDEX, RESULTS])
