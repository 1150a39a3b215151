"""The side files in which tables once noted gone and moved images. A table's next run moves them into its rows."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import FuzzydistError, explained
from fuzzydist.storage.base import File, digest
from fuzzydist.storage.disk import PARTIAL
from fuzzydist.storage.location import storage

_FILLED = ("gone_at", "earlier_uris")
_NEEDED = ("uri", "source", "digest", *_FILLED)


class SideFiles:
    """They are `pruned`, `moved/*.parquet`, and `sources/DIGEST.KIND`, where the digest is that of a source."""

    def __init__(self, folder: str) -> None:
        self._folder, self._store = folder, storage(folder)
        entries = dict(self._store.children(folder))
        self._files: dict[str, File] = {name: file for name, file in entries.items() if file and name == "pruned"}
        for inner in entries.keys() & {"sources", "moved"}:
            found = self._store.children(f"{folder}/{inner}")
            self._files |= {f"{inner}/{name}": file for name, file in found if file and not name.startswith(PARTIAL)}

    def __bool__(self) -> bool:
        return bool(self._files)

    def needed_for(self, columns: Sequence[str]) -> Sequence[str]:
        """Return the columns to read in order to get these."""
        return list(dict.fromkeys([*columns, *_NEEDED])) if self._bears_on(columns) else columns

    def applied_to(self, rows: pa.Table, columns: Sequence[str]) -> pa.Table:
        """Return the `columns` of the rows, with what these files say of them."""
        if not self._bears_on(columns):
            return rows
        keys = rows.select(_NEEDED).to_pylist()
        moved = {source: self._time(f"{_start(source)}moved") for source in {row["source"] or "" for row in keys}}
        filled = {
            "gone_at": [
                row["gone_at"] or self._gone.get((row["uri"], row["source"])) or moved.get(row["source"])
                for row in keys
            ],
            "earlier_uris": [row["earlier_uris"] or self._earlier_uris.get(row["digest"]) for row in keys],
        }
        for name, values in filled.items():
            rows = rows.set_column(rows.schema.get_field_index(name), name, pa.array(values, rows[name].type))
        return rows.select(columns)

    def listing(self, source: str) -> dict[str, Any]:
        """Return the fields of a source's `Listing`."""
        has_removed_rows = "pruned" in self._files or f"{_start(source)}removed" in self._files
        return {"passed_over": self._passed_over.get(source, {}), "has_removed_rows": has_removed_rows}

    def sources(self) -> set[str]:
        return {*self._passed_over, *(self._read(name).decode() for name in self._files if name.endswith(".removed"))}

    def delete(self) -> None:
        while self._files:
            self._store.delete(f"{self._folder}/{self._files.popitem()[0]}")

    def _bears_on(self, columns: Sequence[str]) -> bool:
        return bool(self) and any(name in columns for name in _FILLED)

    @cached_property
    def _passed_over(self) -> dict[str, dict[str, int]]:
        with explained(f"A file in {self._folder}/sources is damaged", "Delete it, and run again", FuzzydistError):
            noted = [json.loads(self._read(name)) for name in self._files if ".passed-" in name]
            return {each["source"]: each["kinds"] for each in noted}

    @cached_property
    def _gone(self) -> dict[tuple[str, str], datetime | None]:
        times = {name: self._time(name) for name in self._files if ".gone-" in name}
        return {(row["uri"], row["source"]): time for name, time in times.items() for row in self._rows(name)}

    @cached_property
    def _earlier_uris(self) -> dict[str, list[str]]:
        """By digest. The files' names sort by time, and a path stands for the image that it held last."""
        names = sorted(name for name in self._files if name.startswith("moved/"))
        uris = defaultdict(list)
        for uri, key in {row["uri"]: row["digest"] for name in names for row in self._rows(name)}.items():
            uris[key].append(uri)
        return uris

    def _time(self, name: str) -> datetime | None:
        return datetime.fromtimestamp(self._files[name].modified, UTC) if name in self._files else None

    def _read(self, name: str) -> bytes:
        return self._store.read(f"{self._folder}/{name}")

    def _rows(self, name: str) -> list[dict[str, str]]:
        with explained(f"{self._folder}/{name} is damaged", "Delete it, and run again", FuzzydistError):
            return list(pq.ParquetFile(pa.BufferReader(self._read(name))).read(use_threads=False).to_pylist())


def _start(source: str) -> str:
    return f"sources/{digest(source.encode())}."
