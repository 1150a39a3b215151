"""Walking through a tar's headers, in bounded memory and linear time.

tarfile parses the single blocks. Its own walk keeps every header, copies a global header into each, builds sparse maps
of any length, and in some releases takes quadratic time and memory over a malformed pax header.
"""

import os
import re
import tarfile
from collections.abc import Iterator
from typing import IO

HEADER_BYTES = 1 << 20  # the most that one member's long names and extended headers may take together
_LONG_FIELDS = {tarfile.GNUTYPE_LONGNAME: b"path", tarfile.GNUTYPE_LONGLINK: b"linkpath"}
_EXTENSIONS = (*_LONG_FIELDS, tarfile.XHDTYPE, tarfile.SOLARIS_XHDTYPE, tarfile.XGLTYPE)
_RECORD_LENGTH = re.compile(rb"(\d{1,20}) ")
_MAP_CONTINUES, _MAP_CONTINUES_AGAIN = 482, 504  # flags in a GNU sparse header, and in each block that follows it


def headers(file: IO[bytes], size: int) -> Iterator[tarfile.TarInfo]:
    """Yield each member, while the file's position is at its data."""
    position = 0
    while header := _next_header(file, position):
        if not 0 <= header.size <= size - header.offset_data:
            raise tarfile.ReadError(f"a member claims {header.size:,} bytes, which are not there")
        has_data = header.isreg() or header.type not in tarfile.SUPPORTED_TYPES
        position = header.offset_data + (_in_blocks(header.size) if has_data else 0)
        yield header


def _next_header(file: IO[bytes], start: int) -> tarfile.TarInfo | None:
    file.seek(start)
    fields: dict[bytes, bytes] = {}
    while (block := _read(file, tarfile.BLOCKSIZE)) != bytes(tarfile.BLOCKSIZE):
        header = tarfile.TarInfo.frombuf(block, tarfile.ENCODING, "surrogateescape")
        if header.type not in _EXTENSIONS:
            continues = header.type == tarfile.GNUTYPE_SPARSE and block[_MAP_CONTINUES]
            while continues:
                continues = _read(file, tarfile.BLOCKSIZE)[_MAP_CONTINUES_AGAIN]
            header.offset_data = file.tell()
            return _extended(header, fields)
        if not 0 <= header.size <= HEADER_BYTES - (file.tell() - start):
            raise tarfile.ReadError(f"a header claims more than {HEADER_BYTES:,} bytes")
        content = _read(file, _in_blocks(header.size))[: header.size]
        if header.type in _LONG_FIELDS:
            fields[_LONG_FIELDS[header.type]] = content.partition(b"\0")[0]
        elif header.type != tarfile.XGLTYPE:  # what holds for all members is no name and no size
            fields.update(_records(content))
    if fields:
        raise tarfile.ReadError("an extended header has no member")
    return None


def _records(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the keys and values of a pax header. A record is `LENGTH KEY=VALUE` and a line break."""
    position = 0
    while length := _RECORD_LENGTH.match(content, position):
        position += int(length[1])
        key, equals, value = content[length.end() : position].partition(b"=")
        if not equals or position > len(content):
            raise tarfile.ReadError("an extended header is malformed")
        yield key, value[:-1]


def _extended(header: tarfile.TarInfo, fields: dict[bytes, bytes]) -> tarfile.TarInfo:
    header.name = os.fsdecode(fields.get(b"GNU.sparse.name") or fields.get(b"path") or header.name)
    header.linkname = os.fsdecode(fields.get(b"linkpath") or header.linkname)
    header.size = int(fields.get(b"size") or header.size)
    if any(key.startswith(b"GNU.sparse.") for key in fields):
        header.type = tarfile.GNUTYPE_SPARSE
    return header


def _read(file: IO[bytes], length: int) -> bytes:
    if len(data := file.read(length)) < length:
        raise tarfile.ReadError("it has no end marker")
    return data


def _in_blocks(size: int) -> int:
    return size + -size % tarfile.BLOCKSIZE
