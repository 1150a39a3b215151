"""A temporary file that holds vectors while their keys are sorted and joined. DuckDB cannot spill such wide rows."""

import os
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.storage.regrouping import slices

_VALUES_AT_ONCE = 1 << 20


class VectorFile:
    """It takes the column `vector` of a listing, and notes each vector's place in the columns `offset` and `size`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._longest = 0

    def set_aside(self, rows: pa.Table) -> pa.Table:
        if rows["vector"].null_count == len(rows):
            return rows
        vectors = rows["vector"].combine_chunks()
        sizes = pc.multiply(pc.list_value_length(vectors).cast(pa.int64()), 4)
        ends = pc.cumulative_sum(sizes, self._file.tell(), skip_nulls=True)
        self._file.write(vectors.flatten().to_numpy().data)
        self._longest = max(self._longest, pc.max(sizes).as_py() // 4)
        return _with(rows, vector=pa.nulls(len(rows), vectors.type), offset=pc.subtract(ends, sizes), size=sizes)

    def restored(self, rows: pa.Table) -> pa.Table:
        if not self._longest:
            return rows
        self._file.flush()
        offsets, sizes = (rows[name].fill_null(0).to_numpy() for name in ("offset", "size"))
        data = b"".join(os.pread(self._file.fileno(), *place) for place in zip(sizes, offsets, strict=True))
        vectors = pa.ListArray.from_arrays(
            np.concatenate([[0], np.cumsum(sizes) // 4]).astype(np.int32),
            np.frombuffer(data, np.float32),
            rows["vector"].type,
            mask=pa.array(sizes == 0),
        )
        return _with(rows, vector=vectors, offset=pa.nulls(len(rows), pa.int64()), size=pa.nulls(len(rows), pa.int64()))

    def restored_in_parts(self, rows: pa.Table) -> Iterator[pa.Table]:
        return map(self.restored, slices(rows, max(_VALUES_AT_ONCE // max(self._longest, 1), 1)))


def _with(rows: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table([columns.get(name, rows[name]) for name in rows.column_names], schema=rows.schema)
