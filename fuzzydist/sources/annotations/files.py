"""The files among which annotations and their images are looked for: on disk or S3, or inside one zip."""

import io
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import IO

from fuzzydist.errors import ErrorKind, ImageError, StorageError
from fuzzydist.sources.annotations.folder_names import name_of
from fuzzydist.sources.container import current_file
from fuzzydist.sources.containers.zip_archive import Archive
from fuzzydist.sources.member_cache import ContainerFile
from fuzzydist.sources.sheets import encoding_of, undecodable
from fuzzydist.storage.base import IMAGE_SUFFIXES, is_hidden
from fuzzydist.storage.location import first_entries, is_s3, parent, resolve, spelling_that_exists, storage

FILE_BYTES = 16 << 20  # the limit for one image's annotations, and for a list of class names
DOCUMENT_BYTES = 1_000_000_000  # that for a file that annotates many images
_START_BYTES = 1 << 16
Entries = Mapping[str, int | None]  # the sizes of a folder's files by name, with None for a subfolder


class Files:
    """It remembers what it has seen, so each listing takes a new one."""

    def __init__(self, encoding: str | None) -> None:
        self.encoding = encoding
        self.complete = True  # False if a folder could not be listed
        self._sizes: dict[str, int] = {}
        # Most files of annotations are small, and are fetched only once to be recognised and read.
        self._start = lru_cache(maxsize=256)(self._read_start)
        self.entries = lru_cache(maxsize=None)(self._visible_entries)

    def key(self, uri: str) -> str:
        """Return the key that a file has in a table."""
        return uri

    def size(self, uri: str) -> int | None:
        """Return None if there is no such file."""
        if uri not in self._sizes and (file := storage(uri).stat(uri)):
            self._sizes[uri] = file.size
        return self._sizes.get(uri)

    def spelling(self, uri: str) -> str | None:
        """Return the file that has this path, however its accents are composed."""
        return spelling_that_exists(uri)

    def names(self, folder: str) -> list[str]:
        """Return the names of all files in a folder. One that is only a guess may be closed to the user."""
        try:
            found = {name: file.size for name, file in storage(folder).children(folder) if file and not is_hidden(name)}
        except StorageError as error:
            if error.kind not in (ErrorKind.DENIED, ErrorKind.BAD_NAME):
                raise
            return []
        return sorted(found)

    def below(self, folder: str, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[str]:
        uris = []
        for batch in storage(folder).walk(folder, suffixes) if self.entries(folder) else ():
            self.complete &= not (batch.unreadable_folders or batch.broken_links)
            uris += batch.uris
            sizes = zip(batch.uris, batch.sizes, strict=True)
            self._sizes.update((uri, size) for uri, size in sizes if not uri.lower().endswith(IMAGE_SUFFIXES))
        return sorted(uris)

    def resolve(self, folder: str, written: str) -> str:
        """`../` must not lead into another bucket."""
        uri = resolve(folder, written)
        has_left = is_s3(uri) and written[:5].lower() != "s3://" and uri.split("/")[:3] != folder.split("/")[:3]
        return f"{folder}/{name_of(uri)}" if has_left else uri

    def start(self, uri: str) -> str:
        """Return the start of a file, decoded well enough to tell its format."""
        data = self._start(uri)
        return data.decode(encoding_of(data, self.encoding), "replace")

    def read(self, uri: str, limit: int = FILE_BYTES) -> bytes:
        return self._start(uri) if (self.size(uri) or 0) <= _START_BYTES else self._read(uri, limit)

    def open(self, uri: str) -> AbstractContextManager[IO[bytes]]:
        return storage(uri).open(uri)

    def text(self, uri: str, limit: int = FILE_BYTES) -> str:
        data = self.read(uri, limit)
        try:
            return data.decode(encoding_of(data, self.encoding))
        except UnicodeDecodeError as error:
            raise undecodable(self.key(uri), error, self.encoding) from error

    def _visible_entries(self, folder: str) -> Entries:
        """Return enough entries to tell a folder's layout. There are none if it is missing or closed to the user."""
        try:
            found = {name: file and file.size for name, file in first_entries(folder).items() if not is_hidden(name)}
        except StorageError as error:
            if error.kind == ErrorKind.UNAVAILABLE:
                raise
            return {}
        self._sizes.update((f"{folder}/{name}", size) for name, size in found.items() if size is not None)
        return found

    def _read_start(self, uri: str) -> bytes:
        is_small = (self.size(uri) or 0) <= _START_BYTES
        return self._read(uri, FILE_BYTES) if is_small else self._read_first(uri, _START_BYTES)

    def _read(self, uri: str, limit: int) -> bytes:
        return storage(uri).read(uri, limit=limit)

    def _read_first(self, uri: str, size: int) -> bytes:
        return storage(uri).read_range(uri, 0, size)


class ZippedFiles(Files):
    """The zip stands for a folder, and nothing exists outside it."""

    def __init__(self, uri: str, encoding: str | None) -> None:
        super().__init__(encoding)
        self._zip, file = uri, current_file(uri)
        self._archive = archive = Archive(ContainerFile(uri, file.version, file.size, encoding))
        self._members = {f"{uri}/{name}": info for name, info in (archive.images | archive.others).items()}
        self._folders: dict[str, dict[str, int | None]] = defaultdict(dict)
        for member, info in self._members.items():
            self._folders[folder := parent(member)][name_of(member)] = info.file_size
            while len(folder) > len(uri) and name_of(folder) not in self._folders[parent(folder)]:
                self._folders[parent(folder)][name_of(folder)] = None
                folder = parent(folder)

    def key(self, uri: str) -> str:
        return f"{self._zip}#{uri[len(self._zip) + 1 :]}" if uri.startswith(f"{self._zip}/") else uri

    def size(self, uri: str) -> int | None:
        return self._members[uri].file_size if uri in self._members else None

    def spelling(self, uri: str) -> str | None:
        return uri if uri in self._members else None

    def names(self, folder: str) -> list[str]:
        return sorted(name for name, size in self.entries(folder).items() if size is not None)

    def below(self, folder: str, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[str]:
        return sorted(uri for uri in self._members if uri.startswith(f"{folder}/") and uri.lower().endswith(suffixes))

    def open(self, uri: str) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self.read(uri, DOCUMENT_BYTES))

    def _visible_entries(self, folder: str) -> Entries:
        return self._folders.get(folder, {})

    def _read(self, uri: str, limit: int) -> bytes:
        if (info := self._members.get(uri)) is None:
            raise StorageError(ErrorKind.MISSING, "no such member", self.key(uri), "Check the path")
        if info.file_size > limit:
            raise StorageError(ErrorKind.TOO_LARGE, f"more than {limit:,} bytes", self.key(uri), "Make it smaller")
        [content] = self._archive.read([info])
        if isinstance(content, ImageError):
            raise StorageError(content.kind, content.cause, self.key(uri), "Write the zip again")
        return content

    def _read_first(self, uri: str, size: int) -> bytes:
        return self._archive.start_of(self._members[uri], size)


def files_at(location: str, is_file: bool, encoding: str | None) -> Files:
    return ZippedFiles(location, encoding) if is_file and location.lower().endswith(".zip") else Files(encoding)


def subfolders(entries: Entries) -> list[str]:
    return sorted(name for name, size in entries.items() if size is None)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)
