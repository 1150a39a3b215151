"""An open zip: its members by name, and reading their bytes from disk or S3."""

import io
import lzma
import stat
import threading
import zipfile
import zlib
from functools import cached_property
from typing import Any

from fuzzydist.errors import ErrorKind, ImageError, StorageError
from fuzzydist.sources.containers.names import distinct, passed_over_as
from fuzzydist.sources.containers.zip_members import start_of, unpacked
from fuzzydist.sources.containers.zip_names import name_of, tidied, undecoded_forms, undecoded_name
from fuzzydist.sources.member_cache import ContainerFile
from fuzzydist.storage.base import HIDDEN, LINKS
from fuzzydist.storage.location import storage

_FETCHED_BYTES = 80 << 20  # room for a group and its gaps; the rest of a larger member is read in parts
_LOCAL_HEADER_BYTES = 256  # the usual header before a member's data is shorter than this, without its name
_ENCRYPTED = 0x1
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError, OverflowError)


class Archive:
    """A zip whose directory has been read. Several threads may read from it at once."""

    def __init__(self, file: ContainerFile) -> None:
        self._file = _FetchedAhead(file)
        try:
            self._zip = zipfile.ZipFile(self._file)
        except (*_DAMAGE, NotImplementedError) as error:
            cause = f"the zip is truncated or damaged: {error}"
            raise StorageError(ErrorKind.DAMAGED, cause, file.uri, "Write it again") from error
        self.passed_over: list[str] = []
        self.others: dict[str, zipfile.ZipInfo] = {}  # the visible files that are no images
        images = []
        for info in sorted(self._zip.infolist(), key=lambda info: info.header_offset):
            # In a name that is not decoded, the byte of a backslash may be half of a character.
            written = name_of(info, file.encoding) or undecoded_name(info)
            if (name := tidied(written)).endswith("/"):
                continue
            if kind := passed_over_as(written) or (LINKS if stat.S_ISLNK(info.external_attr >> 16) else None):
                self.passed_over.append(kind)
                if kind not in (HIDDEN, LINKS):
                    self.others[name] = info
            else:
                images.append((name, info))
        self.images = dict(zip(distinct([name for name, _ in images]), (info for _, info in images), strict=True))
        self.by_offset = {info.header_offset: info for _, info in images}

    def image_named(self, name: str) -> zipfile.ZipInfo | None:
        """Find an image by the name that it has in any encoding."""
        if name in self.images or name.isascii():
            return self.images.get(name)
        return next(filter(None, map(self._undecoded.get, undecoded_forms(name))), None)

    @cached_property
    def _undecoded(self) -> dict[str, zipfile.ZipInfo]:
        infos = self.images.values()
        return dict(zip(distinct([tidied(undecoded_name(info)) for info in infos]), infos, strict=True))

    def start_of(self, info: zipfile.ZipInfo, size: int) -> bytes:
        """Return the first bytes of a member, or none if it cannot be read."""
        try:
            return b"" if info.flag_bits & _ENCRYPTED else start_of(self._zip, info, size)
        except (*_DAMAGE, NotImplementedError, ImageError):
            return b""

    def read(self, neighbours: list[zipfile.ZipInfo]) -> list[bytes | ImageError]:
        first, last = neighbours[0], neighbours[-1]
        stop = last.header_offset + _LOCAL_HEADER_BYTES + len(last.filename.encode()) + last.compress_size
        self._file.fetch(max(first.header_offset, 0), min(stop, first.header_offset + _FETCHED_BYTES))
        try:
            return [self._content(info) for info in neighbours]
        finally:
            self._file.fetch(0, 0)

    def _content(self, info: zipfile.ZipInfo) -> bytes | ImageError:
        if info.flag_bits & _ENCRYPTED:
            return ImageError(ErrorKind.NOT_IMAGE, "it is encrypted in its zip")
        try:
            return unpacked(self._zip, info)
        except ImageError as error:
            return error
        except NotImplementedError:
            return ImageError(ErrorKind.NOT_IMAGE, "its zip uses a compression other than deflate, bzip2 and LZMA")
        except _DAMAGE as error:
            return ImageError(ErrorKind.DAMAGED, f"it is damaged in its zip: {error}")


class _FetchedAhead(io.RawIOBase):
    """A file whose reads are served from the range that this thread has fetched, if they lie inside it."""

    def __init__(self, file: ContainerFile) -> None:
        self._uri, self._size, self._position = file.uri, file.size, 0
        self._of_thread = threading.local()

    def fetch(self, start: int, stop: int) -> None:
        self._of_thread.range = start, self._read(start, stop)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def read(self, size: Any = -1) -> bytes:
        stop = self._size if size is None or size < 0 else min(self._position + size, self._size)
        start, fetched = getattr(self._of_thread, "range", (0, b""))
        if start <= self._position and stop <= start + len(fetched):
            data: bytes = fetched[self._position - start : stop - start]
        else:
            data = self._read(self._position, stop)
        self._position += len(data)
        return data

    def _read(self, start: int, stop: int) -> bytes:
        length = min(stop, self._size) - start
        return storage(self._uri).read_range(self._uri, start, length) if length > 0 else b""
