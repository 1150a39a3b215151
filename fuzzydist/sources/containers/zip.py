"""Zip files. Listing one reads only its directory, and a member's version is its size and checksum."""

import threading
import zipfile
from collections.abc import Iterator, Sequence
from functools import lru_cache

from fuzzydist.errors import ImageError, StorageError
from fuzzydist.sources.accounts.account import AccountLine
from fuzzydist.sources.accounts.members import packed_annotations
from fuzzydist.sources.container import Container, Member, changed, current_file, no_such_member
from fuzzydist.sources.containers.zip_archive import Archive
from fuzzydist.sources.containers.zip_names import name_of
from fuzzydist.sources.listing import Record
from fuzzydist.sources.member_cache import ContainerFile
from fuzzydist.sources.source import MAX_BYTES

_GROUP_BYTES = 8 << 20  # neighbouring members are read in one request of about this size
_GAP_BYTES = 256 << 10  # other members between two images are fetched too, up to this size


class Zip(Container):
    description, suffixes = "a .zip", (".zip",)
    may_have_wrapper = may_have_annotations = True

    @classmethod
    def list_members(cls, file: ContainerFile) -> Iterator[Member | str | AccountLine]:
        archive = Archive(file)
        yield from archive.passed_over
        for name, info in archive.images.items():
            is_garbled = name_of(info, file.encoding) is None
            yield Member(name, _version(info), info.file_size, info.header_offset, is_garbled=is_garbled)
        for name in archive.others:
            yield from packed_annotations(file.uri, name)

    @classmethod
    def read_member(cls, uri: str, name: str) -> bytes:
        archive = _opened(current_file(uri))
        if (info := archive.image_named(name)) is None or info.file_size > MAX_BYTES:
            raise no_such_member(uri, name)
        [content] = archive.read([info])
        if isinstance(content, ImageError):
            raise StorageError(content.kind, content.cause, f"{uri}#{name}", "Write the zip again")
        return content

    @classmethod
    def extends_group(cls, group: list[Record], member: Record) -> bool:
        last = group[-1]
        is_next = last["offset"] < member["offset"] <= last["offset"] + last["size"] + _GAP_BYTES
        return bool(is_next and len(group) < 256 and sum(each["size"] for each in (*group, member)) <= _GROUP_BYTES)

    @classmethod
    def read_group(cls, group: list[Record]) -> Sequence[bytes | ImageError]:
        archive = _opened(current_file(group[0]["origin"]))
        infos = [archive.by_offset.get(member["offset"]) for member in group]
        current = [info for info, each in zip(infos, group, strict=True) if info and _version(info) == each["version"]]
        if len(current) < len(group):
            return [changed("zip")] * len(group)
        return archive.read(current)


_opening = threading.Lock()
_cached_archive = lru_cache(maxsize=4)(Archive)


def _opened(file: ContainerFile) -> Archive:
    with _opening:  # or each of a task's threads would fetch the directory
        return _cached_archive(file)


def _version(info: zipfile.ZipInfo) -> str:
    return f"{info.file_size}-{info.CRC:08x}"
