"""Tar shards in the WebDataset layout. A member's version is the digest of its content."""

import io
import json
import tarfile
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from fuzzydist.errors import ErrorKind, ImageError, StorageError
from fuzzydist.sources.container import Container, Member
from fuzzydist.sources.listing import Record
from fuzzydist.sources.member_cache import ContainerFile
from fuzzydist.sources.source import IMAGE_SUFFIXES, MAX_BYTES
from fuzzydist.storage.base import digest, is_hidden, text_name
from fuzzydist.storage.location import storage

_SIDECAR_BYTES = 1 << 20
_BUFFER_BYTES = 16 << 20
_GROUP_BYTES = 8 << 20  # neighbouring members are read in one request of at most this size


class Tar(Container):
    description, suffixes = "an uncompressed .tar", (".tar",)

    @classmethod
    def list_members(cls, file: ContainerFile) -> Iterator[Member | None]:
        images: dict[str, Member] = {}  # of two members with one name the later counts, as in `tar -x`
        labels: dict[str, set[str]] = defaultdict(set)
        failure = None
        try:
            for entry, name, content in _entries(file.uri, file.size):
                if name.lower().endswith(IMAGE_SUFFIXES) and not any(map(is_hidden, name.split("/"))):
                    version = digest(content.read()) if entry.size <= MAX_BYTES else str(entry.size)
                    images[name] = Member(name, version, entry.size, entry.offset_data, _sample_key(name))
                    continue
                yield None
                if name.lower().endswith((".cls", ".json")) and entry.size <= _SIDECAR_BYTES:
                    labels[_sample_key(name)].update(_sidecar_labels(name, content.read()))
        except (StorageError, tarfile.TarError) as error:
            failure = error if isinstance(error, StorageError) else _damaged(file.uri, error)
        # A sidecar may follow its image, so the labels are known only now.
        yield from (replace(image, labels=sorted(labels[_sample_key(name)])) for name, image in images.items())
        if failure:
            raise failure

    @classmethod
    def read_member(cls, uri: str, name: str) -> bytes:
        file = storage(uri).stat(uri)
        try:
            for entry, found, content in _entries(uri, file.size) if file else ():
                if found == name and entry.size <= MAX_BYTES:
                    return content.read()
        except tarfile.TarError as error:
            raise _damaged(uri, error) from error
        raise StorageError(ErrorKind.MISSING, "no such member", f"{uri}#{name}", "Check the path")

    @classmethod
    def extends_group(cls, group: list[Record], member: Record) -> bool:
        return bool(group[-1]["offset"] < member["offset"] <= group[0]["offset"] + _GROUP_BYTES - member["size"])

    @classmethod
    def read_group(cls, group: list[Record]) -> list[bytes | ImageError]:
        uri, start = group[0]["origin"], group[0]["offset"]
        data = storage(uri).read_range(uri, start, group[-1]["offset"] + group[-1]["size"] - start)
        contents = (data[member["offset"] - start : member["offset"] - start + member["size"]] for member in group)
        changed = ImageError(ErrorKind.UNAVAILABLE, "its tar changed during the run")
        return [
            found if digest(found) == member["version"] else changed
            for found, member in zip(contents, group, strict=True)
        ]


def _entries(uri: str, size: int) -> Iterator[tuple[tarfile.TarInfo, str, IO[bytes]]]:
    """Stream through a tar once, and yield each file's header, name and content."""
    raw: Any
    with storage(uri).open(uri, size) as raw:
        stream = io.BufferedReader(raw, _BUFFER_BYTES)
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for entry in archive:
                if entry.isreg() and not entry.issparse() and (content := archive.extractfile(entry)):
                    yield entry, text_name(entry.name).removeprefix("./"), content
            # tarfile takes a broken or missing header for the end of the archive.
            stream.seek(archive.offset)
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no end marker")


def _damaged(uri: str, error: tarfile.TarError) -> StorageError:
    return StorageError(ErrorKind.DAMAGED, f"the tar is truncated or damaged: {error}", uri, "Write it again")


def _sample_key(name: str) -> str:
    """WebDataset groups the files of a sample by their path up to the first dot of the name."""
    folder, slash, last = name.rpartition("/")
    return folder + slash + last.partition(".")[0]


def _sidecar_labels(name: str, data: bytes) -> list[str]:
    try:
        if name.lower().endswith(".cls"):
            values = data.decode("utf-8-sig").splitlines()
        else:
            value = json.loads(data, parse_float=str).get("label")
            values = value if isinstance(value, list) else [value]
    except (ValueError, AttributeError):  # a sidecar of another kind
        return []
    stripped = (str(value).strip() for value in values if value is not None)
    return [unicodedata.normalize("NFC", label) for label in stripped if label]
