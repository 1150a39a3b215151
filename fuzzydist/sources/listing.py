"""A listing: the rows in which a source names its images."""

import logging
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.passed_over import VIDEO_SUFFIXES

log = logging.getLogger(__name__)

# Named as Parquet and Delta name them, so that what is read back has the same type.
STRINGS = pa.list_(pa.field("element", pa.string()))
FLOATS = pa.list_(pa.field("element", pa.float32()))

KEYS = pa.schema(
    {
        "uri": pa.string(),
        "source": pa.string(),
        "id": pa.string(),
        "version": pa.string(),
        "source_labels": STRINGS,
        "error": pa.string(),
        "error_kind": pa.string(),
        "group": pa.string(),
        "none_of_these": pa.bool_(),  # true, or else null
        # Only an index that is listed as a source knows these beforehand.
        "gone_at": pa.timestamp("us", "UTC"),
        "earlier_uris": STRINGS,
        "digest": pa.string(),
    }
)

# In a listing, `error` is a failure that is known without reading the image. `origin` is the container or the index's
# shard that holds the image, and `offset` is its place in there. `vector` is a row of the user's own vectors.
LISTING = pa.schema([*KEYS, ("origin", pa.string()), ("offset", pa.int64()), ("size", pa.int64()), ("vector", FLOATS)])

Record = dict[str, Any]  # a row of `LISTING`
ID_KEY = "id:"  # starts the key of a vector that is known by its id alone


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


def folder_labels(uris: pa.Array, root: str, depth: int) -> pa.Array:
    """Return the source labels of files below `root`: a list of their folder's name at this depth, or an empty list."""
    below = pc.binary_slice(uris.cast(pa.binary()), len(root.rstrip("/").encode()) + 1, 1 << 30).cast(pa.string())
    folders = pc.struct_field(pc.extract_regex(below, f"^(?:[^/]*/){{{depth - 1}}}(?P<name>[^/]+)/"), "name")
    offsets = np.concatenate([[0], np.cumsum(folders.is_valid().to_numpy(zero_copy_only=False))]).astype(np.int32)
    coded = folders.drop_null().dictionary_encode()
    # Arrow's `utf8_normalize` composes no accents in older releases.
    names = pa.array([unicodedata.normalize("NFC", name) for name in coded.dictionary.to_pylist()], pa.string())
    return pa.ListArray.from_arrays(offsets, names.take(coded.indices), STRINGS)


@dataclass(frozen=True)
class UnmatchedPaths:
    """The paths of a manifest or a label file that match no image: how many, and the first three."""

    count: int = 0
    examples: tuple[str, ...] = ()

    @classmethod
    def of(cls, paths: Sequence[str]) -> Self:
        return cls(len(paths), tuple(paths[:3]))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.count + other.count, (self.examples + other.examples)[:3])

    def report(self, total: int, file: str, table: str | None = None, *, refuse_all: bool = True) -> None:
        """Warn of them. With `refuse_all`, refuse a file none of whose `total` paths matches."""
        if not self.count:
            return
        message = (
            f"{self.count} of the {total} paths in {file} match no image{f' in {table}' if table else ''}, such as "
            f"{', '.join(self.examples)}. A file's relative paths start at its folder."
        )
        if any(path.lower().endswith(VIDEO_SUFFIXES) for path in self.examples):
            message += " A video is labelled frame by frame, as clip.mp4#t=12; `export --frames` lists the frames."
        if refuse_all and self.count == total:
            raise FuzzydistError(message)
        log.warning("%s", message)
