"""Deletion vectors: small files that list the rows of a shard's file which no longer count.

Ours are the protocol's simplest kind: one to a file, as a Roaring bitmap with one array of 16-bit row numbers. They
are not inline, because every checkpoint would repeat a week's worth of them.
"""

import re
import string
import struct
import uuid
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.storage.location import storage

NAME = re.compile(r"deletion_vector_[0-9a-f-]{36}\.bin")
MOST_DELETED, MOST_ROWS = 4096, 1 << 16  # what one such array holds, and the rows that it can number
# Delta's magic number; one bitmap, with key 0. Roaring's cookie; one array, with key 0, its length - 1 and its offset.
_HEADER = struct.Struct("<IQI IIHHI")
_Z85 = f"{string.digits}{string.ascii_letters}.-:+=^!/*?&<>()[]{{}}@%$#"


@dataclass(frozen=True)
class DeletionVector:
    id: str  # the UUID of its file, in Z85
    count: int

    @classmethod
    def write(cls, table: str, rows: NDArray[np.int64]) -> Self:
        """Write ascending row numbers beside a table."""
        words = struct.unpack(">4I", uuid.uuid4().bytes)
        new = cls("".join(_Z85[word // 85**place % 85] for word in words for place in (4, 3, 2, 1, 0)), len(rows))
        storage(table).write(f"{table}/{new.name}", _encoded(rows.astype("<u2").tobytes()))
        return new

    @classmethod
    def from_log(cls, descriptor: Mapping[str, Any]) -> Self | None:
        """Return None for a kind that fuzzydist does not write."""
        found = cls(descriptor["pathOrInlineDv"], descriptor["cardinality"])
        return found if len(found.id) == 20 and found.descriptor().items() <= descriptor.items() else None

    @property
    def name(self) -> str:
        digits = np.reshape([_Z85.index(letter) for letter in self.id], (4, 5))
        words = (digits @ 85 ** np.arange(4, -1, -1)).astype(">u4")
        return f"deletion_vector_{uuid.UUID(bytes=words.tobytes())}.bin"

    def rows(self, table: str) -> NDArray[np.uint16]:
        return _read(f"{table}/{self.name}")

    def descriptor(self) -> dict[str, Any]:
        size = _HEADER.size + 2 * self.count
        return {
            "storageType": "u",
            "pathOrInlineDv": self.id,
            "offset": 1,
            "sizeInBytes": size,
            "cardinality": self.count,
        }


def _encoded(array: bytes) -> bytes:
    """A file has its format's version, and the bitmap between its size and its checksum."""
    bitmap = _HEADER.pack(1681511377, 1, 0, 12346, 1, 0, len(array) // 2 - 1, 16) + array
    return struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))


@lru_cache(4096)  # a run scans a table several times, and these files never change
def _read(uri: str) -> NDArray[np.uint16]:
    remedy = "Restore it from a backup, or delete the table and run again"
    try:
        data = storage(uri).read(uri)
    except StorageError as error:
        if error.kind == ErrorKind.MISSING:
            raise StorageError(error.kind, "this deletion vector of the table is missing", uri, remedy) from error
        raise
    array = data[5 + _HEADER.size : -4]
    if not 2 <= len(array) <= 2 * MOST_DELETED or data != _encoded(array):
        raise StorageError(ErrorKind.DAMAGED, "this deletion vector of the table is damaged", uri, remedy)
    return np.frombuffer(array, "<u2")
