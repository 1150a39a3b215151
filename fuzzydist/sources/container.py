"""The interface of a container: a file that holds images. A member's key is `FILE#NAME`."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from fuzzydist.errors import ErrorKind, ImageError, StorageError
from fuzzydist.sources.listing import LISTING, Record, columns_of, first_folders, table_of
from fuzzydist.sources.member_cache import ContainerFile, Members
from fuzzydist.sources.source import Source
from fuzzydist.storage.location import parent, storage


@dataclass(frozen=True)
class Member:
    name: str
    version: str  # must change whenever the member's content does
    size: int
    offset: int = 0  # its place in the file, in the container's own unit
    id: str | None = None
    labels: Sequence[str] = ()


class Container(Source):
    """A container is a source by itself, and is also found inside folders. It reports damage as a `StorageError`."""

    @classmethod
    @abstractmethod
    def list_members(cls, file: ContainerFile) -> Iterator[Member | None]:
        """Yield each image once, and None for each member that is passed over."""

    @classmethod
    @abstractmethod
    def read_member(cls, uri: str, name: str) -> bytes:
        """Return one member's bytes, by its name alone."""

    @classmethod
    def extends_group(cls, group: list[Record], member: Record) -> bool:
        """Whether `read_group` should take the next listed member of a file together with those before it."""
        return False

    @classmethod
    def read_group(cls, group: list[Record]) -> Sequence[bytes | ImageError]:
        """Return the bytes of listed members of one file, in their order."""
        return [cls.read_member(member["origin"], member["uri"][len(member["origin"]) + 1 :]) for member in group]

    def batches(self) -> Iterator[pa.Table]:
        self.start_listing()
        if found := storage(self.location).stat(self.location):
            file = ContainerFile(self.location, found.version, found.size)
            yield from self.member_batches(self, parent(self.location), [file])

    @classmethod
    def member_batches(cls, source: Source, root: str, files: list[ContainerFile]) -> Iterator[pa.Table]:
        """Yield the listing of containers that `source` has found below the folder `root`."""
        for file, members in source.cache.members(cls.scan, files):
            source.passed_over += members.passed_over
            if not members.complete:
                source.note_gap(f"{file.uri}#")
            columns, count = columns_of(members.listing), len(members.listing)
            # A member without a label takes that of the container's folder, or else that of its folder inside.
            paths = [uri.replace(f"{file.uri}#", f"{root.rstrip('/')}/", 1) for uri in columns["uri"].to_pylist()]
            paths = paths if parent(file.uri) == root else [file.uri] * count
            folders = first_folders(pa.array(paths, pa.string()), root).to_pylist()
            labels = [
                stated or folder for stated, folder in zip(columns["source_labels"].to_pylist(), folders, strict=True)
            ]
            yield table_of(LISTING, count, columns | {"source_labels": labels, "source": [source.location] * count})

    @classmethod
    def scan(cls, file: ContainerFile) -> Members:
        """List a file. One that breaks off keeps the members before the break, and gets an error row itself."""
        records: list[Record] = []
        passed_over, failure = 0, None
        try:
            for member in cls.list_members(file):
                if member is None:
                    passed_over += 1
                else:
                    keys = {"uri": f"{file.uri}#{member.name}", "origin": file.uri, "source_labels": member.labels}
                    records.append(vars(member) | keys)
        except StorageError as error:
            failure = error.kind
            records.append({"uri": file.uri, "version": file.version, "error_kind": failure, "error": error.cause})
        cacheable = failure in (None, ErrorKind.DAMAGED)
        return Members(pa.Table.from_pylist(records, LISTING), passed_over, failure is None, cacheable)
