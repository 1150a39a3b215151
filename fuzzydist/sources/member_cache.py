"""Remembering what each version of a container holds, so that an unchanged one is never scanned again."""

import io
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import StorageError
from fuzzydist.migrations.member_cache import (
    has_unread_raw_photos,
    lacks_linked_files,
    may_have_wrong_labels,
    upgraded_entry,
)
from fuzzydist.sources.accounts.account import AccountLine
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from fuzzydist.storage.threads import map_ahead

_NOTES = b"members"  # the key of an entry's metadata
_READING = b"reading"  # that of the encoding with which it was read, and of its account


@dataclass(frozen=True)
class ContainerFile:
    uri: str
    version: str
    size: int
    encoding: str | None = None  # of the names and texts in it that declare none


@dataclass(frozen=True)
class Members:
    listing: pa.Table
    passed_over: Counter[str]  # by kind
    complete: bool
    cacheable: bool = True  # False if the storage failed, so that another scan may find more
    account: Sequence[AccountLine] = ()


Scan = Callable[[ContainerFile], Members]
Glance = Callable[[ContainerFile], Members | None]
Distribute = Callable[[Scan, list[ContainerFile]], Iterable[tuple[ContainerFile, Members]]]


def scan_here(scan: Scan, files: list[ContainerFile]) -> Iterable[tuple[ContainerFile, Members]]:
    return ((file, scan(file)) for file in files)


@dataclass(frozen=True)
class MemberCache:
    folder: str | None = None
    distribute: Distribute = scan_here  # runs the scans, as on a cluster's workers
    writable: bool = True
    _empty: list[tuple[ContainerFile, Members]] = field(default_factory=list)

    def members(
        self, scan: Scan, files: list[ContainerFile], glance: Glance
    ) -> Iterator[tuple[ContainerFile, Members]]:
        unknown = []
        for file, members in zip(files, map_ahead(self._load, files, 4), strict=True):
            if members:
                yield file, members
            else:
                unknown.append(file)
        glances = list(zip(unknown, map_ahead(glance, unknown, 8), strict=True))
        seen_at_a_glance = [(file, members) for file, members in glances if members]
        to_scan = [file for file, members in glances if not members]
        for file, members in itertools.chain(seen_at_a_glance, self.distribute(scan, to_scan) if to_scan else ()):
            if len(members.listing):
                self._save(file, members)
            else:
                self._empty.append((file, members))
            yield file, members

    def known(self, uri: str, encoding: str | None) -> Members | None:
        found = storage(uri).stat(uri)
        return self._load(ContainerFile(uri, found.version, found.size, encoding)) if found else None

    def has_images_of(self, uri: str, encoding: str | None = None) -> bool:
        members = self.known(uri, encoding)
        return bool(members and members.complete and len(members.listing))

    def save_empty(self) -> None:
        """Remember the containers without images too. This waits, so that a source with none at all writes nothing."""
        while self._empty:
            self._save(*self._empty.pop())

    def _save(self, file: ContainerFile, members: Members) -> None:
        if self.folder and self.writable and members.cacheable:
            notes = json.dumps([file.version, members.passed_over, members.complete])
            sink = io.BytesIO()
            metadata = {_NOTES: notes, _READING: json.dumps([file.encoding, members.account])}
            pq.write_table(members.listing.replace_schema_metadata(metadata), sink, compression="zstd")
            storage(self.folder).write(self._uri(file), sink.getvalue())

    def _uri(self, file: ContainerFile) -> str:
        return f"{self.folder}/{digest(file.uri.encode())}"

    def _load(self, file: ContainerFile) -> Members | None:
        if not self.folder:
            return None
        try:
            listing = pq.ParquetFile(pa.BufferReader(storage(self.folder).read(self._uri(file)))).read()
        except (StorageError, pa.ArrowInvalid, OSError):  # the container is simply scanned again
            return None
        if (listing := upgraded_entry(listing)) is None or lacks_linked_files(file.uri, listing):
            return None
        version, passed_over, complete = json.loads(listing.schema.metadata[_NOTES])
        is_earlier = _READING not in listing.schema.metadata
        if is_earlier and (may_have_wrong_labels(file.uri, listing, passed_over) or has_unread_raw_photos(passed_over)):
            return None
        encoding, account = json.loads(listing.schema.metadata.get(_READING, "[null, []]"))
        is_current = (version, encoding) == (file.version, file.encoding)
        return Members(listing, Counter(passed_over), complete, account=account) if is_current else None
