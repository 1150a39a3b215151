"""What the storage says of images now. A list of duplicates must not lead anyone to delete a picture's last file."""

import os

import numpy as np
import pyarrow as pa

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.fuzzy.features import BoolArray, IntArray
from fuzzydist.storage.location import is_s3, storage
from fuzzydist.storage.threads import map_ahead


def file_merits(uris: pa.ChunkedArray) -> IntArray:
    """Return each file's size, which metadata make larger. It is 0 for a link, and -1 where there is no file."""
    listed = uris.to_pylist()
    merits = map_ahead(_merit, listed, 32) if any(map(is_s3, listed)) else map(_merit, listed)
    return np.fromiter(merits, np.int64, len(listed))


def are_one_file(uris: pa.ChunkedArray, others: pa.ChunkedArray) -> BoolArray:
    """Mark the pairs of paths that lead to the same file through a link."""
    pairs = zip(uris.to_pylist(), others.to_pylist(), strict=True)
    return np.array([os.path.realpath(one) == os.path.realpath(other) for one, other in pairs], bool)


def _merit(uri: str) -> int:
    try:
        file = storage(uri).stat(uri)
    except StorageError as error:
        if error.kind == ErrorKind.UNAVAILABLE:
            raise
        file = None
    return -1 if file is None else 0 if os.path.islink(uri) else file.size
