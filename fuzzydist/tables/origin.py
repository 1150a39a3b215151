"""What results record of their origin: where the latest model and input are."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass

from fuzzydist.errors import FuzzydistError
from fuzzydist.storage.location import storage
from fuzzydist.storage.whereabouts import rebased
from fuzzydist.tables.moves.records import new_keys
from fuzzydist.tables.table import PROVENANCE, Table


@dataclass(frozen=True)
class Origin:
    model: str
    input: str

    def index(self) -> Table | None:
        """Return the input, if it is an index. A file, such as a manifest or a tar, cannot be one."""
        return None if storage(self.input).stat(self.input) else Table.find(self.input, "index")


def read_origin(results: str) -> Origin:
    """Return the locations as they are now, also if they have moved with the results."""
    uri = f"{results}/{PROVENANCE}"
    try:
        recorded = json.loads(storage(uri).read(uri))
        return Origin(*(rebased(str(recorded[key]), recorded.get("results"), results) for key in ("model", "input")))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FuzzydistError(f"{uri} is damaged. Give --model and --index, or run `classify` again.") from error


def moved_images(results: str, uris: Collection[str]) -> dict[str, str]:
    """Return the present key of each of these images that has moved, and whose old row was then removed."""
    with suppress(FuzzydistError):  # results can be read without their index
        if uris and (index := read_origin(results).index()):
            return new_keys(index, uris)
    return {}


def write_origin(results: str, origin: Origin, *, has_new_rows: bool) -> None:
    """A run that changes nothing leaves the file of an older release, which lacks `results`, as it is."""
    uri, data = f"{results}/{PROVENANCE}", json.dumps(asdict(origin) | {"results": results}).encode()
    current = [data] if has_new_rows else [data, json.dumps(asdict(origin)).encode()]
    if not storage(uri).stat(uri) or storage(uri).read(uri) not in current:
        storage(uri).write(uri, data)
