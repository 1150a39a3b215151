"""Uncompressed tars, such as WebDataset's shards. A member's version is the digest of its content."""

import io
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import IO, Any

from fuzzydist.errors import ErrorKind, ImageError, StorageError
from fuzzydist.sources.accounts.account import AccountLine
from fuzzydist.sources.accounts.members import packed_annotations
from fuzzydist.sources.container import Container, Member, changed, current_file, no_such_member
from fuzzydist.sources.containers.names import passed_over_as
from fuzzydist.sources.containers.tar_headers import headers
from fuzzydist.sources.containers.webdataset import SIDECAR_BYTES, SIDECAR_SUFFIXES, Entry, members_of, with_sidecar
from fuzzydist.sources.listing import Record
from fuzzydist.sources.member_cache import ContainerFile
from fuzzydist.sources.source import MAX_BYTES
from fuzzydist.storage.base import LINKS, digest, text_name
from fuzzydist.storage.location import storage

_BUFFER_BYTES = 16 << 20
_GROUP_BYTES = 8 << 20  # neighbouring members are read in one request of at most this size
_LINKS_IN_A_ROW = 8


class Tar(Container):
    description, suffixes = "an uncompressed .tar", (".tar",)

    @classmethod
    def list_members(cls, file: ContainerFile) -> Iterator[Member | str | AccountLine]:
        files: list[Entry] = []
        failure = None
        try:
            for entry in _entries(file):
                if isinstance(entry, Entry):
                    files.append(entry)
                else:
                    yield entry
        except StorageError as error:
            failure = error
        # A sidecar may follow its image, and a link may come before its target. So the members are known only now.
        by_name = {entry.name: entry for entry in files}
        resolved = [_resolved(entry, by_name) for entry in files]
        yield from (LINKS for entry in resolved if entry is None)
        yield from members_of([entry for entry in resolved if entry], file.uri)
        if failure:
            raise failure

    @classmethod
    def read_member(cls, uri: str, name: str) -> bytes:
        member = _members_by_name(current_file(uri)).get(name)
        if member is None or member.size > MAX_BYTES:
            raise no_such_member(uri, name)
        return storage(uri).read_range(uri, member.offset, member.size)

    @classmethod
    def extends_group(cls, group: list[Record], member: Record) -> bool:
        return bool(group[-1]["offset"] < member["offset"] <= group[0]["offset"] + _GROUP_BYTES - member["size"])

    @classmethod
    def read_group(cls, group: list[Record]) -> list[bytes | ImageError]:
        uri, start = group[0]["origin"], group[0]["offset"]
        data = storage(uri).read_range(uri, start, group[-1]["offset"] + group[-1]["size"] - start)
        contents = (data[member["offset"] - start : member["offset"] - start + member["size"]] for member in group)
        return [
            found if digest(found) == member["version"] else changed("tar")
            for found, member in zip(contents, group, strict=True)
        ]


@lru_cache(maxsize=16)
def _members_by_name(file: ContainerFile) -> dict[str, Member]:
    members = {}
    try:
        for member in Tar.list_members(file):
            if isinstance(member, Member):
                members[member.name] = member
    except StorageError as error:
        if error.kind != ErrorKind.DAMAGED:  # the members before the damage can be read
            raise
    return members


def _entries(file: ContainerFile) -> Iterator[Entry | str | AccountLine]:
    """Stream through a tar once. Yield its images, sidecars and links, and the kind of any other file."""
    raw: Any
    with storage(file.uri).open(file.uri, file.size) as raw, io.BufferedReader(raw, _BUFFER_BYTES) as stream:
        try:
            for header in headers(stream, file.size):
                if not header.isdir():
                    yield _entry(header, stream, file.encoding)
                    yield from packed_annotations(file.uri, text_name(header.name))
        except (tarfile.TarError, ValueError, OverflowError, OSError) as error:
            kind = ErrorKind.UNAVAILABLE if isinstance(error, OSError) else ErrorKind.DAMAGED
            raise StorageError(kind, f"the tar is truncated or damaged: {error}", file.uri, "Write it again") from error


def _entry(header: tarfile.TarInfo, stream: IO[bytes], encoding: str | None) -> Entry | str:
    name = text_name(header.name).removeprefix("./")
    kind = passed_over_as(name)
    if kind and kind not in SIDECAR_SUFFIXES:
        return kind
    if header.islnk() or header.issym():
        folder = posixpath.dirname(name) if header.issym() else ""
        return Entry(name, target=posixpath.normpath(posixpath.join(folder, text_name(header.linkname))))
    if not header.isreg() or header.type == tarfile.GNUTYPE_SPARSE:
        return "sparse or special files"
    entry = Entry(name, header.offset_data, header.size)
    if not kind:
        version = digest(stream.read(header.size)) if header.size <= MAX_BYTES else str(header.size)
        return replace(entry, version=version)
    if header.size > SIDECAR_BYTES:
        return "sidecars above 1 MB"
    return with_sidecar(entry, stream.read(header.size), encoding)


def _resolved(entry: Entry, by_name: dict[str, Entry]) -> Entry | None:
    """Return a link as a copy of its target. Return None if that is outside the tar, or is another kind of file."""
    found = entry
    with suppress(KeyError):
        for _ in range(_LINKS_IN_A_ROW):
            if found.target is None:
                return replace(found, name=entry.name) if found.is_sidecar == entry.is_sidecar else None
            found = by_name[found.target]
    return None
