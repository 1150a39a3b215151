"""A model's immutable files. Each is named by its content, and checked against that name when it is read."""

import re

import numpy as np
from safetensors.numpy import load, save

from fuzzydist.errors import DamagedModelError, ErrorKind, StorageError
from fuzzydist.fuzzy.features import Arrays
from fuzzydist.labels.store import FOLDER as LOG_FOLDER
from fuzzydist.labels.store import has_log
from fuzzydist.storage.base import digest
from fuzzydist.storage.disk import PARTIAL
from fuzzydist.storage.location import storage

_FILE = re.compile(r"(classes|shared|labels|words|background|audits)/([0-9a-f]{32})\.(safetensors|json|parquet)")
_FIRST = ("words", "shared", LOG_FOLDER)


def write_file(location: str, folder: str, data: bytes, suffix: str) -> str:
    """Store content under a name made from its digest, and return that name."""
    name = file_name(folder, data, suffix)
    storage(location).write(f"{location}/{name}", data)
    return name


def file_name(folder: str, data: bytes, suffix: str) -> str:
    return f"{folder}/{digest(data)}.{suffix}"


def read_file(location: str, name: str) -> bytes:
    uri = f"{location}/{name}"
    try:
        if (parts := _FILE.fullmatch(name)) and digest(data := storage(uri).read(uri)) == parts[2]:
            return data
    except StorageError as error:
        if error.kind != ErrorKind.MISSING:
            raise
    raise DamagedModelError(f"The model file {uri} is damaged or missing. Restore it, or train again.")


def write_arrays(location: str, folder: str, arrays: Arrays) -> str:
    data = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    return write_file(location, folder, data, "safetensors")


def read_arrays(location: str, name: str) -> Arrays:
    return load(read_file(location, name))


def unfinished_entries(location: str) -> tuple[str, ...]:
    """Return the names that an interrupted first training may have left. It writes into `_FIRST` before all else."""
    store = storage(location)
    files = [(folder, name) for folder in _FIRST for name, _ in store.children(f"{location}/{folder}")]
    if has_log(location) or any(_FILE.fullmatch(f"{folder}/{name}") for folder, name in files):
        return (*_FIRST, "teacher", "background", "classes", "labels", "versions", "pending", "model.json", PARTIAL)
    return _FIRST if all(name.startswith(PARTIAL) for _, name in files) else ()
