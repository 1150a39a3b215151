"""Remembering what each version of a container holds, so that an unchanged one is never scanned again."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import StorageError
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from fuzzydist.storage.threads import map_ahead


@dataclass(frozen=True)
class ContainerFile:
    uri: str
    version: str
    size: int


@dataclass(frozen=True)
class Members:
    listing: pa.Table
    passed_over: int
    complete: bool
    cacheable: bool = True  # False if the storage failed, so that another scan may find more


Scan = Callable[[ContainerFile], Members]
Distribute = Callable[[Scan, list[ContainerFile]], Iterable[tuple[ContainerFile, Members]]]


def scan_here(scan: Scan, files: list[ContainerFile]) -> Iterable[tuple[ContainerFile, Members]]:
    return ((file, scan(file)) for file in files)


@dataclass(frozen=True)
class MemberCache:
    folder: str | None = None
    distribute: Distribute = scan_here  # runs the scans, as on a cluster's workers
    writable: bool = True

    def members(self, scan: Scan, files: list[ContainerFile]) -> Iterator[tuple[ContainerFile, Members]]:
        unknown = []
        for file, members in zip(files, map_ahead(self._load, files, 4), strict=True):
            if members:
                yield file, members
            else:
                unknown.append(file)
        for file, members in self.distribute(scan, unknown) if unknown else ():
            if self.folder and self.writable and members.cacheable and len(members.listing):
                notes = json.dumps([file.version, members.passed_over, members.complete])
                sink = io.BytesIO()
                pq.write_table(members.listing.replace_schema_metadata({"tar": notes}), sink, compression="zstd")
                storage(self.folder).write(self._uri(file), sink.getvalue())
            yield file, members

    def _uri(self, file: ContainerFile) -> str:
        return f"{self.folder}/{digest(file.uri.encode())}"

    def _load(self, file: ContainerFile) -> Members | None:
        if not self.folder:
            return None
        try:
            listing = pq.ParquetFile(pa.BufferReader(storage(self.folder).read(self._uri(file)))).read()
        except (StorageError, pa.ArrowInvalid, OSError):  # the container is simply scanned again
            return None
        version, passed_over, complete = json.loads(listing.schema.metadata[b"tar"])  # format 1's key, for any kind
        return Members(listing, passed_over, complete) if version == file.version else None
