"""Cutting and joining tables, so that a stream of rows comes in parts of a useful size."""

import sys
from collections.abc import Iterable, Iterator

import pyarrow as pa


def slices(rows: pa.Table, count: int) -> Iterator[pa.Table]:
    """Yield `count` rows at a time."""
    return (rows.slice(start, count) for start in range(0, len(rows), count))


def cut_to(parts: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Cut each part into slices of about `size` bytes."""
    for part in parts:
        yield from slices(part, len(part) * size // max(part.nbytes, 1) + 1)


def joined_to(parts: Iterable[pa.Table], size: int, count: int = sys.maxsize) -> Iterator[pa.Table]:
    """Join parts until they have `size` bytes or `count` rows."""
    waiting: list[pa.Table] = []
    waiting_rows = waiting_bytes = 0
    for part in parts:
        waiting.append(part)
        waiting_rows, waiting_bytes = waiting_rows + len(part), waiting_bytes + part.nbytes
        if waiting_bytes >= size or waiting_rows >= count:
            yield pa.concat_tables(waiting)
            waiting, waiting_rows, waiting_bytes = [], 0, 0
    if waiting_rows:
        yield pa.concat_tables(waiting)
