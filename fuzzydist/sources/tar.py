"""Tar shards in the WebDataset layout. A member's key is `TAR#NAME`, and its version is its content's digest."""

import io
import json
import os
import tarfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.descriptors.limits import MAX_BYTES
from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.sources.source import IMAGE_SUFFIXES, Record
from fuzzydist.storage.location import is_hidden, storage
from fuzzydist.tables.schema import LISTING, digest
from fuzzydist.tables.shards import ahead

_SIDECAR_BYTES = 1 << 20
_STREAM_BYTES = 16 << 20


@dataclass(frozen=True)
class Tar:
    uri: str
    version: str
    size: int


@dataclass(frozen=True)
class Contents:
    members: pa.Table  # `LISTING`, with the labels of the sidecars
    passed_over: int
    complete: bool
    lasting: bool = True  # False if the storage failed, and not the tar


Scan = Callable[[list[Tar]], Iterable[tuple[Tar, Contents]]]


class TarIndex:
    """Remembers what each version of a tar holds, so that a finished tar is never read again."""

    def __init__(self, folder: str | None = None, scan: Scan | None = None, *, remember: bool = True) -> None:
        self.folder = folder
        self.scan: Scan = scan or (lambda tars: ((tar, scan_tar(tar)) for tar in tars))
        self.remember = remember

    def contents(self, tars: list[Tar]) -> Iterator[tuple[Tar, Contents]]:
        unknown = []
        for tar, contents in zip(tars, ahead(self._recall, tars, 4), strict=True):
            if contents:
                yield tar, contents
            else:
                unknown.append(tar)
        for tar, contents in self.scan(unknown) if unknown else ():
            if self.folder and self.remember and contents.lasting and len(contents.members):
                notes = json.dumps([tar.version, contents.passed_over, contents.complete])
                sink = io.BytesIO()
                pq.write_table(contents.members.replace_schema_metadata({"tar": notes}), sink, compression="zstd")
                storage(self.folder).write(self._uri(tar), sink.getvalue())
            yield tar, contents

    def _uri(self, tar: Tar) -> str:
        return f"{self.folder}/{digest(tar.uri.encode())}"

    def _recall(self, tar: Tar) -> Contents | None:
        if not self.folder:
            return None
        try:
            members = pq.ParquetFile(pa.BufferReader(storage(self.folder).read(self._uri(tar)))).read()
        except (StorageError, pa.ArrowInvalid, OSError):  # it is only a cache
            return None
        version, passed_over, complete = json.loads(members.schema.metadata[b"tar"])
        return Contents(members, passed_over, complete) if version == tar.version else None


def scan_tar(tar: Tar) -> Contents:
    """Stream through a tar once. One that breaks off keeps its whole members, and gets an error row itself."""
    images: dict[str, Record] = {}  # by name: of two members with one name the later counts, as in `tar -x`
    labels: dict[str, list[str]] = {}
    passed_over = 0
    failure = None
    try:
        for member, name, content in _members(tar):
            key = _sample_key(name)
            if name.lower().endswith(IMAGE_SUFFIXES) and not any(map(is_hidden, name.split("/"))):
                version = digest(content.read()) if member.size <= MAX_BYTES else str(member.size)
                place = {"origin": tar.uri, "offset": member.offset_data, "size": member.size}
                images[name] = {"uri": f"{tar.uri}#{name}", "id": key, "version": version} | place
                continue
            passed_over += 1
            if name.lower().endswith((".cls", ".json")) and member.size <= _SIDECAR_BYTES:
                labels.setdefault(key, []).extend(_sidecar_labels(name, content.read()))
    except StorageError as error:
        failure = error.kind, error.cause
    except tarfile.TarError as error:
        failure = ErrorKind.DAMAGED, f"the tar is truncated or damaged: {error}"
    records = [image | {"source_labels": sorted(set(labels.get(image["id"], ())))} for image in images.values()]
    if failure:
        records.append({"uri": tar.uri, "version": tar.version, "error_kind": failure[0], "error": failure[1]})
    lasting = failure is None or failure[0] == ErrorKind.DAMAGED
    return Contents(pa.Table.from_pylist(records, LISTING), passed_over, failure is None, lasting)


def split_member(uri: str) -> tuple[str, str] | None:
    """Return the tar and the member's name, if `uri` is a member's key."""
    end = uri.lower().find(".tar#") + len(".tar")
    return (uri[:end], uri[end + 1 :]) if end >= len(".tar") else None


def read_member(tar: str, name: str) -> bytes:
    """Find one member by its name, where no listing gives its place."""
    file = storage(tar).stat(tar)
    try:
        for member, found, content in _members(Tar(tar, file.version, file.size)) if file else ():
            if found == name and member.size <= MAX_BYTES:
                return content.read()
    except tarfile.TarError as error:
        raise StorageError(ErrorKind.DAMAGED, "the tar is truncated or damaged", tar, "Write it again") from error
    raise StorageError(ErrorKind.MISSING, "no such member", f"{tar}#{name}", "Check the path")


def _members(tar: Tar) -> Iterator[tuple[tarfile.TarInfo, str, IO[bytes]]]:
    raw: Any
    with storage(tar.uri).open(tar.uri, tar.size) as raw:
        stream = io.BufferedReader(raw, _STREAM_BYTES)
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                if member.isreg() and not member.issparse() and (content := archive.extractfile(member)):
                    name = os.fsencode(member.name).decode(errors="backslashreplace")
                    yield member, name.removeprefix("./"), content
            # tarfile takes a broken or missing header for the end of the archive.
            stream.seek(archive.offset)
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no end marker")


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
