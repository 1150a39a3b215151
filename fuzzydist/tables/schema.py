"""The columns of indexes and results, and of the listings that they are made from."""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal

import pyarrow as pa

Kind = Literal["index", "results"]

# Named as Parquet and Delta name them, so that what is read back has the same type.
STRINGS = pa.list_(pa.field("element", pa.string()))
FLOATS = pa.list_(pa.field("element", pa.float32()))
PER_CLASS = pa.map_(pa.string(), pa.float32())

KEYS = pa.schema(
    {
        "uri": pa.string(),
        "source": pa.string(),
        "id": pa.string(),
        "version": pa.string(),
        "source_labels": STRINGS,
        "error": pa.string(),
        "error_kind": pa.string(),
    }
)


def _with_keys(**columns: pa.DataType) -> pa.Schema:
    return pa.schema([*KEYS, *columns.items()])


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

# In a listing, `error` is a failure known without reading. `origin` and `offset` place an image inside a tar
# (in bytes) or an index's shard (in rows). `vector` is a row of the user's own vectors.
LISTING = _with_keys(origin=pa.string(), offset=pa.int64(), size=pa.int64(), vector=FLOATS)


def table_of(schema: pa.Schema, rows: int, columns: Mapping[str, Any]) -> pa.Table:
    """Return a table of this schema, null in the columns that are not given."""

    def column(field: pa.Field) -> Any:
        if field.name not in columns:
            return pa.nulls(rows, field.type)
        values = columns[field.name]
        return values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, field.type)

    return pa.Table.from_arrays([column(field) for field in schema], schema=schema)


def columns_of(table: pa.Table) -> dict[str, Any]:
    return dict(zip(table.column_names, table.columns, strict=True))


def digest(data: bytes) -> str:
    """Name content: 128 bits of its SHA-256."""
    return hashlib.sha256(data).hexdigest()[:32]
