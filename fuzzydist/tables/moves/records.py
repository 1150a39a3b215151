"""What a table notes beside its rows: which images are gone, which sources have moved or were removed, and what
their listings passed over.

Each source has its own files, because runs on different sources may share a table.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import BoolArray
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from fuzzydist.tables.features import KeySet, find_batches
from fuzzydist.tables.table import EXTRA_FILES, Table

GONE = pa.schema({"uri": pa.string(), "source": pa.string()})
OLD_KEYS = pa.schema({"uri": pa.string(), "digest": pa.string()})

# moved: all its images are gone. removed: results follow the index in dropping its rows.
# copied: its images were in another source too, while both were there.
Mark = Literal["moved", "removed", "copied"]


class SourceRecords:
    """The records of one table, as they were when this object first read them."""

    def __init__(self, table: str) -> None:
        self._folder, self._store = f"{table}/{EXTRA_FILES}/sources", storage(table)

    def is_marked(self, source: str, mark: Mark) -> bool:
        return _name(source, mark) in self._names

    def mark(self, source: str, mark: Mark) -> None:
        self._replace(source, mark, "", source.encode())

    def is_checked(self, source: str, state: str) -> bool:
        """Whether a run found that no other source had moved to this one, with the table in this `state`."""
        return _name(source, f"checked-{state}") in self._names

    def note_check(self, source: str, state: str) -> None:
        self._replace(source, "checked-", state, source.encode())

    def note_gone(self, source: str, checksum: str, file: Path) -> None:
        """`file` holds `GONE` rows."""
        self._replace(source, "gone-", f"{checksum}.parquet", file)

    def has_gone(self, source: str, checksum: str = "") -> bool:
        names = self._starting(_name(source, "gone-"))
        return names == [_name(source, f"gone-{checksum}.parquet")] if checksum else bool(names)

    def note_passed_over(self, source: str, kinds: Mapping[str, int], *, has_new_rows: bool) -> None:
        """Keep how many files of each kind the latest listing of a source passed over.

        A run that changes nothing leaves the table of an older release, which has no such record, as it is.
        """
        if has_new_rows or self._starting(_name(source, "passed-")):
            content = json.dumps({"source": source, "kinds": kinds}, sort_keys=True).encode()
            self._replace(source, "passed-", f"{digest(content)}.json", content)

    def passed_over(self) -> dict[str, dict[str, int]]:
        """Return those counts, for each source that has any."""
        found = {}
        for uri in (f"{self._folder}/{name}" for name in sorted(self._names) if ".passed-" in name):
            try:
                noted = json.loads(self._store.read(uri))
                found[noted["source"]] = noted["kinds"]
            except (ValueError, KeyError, TypeError) as error:
                raise FuzzydistError(f"{uri} is damaged. Delete it, and run `fuzzydist index` again.") from error
        return {source: kinds for source, kinds in found.items() if kinds}

    def forget(self, source: str, kind: Literal["moved", "gone-", "passed-"]) -> None:
        self._delete(self._starting(_name(source, kind)))

    def gone(self, sources: Iterable[str] | None = None) -> Iterator[pa.Table]:
        """Yield the `GONE` rows that the listings of these sources, or of all, have lacked."""
        wanted = None if sources is None else {_name(source, "") for source in sources}
        for name in sorted(self._names):
            start, is_gone, _ = name.partition("gone-")
            if is_gone and (wanted is None or start in wanted):
                yield from _read(f"{self._folder}/{name}")

    @property
    def notes_any_gone(self) -> bool:
        return any(name.endswith((".parquet", ".moved")) for name in self._names)

    @cached_property
    def _names(self) -> set[str]:
        return {name for name, _ in self._store.children(self._folder)}

    def _starting(self, start: str) -> list[str]:
        return [name for name in self._names if name.startswith(start)]

    def _replace(self, source: str, kind: str, detail: str, content: bytes | Path) -> None:
        name, earlier = _name(source, kind + detail), self._starting(_name(source, kind))
        if name not in earlier:
            self._store.write(f"{self._folder}/{name}", content)
            self._names.add(name)
        self._delete(each for each in earlier if each != name)

    def _delete(self, names: Iterable[str]) -> None:
        for name in names:
            self._store.delete(f"{self._folder}/{name}")
            self._names.remove(name)


class GoneRows:
    """Tells which rows of an index are of images that are gone. It holds 8 bytes for each of those."""

    def __init__(self, index: Table) -> None:
        self._records = SourceRecords(index.location)

    def __bool__(self) -> bool:
        return self._records.notes_any_gone

    def among(self, rows: pa.Table) -> BoolArray:
        """Return a mask of `rows`, which have `uri` and `source`."""
        if not (len(rows) and self):
            return np.zeros(len(rows), bool)
        sources = rows["source"].to_pylist()
        moved = {source for source in set(sources) if source and self._records.is_marked(source, "moved")}
        is_gone = np.array([source in moved for source in sources])
        if len(self._hashes):
            hashes = _hashes(rows)
            is_gone |= self._hashes.take(np.searchsorted(self._hashes, hashes), mode="clip") == hashes
        return is_gone

    @cached_property
    def _hashes(self) -> NDArray[np.int64]:
        return np.sort(np.concatenate([np.empty(0, np.int64), *map(_hashes, self._records.gone())]))


def note_old_keys(index: str, file: Path) -> None:
    """Keep the `OLD_KEYS` of rows that are about to be removed, and whose bytes the index has under another key."""
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{uuid.uuid4().hex[:8]}.parquet"
    storage(index).write(f"{index}/{EXTRA_FILES}/moved/{name}", file)


def digests_of_old_keys(index: str, uris: Collection[str]) -> dict[str, str]:
    """Return the digest that each of these keys had last, if its image moved and its row was then removed."""
    folder, found = f"{index}/{EXTRA_FILES}/moved", dict[str, str]()
    names = sorted(name for name, _ in storage(index).children(folder) if name.endswith(".parquet"))
    wanted = KeySet(uris if names else ())
    for name in names:
        for part in _read(f"{folder}/{name}"):
            rows = part.filter(wanted.has(part["uri"]))
            found.update(zip(rows["uri"].to_pylist(), rows["digest"].to_pylist(), strict=True))
    return found


def new_keys(index: Table, uris: Collection[str]) -> dict[str, str]:
    """Return a present key for each of these that `digests_of_old_keys` knows and that has no row, each key once."""
    digests = digests_of_old_keys(index.location, uris)
    if not digests:
        return {}
    for rows in find_batches(index, "uri", digests, ["uri"]):
        for uri in rows["uri"].to_pylist():
            del digests[uri]
    free, taken = defaultdict[str, list[str]](list), set(uris)
    for rows in find_batches(index, "digest", digests.values(), ["uri", "digest"]):
        for row in rows.to_pylist():
            if row["uri"] not in taken:
                free[row["digest"]].append(row["uri"])
    for keys in free.values():  # so that identical files keep their order
        keys.sort(reverse=True)
    return {uri: free[key].pop() for uri, key in sorted(digests.items()) if free[key]}


def _name(source: str, ending: str) -> str:
    return f"{digest(source.encode())}.{ending}"


def _hashes(rows: pa.Table) -> NDArray[np.int64]:
    pairs = zip(rows["uri"].to_pylist(), rows["source"].to_pylist(), strict=True)
    return np.fromiter(map(hash, pairs), np.int64, len(rows))


def _read(uri: str) -> Iterator[pa.Table]:
    try:
        with storage(uri).open(uri) as opened:
            file = pq.ParquetFile(opened)
            yield from (file.read_row_group(group, use_threads=False) for group in range(file.num_row_groups))
    except (pa.ArrowInvalid, OSError) as error:
        raise FuzzydistError(f"{uri} is damaged. Delete it, and run `fuzzydist index` again.") from error
