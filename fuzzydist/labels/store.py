"""The label log's files. Each run or page that has news adds one, and none is ever changed."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import FuzzydistError, explained
from fuzzydist.labels.log import Entry, LabelLog
from fuzzydist.sources.labels.files import time_text
from fuzzydist.sources.listing import STRINGS
from fuzzydist.storage.location import is_s3, parent, resolve, storage
from fuzzydist.storage.presence import rebased
from fuzzydist.storage.threads import map_ahead

FOLDER = "label-log"
AUDIT_FOLDER = "audit-log"  # a second log, of the answers that nothing may be trained on
_NAME = re.compile(r"\d{8}\.parquet")
_TYPES = {"labels": STRINGS, "paths": STRINGS, "is_overruled": pa.bool_(), "is_asked": pa.bool_()}
# `model` is where the model was, by which a label file that has moved with it is known again.
_SCHEMA = pa.schema({name: _TYPES.get(name, pa.string()) for name in (*(f.name for f in fields(Entry)), "model")})
_REMEDY = "Restore it from a backup"


def has_log(model: str) -> bool:
    return bool(_names(model, FOLDER))


def read_entries(model: str) -> Iterator[Entry]:
    return read_news(model, FOLDER, 0)[0]


def read_news(model: str, folder: str, known_files: int) -> tuple[Iterator[Entry], int]:
    """Return the entries of all but a log's first `known_files`, and how many files it has now."""
    names = _names(model, folder)
    if missing := {_name(number) for number in range(len(names))}.difference(names):
        raise FuzzydistError(f"The label log lacks its file {model}/{folder}/{min(missing)}. {_REMEDY}.")
    files = map_ahead(_rows, (f"{model}/{folder}/{name}" for name in names[known_files:]), 8)
    return entries_of(model, itertools.chain.from_iterable(files)), len(names)


def entries_of(model: str, rows: Iterator[dict[str, Any]]) -> Iterator[Entry]:
    file_now, label_sets = cache(lambda file, then: file and rebased(file, then, model)), cache(frozenset[str])
    for row in rows:
        file, paths = row.get("file"), tuple(row.get("paths", ()))
        row["file"], row["labels"] = file_now(file, row.pop("model")), label_sets(tuple(row.get("labels", ())))
        if file and row["file"] != file:  # its paths may be relative, and so have changed with it
            paths += tuple(_beside(path, file, row["file"]) for path in paths if is_s3(path) == is_s3(file))
        row["paths"] = paths
        yield Entry(**row)


def save_log(model: str, log: LabelLog) -> None:
    append_entries(model, FOLDER, log.unsaved)
    log.unsaved.clear()


def append_entries(model: str, folder: str, entries: Sequence[Entry]) -> None:
    """Append the entries in one step, after those of any other writer that comes first."""
    if not entries:
        return
    now, sink = time_text(datetime.now(UTC)), pa.BufferOutputStream()
    columns: dict[str, Any] = {f.name: [getattr(entry, f.name) for entry in entries] for f in fields(Entry)}
    columns["labels"] = list(map(sorted, columns["labels"]))
    columns |= {"logged_at": [time or now for time in columns["logged_at"]], "model": [model] * len(entries)}
    pq.write_table(pa.table(columns, _SCHEMA), sink, compression="zstd", write_page_checksum=True)
    data = sink.getvalue().to_pybytes()
    for number in itertools.count(len(_names(model, folder))):
        if storage(model).replace(f"{model}/{folder}/{_name(number)}", data, None):
            break


def _beside(path: str, old_file: str, new_file: str) -> str:
    return resolve(parent(new_file), posixpath.relpath(f"/{path}", f"/{parent(old_file)}"))


def _names(model: str, folder: str) -> list[str]:
    return sorted(name for name, _ in storage(model).children(f"{model}/{folder}") if _NAME.fullmatch(name))


def _name(number: int) -> str:
    return f"{number:08}.parquet"


def _rows(uri: str) -> Iterator[dict[str, Any]]:
    with explained(f"The label log's file {uri} is damaged", _REMEDY, FuzzydistError):
        file = pq.ParquetFile(pa.BufferReader(storage(uri).read(uri)), page_checksum_verification=True)
        batches = file.read(use_threads=False).to_batches(4096)
    return (row for batch in batches for row in batch.to_pylist())
