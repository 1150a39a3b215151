"""Writing rows as a CSV, JSON Lines or Parquet file, in bounded memory."""

import base64
import csv
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.storage.location import storage
from fuzzydist.storage.regrouping import cut_to, joined_to
from fuzzydist.temporary import temporary_folder

Writer = Callable[[Path, pa.Schema, Iterable[pa.Table]], None]

# A spreadsheet runs a cell that starts with one of these, also after spaces.
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001
# A spreadsheet that splits at semicolons ignores the quotes, so it starts a new cell after each of these characters.
_INNER_FORMULA = re.compile(r"[;\t\r\n](?= *(?:=|[-+@].*[(|]))")
_BYTES_AT_ONCE = 1 << 20  # of rows that become Python's objects, which are many times as large
_GROUP_BYTES = 32 << 20  # of a Parquet row group. The writer keeps a record of each, so they must not be tiny.
_json = json.JSONEncoder(ensure_ascii=False).encode


def _write_parquet(path: Path, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in joined_to(parts, _GROUP_BYTES):
            writer.write_table(group)


def _write_jsonl(path: Path, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for row in _json_rows(parts):
            file.write(_json(dict(zip(schema.names, row, strict=True))) + "\n")


def _write_csv(path: Path, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    # Without the byte-order mark, Excel would misread the ranking's symbols.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(schema.names)
        writer.writerows(map(_csv_cell, row) for row in _json_rows(parts))


def _csv_cell(value: Any) -> Any:
    text = _json(value) if isinstance(value, list | dict) else value
    if not isinstance(text, str):
        return text
    guard = "'" if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS) else ""
    return guard + _INNER_FORMULA.sub(lambda match: match[0] + "'", text)


def _json_rows(parts: Iterable[pa.Table]) -> Iterator[tuple[Any, ...]]:
    """Yield rows of values that JSON can hold: maps as dictionaries, times as text, and bytes in Base64."""
    for part in cut_to(parts, _BYTES_AT_ONCE):
        for batch in part.to_batches():
            yield from zip(*map(_json_values, batch.columns), strict=True)


def _json_values(column: pa.Array) -> list[Any]:
    if pa.types.is_map(column.type):
        # pyarrow's conversion of maps is slow, because it first makes an object of every entry.
        bounds = column.offsets.to_pylist()
        keys, values = (part[bounds[0] : bounds[-1]].to_pylist() for part in (column.keys, column.items))
        spans = (slice(start - bounds[0], end - bounds[0]) for start, end in itertools.pairwise(bounds))
        maps = (dict(zip(keys[span], values[span], strict=True)) for span in spans)
        return [entries if valid else None for entries, valid in zip(maps, column.is_valid().to_pylist(), strict=True)]
    cells: list[Any] = column.to_pylist()
    if pa.types.is_timestamp(column.type):
        return [cell and cell.isoformat(timespec="seconds") for cell in cells]
    if pa.types.is_binary(column.type):
        return [None if cell is None else base64.b64encode(cell).decode() for cell in cells]
    return cells


_WRITERS: dict[str, Writer] = {"csv": _write_csv, "jsonl": _write_jsonl, "parquet": _write_parquet}


def writer_of(file: str) -> Writer | None:
    return _WRITERS.get(file.lower().rpartition(".")[2])


def write_table(file: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    """Write a file on disk or S3, in the format that its ending names."""
    write = writer_of(file)
    assert write
    with temporary_folder() as folder:
        write(folder / "table", schema, parts)
        storage(file).write(file, folder / "table")
