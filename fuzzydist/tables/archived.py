"""Objects that a listing shows as readable, but that were archived when a run last tried them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import pyarrow as pa

from fuzzydist.errors import StorageError
from fuzzydist.storage.location import storage
from fuzzydist.storage.threads import map_ahead

OBJECTS = pa.schema({"object": pa.string()})


def still_archived(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Keep the `OBJECTS` that are archived now. Intelligent-Tiering says so only when an object is asked about."""
    for part in parts:
        answers = map_ahead(_is_archived, part["object"].to_pylist(), 32)
        yield part.filter(pa.array(answers, pa.bool_())).cast(OBJECTS)


def _is_archived(uri: str) -> bool:
    with suppress(StorageError):  # the worker that tries it then records the cause
        file = storage(uri).stat(uri)
        return bool(file and file.archived)
    return False
