"""What a table notes of each source's latest listing. Each has its own file, as runs may share a table."""

import json
from dataclasses import asdict, dataclass, field

from fuzzydist.errors import FuzzydistError
from fuzzydist.migrations.side_files import SideFiles
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from fuzzydist.storage.threads import map_ahead


@dataclass(frozen=True)
class Listing:
    source: str
    passed_over: dict[str, int] = field(default_factory=dict)  # by kind of file
    lost_labels: list[str] = field(default_factory=list)  # source labels whose images were all out of reach
    has_removed_rows: bool = False  # ever; results that are made from this table then remove theirs too
    unfinished_since: int | None = None  # the table's version before a run that has yet to delete moved images' rows
    faults: list[str] = field(default_factory=list)  # why its account of labels does not add up


class Listings:
    def __init__(self, folder: str, side_files: SideFiles) -> None:
        self._folder, self._side_files = folder, side_files
        self._names = {name for name, _ in storage(folder).children(folder) if name.endswith(".json")}

    def of(self, source: str) -> Listing:
        name = _name(source)
        return self._read(name) if name in self._names else Listing(source, **self._side_files.listing(source))

    def every(self) -> list[Listing]:
        stored = {listing.source: listing for listing in map_ahead(self._read, sorted(self._names), 8)}
        return [*stored.values(), *map(self.of, sorted(self._side_files.sources() - stored.keys()))]

    def save(self, listing: Listing) -> None:
        """A listing with nothing to note needs no file."""
        name = _name(listing.source)
        if listing != (self._read(name) if name in self._names else Listing(listing.source)):
            fields = {key: value for key, value in asdict(listing).items() if value or key != "faults"}
            storage(self._folder).write(f"{self._folder}/{name}", json.dumps(fields).encode())
            self._names.add(name)

    def _read(self, name: str) -> Listing:
        uri = f"{self._folder}/{name}"
        try:
            return Listing(**json.loads(storage(uri).read(uri)))
        except (ValueError, TypeError) as error:
            raise FuzzydistError(f"{uri} is damaged. Delete it, and run again.") from error


def _name(source: str) -> str:
    return f"{digest(source.encode())}.json"
