"""`export`: a table as one CSV, JSON Lines or Parquet file."""

import base64
import csv
import itertools
import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import UsageError
from fuzzydist.option_kinds import Place
from fuzzydist.storage.location import locate, storage
from fuzzydist.summary import Summary, counts
from fuzzydist.tables.changes import CHANGES, changed_rows
from fuzzydist.tables.table import Table

# A spreadsheet runs a cell that starts with one of these, also after spaces.
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001
# A spreadsheet that splits at semicolons ignores the quotes, so it starts a new cell after each of these characters.
_INNER_FORMULA = re.compile(r"[;\t\r\n](?= *(?:=|[-+@].*[(|]))")
_ROWS_AT_ONCE = 1024
_json = json.JSONEncoder(ensure_ascii=False).encode


class ExportSummary(Summary):
    file: str
    rows: int
    version: int  # the table's version, to pass as `since` next time
    since: int | None = None
    changes: dict[str, int] | None = None  # how many rows are new, changed and removed

    def __str__(self) -> str:
        if self.changes is not None:
            return f"{self.file}: {counts(self.changes)} since version {self.since}. Next time: --since {self.version}"
        return f"{self.file}: {self.rows:,} rows of version {self.version}"


def export(results: Place, file: Place, *, since: int | None = None) -> ExportSummary:
    """Write every row of a result table or an index to `file`, whose ending decides its format.

    With `since`, write only the images whose tags are new, changed or removed after that version of the table.
    """
    target = locate(file)
    write = _WRITERS.get(target.lower().rpartition(".")[2])
    if write is None:
        raise UsageError(f"Cannot tell the format of {target}. End its name in .csv, .jsonl or .parquet.")
    table = Table.open(locate(results))
    table.require_outside(target)
    changes = None if since is None else {"new": 0, "changed": 0, "removed": 0}
    with tempfile.TemporaryDirectory(prefix="fuzzydist-") as folder:
        path = Path(folder) / "export"
        if since is None or changes is None:
            write(path, table.schema, (rows for _, rows in table.scan()))
        else:
            write(path, CHANGES, changed_rows(table, since, changes))
        storage(target).write(target, path)
    count = sum(shard.rows for shard in table.shards()) if changes is None else sum(changes.values())
    return ExportSummary(target, count, table.version, since, changes)


def _write_parquet(path: Path, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for part in parts:
            writer.write_table(part)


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
    """Yield rows of values that JSON can hold: maps as dictionaries, and bytes in Base64."""
    for part in parts:
        for batch in part.to_batches(_ROWS_AT_ONCE):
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
    if pa.types.is_binary(column.type):
        return [None if cell is None else base64.b64encode(cell).decode() for cell in cells]
    return cells


_WRITERS = {"csv": _write_csv, "jsonl": _write_jsonl, "parquet": _write_parquet}
