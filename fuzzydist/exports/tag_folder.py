"""One tag's folder of links or copies, and the record of what was made in it.

An entry is recorded before it is made, and is deleted only if it still is what the record says. So a killed export
leaves nothing behind, and a person's own files are safe.
"""

import io
import json
import os
import posixpath
import shutil
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from PIL import Image

from fuzzydist.descriptors.decode import FORMATS
from fuzzydist.descriptors.pixels.quiet import quietly
from fuzzydist.errors import FuzzydistError, explained
from fuzzydist.exports.folder_names import FileNames
from fuzzydist.exports.outcome import Outcome
from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.reading import read_if_there
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import is_s3, storage
from fuzzydist.storage.threads import map_ahead

RECORDS = ".fuzzydist-links"
_THREADS = 4


class Entry(NamedTuple):
    uri: str
    version: str | None  # of the image that was copied
    digest: str | None  # of the copy; None for a link


def require_own_folder(path: str) -> None:
    if not is_s3(path) and (os.path.islink(path) or os.path.isfile(path)):
        raise FuzzydistError(
            f"{path} has to be a folder, but is a link or a file. Move it away, or name another --links."
        )


class TagFolder:
    def __init__(self, root: str, name: str, outcome: Outcome) -> None:
        self._path, self._record, self._outcome = f"{root}/{name}", f"{root}/{RECORDS}/{name}.json", outcome
        self._store = storage(root)
        require_own_folder(self._path)
        self._saved = self._store.read(self._record) if self._store.stat(self._record) else b""
        try:
            record = json.loads(self._saved or "{}")
            self._entries = {key: Entry(*values) for key, values in record.get("entries", {}).items()}
        except (ValueError, TypeError, AttributeError):
            raise FuzzydistError(f"{self._record} is damaged. Delete it and {self._path}, and export again.") from None
        self._is_ours = record.get("made_folder", not (is_s3(root) or os.path.exists(self._path)))

    def keep(self, wanted: dict[str, Entry], failed: Collection[str]) -> None:
        """Make the folder hold these entries, which are by `uri`, and none of our others.

        The entry of an image that has `failed`, or is out of reach, stays as it is. It may be the last good copy.
        """
        present = self._names()
        self._entries = {name: entry for name, entry in self._entries.items() if name in present}
        for name, entry in list(self._entries.items()):
            new_entry = wanted.get(entry.uri)
            is_current = entry.uri in failed or self._is_current(name, new_entry)
            if is_current or (new_entry and not _can_be_made(new_entry)):
                wanted.pop(entry.uri, None)
                self._outcome.note("unchanged" if is_current else "no_file")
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

    def _is_current(self, name: str, wanted: Entry | None) -> bool:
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

    def _make(self, name: str) -> Entry | None:
        """Return the entry as it has been made, or None if its image is out of reach."""
        path, entry = f"{self._path}/{name}", self._entries[name]
        if entry.digest is None:
            if not _can_be_made(entry):
                return None
            with _explained(path):
                os.makedirs(self._path, exist_ok=True)
                os.symlink(entry.uri, path)
            return entry
        if (data := read_if_there(entry.uri)) is None or not self._store.update(path, data, None):
            return None
        if not is_s3(path):
            with suppress(OSError):  # the image is on S3, or in an archive
                shutil.copystat(entry.uri, path)
        return entry._replace(digest=digest(data))

    def _save(self) -> None:
        data = json.dumps({"made_folder": self._is_ours, "entries": self._entries}, ensure_ascii=False).encode()
        if data != self._saved:
            self._store.write(self._record, data)
            self._saved = data


def _can_be_made(entry: Entry) -> bool:
    return os.path.isfile(entry.uri) if entry.digest is None else read_if_there(entry.uri) is not None


def _explained(path: str) -> AbstractContextManager[None]:
    return explained(
        f"Cannot keep {path}", "Check its permissions. On a disk without links, add --copy", FuzzydistError
    )


def _file_name(entry: Entry) -> str:
    """An image in a Parquet file may have a number for a name. Its copy needs an ending, or nothing would open it."""
    member = split_key(entry.uri, container_kinds())
    name = posixpath.basename(member[1] if member else entry.uri)
    if member and entry.digest is not None and "." not in name and (data := read_if_there(entry.uri)):
        with suppress(OSError), quietly, Image.open(io.BytesIO(data), formats=FORMATS) as image:
            return f"{name}.{str(image.format).lower().replace('mpo', 'jpeg')}"
    return name
