"""A folder for each tag, with links to its images or copies of them.

Each has a record of what was made in it. An entry is recorded before it is made, and is deleted only if it still is
what the record says. So a killed export leaves nothing behind, and a person's own files are safe.
"""

import io
import itertools
import json
import os
import posixpath
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from fuzzydist.descriptors.decode import FORMATS
from fuzzydist.descriptors.pixels.quiet import quietly
from fuzzydist.errors import FuzzydistError, UsageError, explained
from fuzzydist.execution.progress import progress
from fuzzydist.exports.folder_names import FileNames, folder_name
from fuzzydist.exports.outcome import Outcome
from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.reading import read_if_there
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import is_s3, storage
from fuzzydist.storage.scratch import scratch
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.table import Table

COUNTS = ("made", "deleted", "unchanged", "left_alone", "no_file")
RECORDS = ".fuzzydist-links"
_THREADS = 4
_TAGGED = pa.schema(dict.fromkeys(("folder", "uri", "version", "digest"), pa.string()))


class _Entry(NamedTuple):
    uri: str
    version: str | None  # of the image that was copied
    digest: str | None  # of the copy; None for a link


def require_place_for_links(folder: str, sources: Iterable[str], *, copies: bool) -> None:
    if is_s3(folder) and not copies:
        raise UsageError(f"S3 has no links, and --links is {folder}. Add --copy, or name a folder on disk.")
    if not is_s3(folder) and os.path.isfile(folder):
        raise UsageError(f"--links is a folder, but {folder} is a file. Name another.")
    for source in sources:
        if f"{folder}/".startswith(f"{source}/"):
            raise UsageError(
                f"{folder} lies in {source}, where the next run would take its links for new images. "
                "Name a folder outside it."
            )


def write_links(results: Table, folder: str, classes: Collection[str], *, copies: bool) -> Outcome:
    """With `classes`, only their folders are touched."""
    outcome, sources = Outcome(), set[str]()
    results.require_outside(f"{folder}/")
    with scratch() as space, progress("links", "folders") as show:
        space.put("tagged", _TAGGED, _tagged(results, classes, sources))
        space.derive("sorted", "SELECT * FROM tagged ORDER BY folder, uri")
        needed = {name for (name,) in space.fetch("SELECT DISTINCT folder FROM tagged")}
        for place in (folder, *(f"{folder}/{name}" for name in needed)):
            require_place_for_links(place, sources, copies=copies)
        _require_own_folder(records := f"{folder}/{RECORDS}")
        earlier = {
            name.removesuffix(".json") for name, _ in storage(folder).children(records) if name.endswith(".json")
        }
        unneeded = (earlier & set(map(folder_name, classes)) if classes else earlier) - needed
        rows = (row for part in space.read("sorted") for row in part.to_pylist())
        groups = itertools.groupby(rows, lambda row: row["folder"])
        # Our names start with no dot, so a record that someone has planted cannot name ".." either.
        emptied = ((name, ()) for name in sorted(unneeded) if name and not name.startswith("."))
        for done, (name, own) in enumerate(itertools.chain(emptied, groups), 1):
            entries = (
                _Entry(row["uri"], row["version"], row["digest"] or "") if copies else _Entry(row["uri"], None, None)
                for row in own
            )
            _TagFolder(folder, name, outcome).keep({entry.uri: entry for entry in entries})
            show(done, len(needed) + len(unneeded))
    if outcome.counts["no_file"] and not (outcome.counts["made"] or outcome.counts["unchanged"]):
        remedy = "Check that their storage is mounted" + ". For images on S3 or in an archive, add --copy" * (
            not copies
        )
        outcome.failure = f"No tagged image of {results.location} is a file within reach. {remedy}."
    return outcome


def _tagged(results: Table, classes: Collection[str], sources: set[str]) -> Iterator[pa.Table]:
    """Yield a row for each image and tag, and note the images' `sources`."""
    for rows in results.scan_present(["uri", "version", "digest", "source", "labels"]):
        sources.update(pc.unique(rows["source"]).drop_null().to_pylist())
        tags = pc.list_flatten(rows["labels"]).combine_chunks().dictionary_encode()
        names = [folder_name(tag) if not classes or tag in classes else None for tag in tags.dictionary.to_pylist()]
        tagged = rows.select(_TAGGED.names[1:]).take(pc.list_parent_indices(rows["labels"]))
        tagged = tagged.add_column(0, "folder", pa.array(names, pa.string()).take(tags.indices))
        yield tagged.filter(tagged["folder"].is_valid())


def _require_own_folder(path: str) -> None:
    if not is_s3(path) and (os.path.islink(path) or os.path.isfile(path)):
        raise FuzzydistError(
            f"{path} has to be a folder, but is a link or a file. Move it away, or name another --links."
        )


class _TagFolder:
    def __init__(self, root: str, name: str, outcome: Outcome) -> None:
        self._path, self._record, self._outcome = f"{root}/{name}", f"{root}/{RECORDS}/{name}.json", outcome
        self._store = storage(root)
        _require_own_folder(self._path)
        self._saved = self._store.read(self._record) if self._store.stat(self._record) else b""
        try:
            record = json.loads(self._saved or "{}")
            self._entries = {key: _Entry(*values) for key, values in record.get("entries", {}).items()}
        except (ValueError, TypeError, AttributeError):
            raise FuzzydistError(f"{self._record} is damaged. Delete it and {self._path}, and export again.") from None
        self._is_ours = record.get("made_folder", not (is_s3(root) or os.path.exists(self._path)))

    def keep(self, wanted: dict[str, _Entry]) -> None:
        """Make the folder hold these entries, which are by `uri`, and none of our others."""
        present = self._names()
        self._entries = {name: entry for name, entry in self._entries.items() if name in present}
        for name, entry in list(self._entries.items()):
            if self._is_current(name, wanted.get(entry.uri)):
                del wanted[entry.uri]
                self._outcome.note("unchanged")
                continue
            if self._is_as_made(name):
                self._store.delete(f"{self._path}/{name}")
                present.remove(name)
                self._outcome.note("deleted")
            else:
                self._outcome.note("left_alone", f"{self._path}/{name} is left alone: it is no longer as it was made.")
            del self._entries[name]
        names = FileNames(present)
        new = {names.new(_file_name(entry), entry.uri): entry for entry in wanted.values()}
        self._entries |= new
        self._save()
        for name, made in zip(new, map_ahead(self._make, new, _THREADS), strict=True):
            self._outcome.note("made" if made else "no_file")
            if made:
                self._entries[name] = made
            else:
                del self._entries[name]
        self._save()
        if not self._entries:
            if self._is_ours:
                with suppress(OSError):  # it holds a person's files
                    os.rmdir(self._path)
            self._store.delete(self._record)

    def _names(self) -> set[str]:
        if is_s3(self._path):
            return {name for name, _ in self._store.children(self._path)}
        with _explained(self._path):  # `children` would pass over broken links
            return set(os.listdir(self._path)) if os.path.exists(self._path) else set()

    def _is_current(self, name: str, wanted: _Entry | None) -> bool:
        """A copy is not read to decide this, so one that a person has edited stays while its tag does."""
        entry = self._entries[name]
        if wanted is None or (entry.digest is None) != (wanted.digest is None):
            return False
        return self._is_as_made(name) if entry.digest is None else entry.version == wanted.version

    def _is_as_made(self, name: str) -> bool:
        path, entry = f"{self._path}/{name}", self._entries[name]
        if os.path.islink(path):
            return entry.digest is None and os.readlink(path) == entry.uri
        return bool(entry.digest and self._store.stat(path)) and digest(self._store.read(path)) == entry.digest

    def _make(self, name: str) -> _Entry | None:
        """Return the entry as it has been made, or None if its image is out of reach."""
        path, entry = f"{self._path}/{name}", self._entries[name]
        if entry.digest is None:
            if not os.path.isfile(entry.uri):
                return None
            with _explained(path):
                os.makedirs(self._path, exist_ok=True)
                os.symlink(entry.uri, path)
            return entry
        if (data := read_if_there(entry.uri)) is None or not self._store.update(path, data, None):
            return None
        return entry._replace(digest=digest(data))

    def _save(self) -> None:
        data = json.dumps({"made_folder": self._is_ours, "entries": self._entries}, ensure_ascii=False).encode()
        if data != self._saved:
            self._store.write(self._record, data)
            self._saved = data


def _explained(path: str) -> AbstractContextManager[None]:
    return explained(
        f"Cannot keep {path}", "Check its permissions. On a disk without links, add --copy", FuzzydistError
    )


def _file_name(entry: _Entry) -> str:
    """An image in a Parquet file may have a number for a name. Its copy needs an ending, or nothing would open it."""
    member = split_key(entry.uri, container_kinds())
    name = posixpath.basename(member[1] if member else entry.uri)
    if member and entry.digest is not None and "." not in name and (data := read_if_there(entry.uri)):
        with suppress(OSError), quietly, Image.open(io.BytesIO(data), formats=FORMATS) as image:
            return f"{name}.{str(image.format).lower().replace('mpo', 'jpeg')}"
    return name
