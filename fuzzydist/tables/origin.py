"""What results record of their origin: where the latest model and input are."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass

from fuzzydist.errors import FuzzydistError
from fuzzydist.storage.location import storage
from fuzzydist.storage.presence import rebased
from fuzzydist.tables.locations.paths import COLUMNS, rows_by_path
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
        recorded = _recorded(uri)
        return Origin(*(rebased(str(recorded[key]), recorded.get("results"), results) for key in ("model", "input")))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FuzzydistError(f"{uri} is damaged. Give --model and --index, or run `classify` again.") from error


def moved_images(results: Table, uris: Collection[str]) -> dict[str, str]:
    """Return the present key of each of these images that has moved, unless that key is among them too."""
    table = results
    with suppress(FuzzydistError):  # results can be read without their index
        table = (read_origin(results.location).index() if uris else None) or results
    found, named = rows_by_path((rows for _, rows in table.scan(COLUMNS)), uris), set(uris)
    return {uri: row["uri"] for uri, row in found.items() if row["uri"] not in named}


def write_origin(results: str, origin: Origin) -> None:
    uri = f"{results}/{PROVENANCE}"
    with suppress(FuzzydistError):  # it is missing or damaged
        if read_origin(results) == origin and _recorded(uri).get("results", results) == results:
            return
    storage(uri).write(uri, json.dumps(asdict(origin) | {"results": results}).encode())


def _recorded(uri: str) -> dict[str, str]:
    return dict(json.loads(storage(uri).read(uri)))
