"""Deletion vectors: the rows of a shard's file that no longer count, as the table's log spells them.

Ours are the protocol's simplest kind: inline, and a Roaring bitmap of one array of 16-bit row numbers.
"""

import string
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

MOST_DELETED, MOST_ROWS = 4096, 1 << 16  # what one such array holds, and the rows that it can number
# Delta's magic number; one bitmap, with key 0. Roaring's cookie; one array, with key 0, its length - 1 and its offset.
_HEADER = struct.Struct("<IQI IIHHI")
_Z85 = np.frombuffer(f"{string.digits}{string.ascii_letters}.-:+=^!/*?&<>()[]{{}}@%$#".encode(), np.uint8)
_Z85_ORDER = np.argsort(_Z85)
_Z85_PLACES = 85 ** np.arange(4, -1, -1)


@dataclass(frozen=True)
class DeletionVector:
    text: str  # it stays encoded until the shard is read, because a table may have tens of thousands
    count: int

    @classmethod
    def of(cls, rows: NDArray[np.int64]) -> Self:
        """Encode ascending row numbers."""
        data = _HEADER.pack(1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16) + rows.astype("<u2").tobytes()
        words = np.frombuffer(data + bytes(-len(data) % 4), ">u4")
        return cls(_Z85[words[:, None] // _Z85_PLACES % 85].tobytes().decode(), len(rows))

    @classmethod
    def from_log(cls, descriptor: Mapping[str, Any]) -> Self | None:
        """Return None for a kind that fuzzydist does not write."""
        found = cls(descriptor["pathOrInlineDv"], descriptor["cardinality"])
        return found if found.count <= MOST_DELETED and found.descriptor().items() <= descriptor.items() else None

    def rows(self) -> NDArray[np.int64]:
        digits = _Z85_ORDER[np.searchsorted(_Z85, np.frombuffer(self.text.encode(), np.uint8), sorter=_Z85_ORDER)]
        data = (digits.reshape(-1, 5) @ _Z85_PLACES).astype(">u4").tobytes()
        return np.frombuffer(data, "<u2", self.count, _HEADER.size).astype(np.int64)

    def descriptor(self) -> dict[str, Any]:
        size = _HEADER.size + 2 * self.count
        return {"storageType": "i", "pathOrInlineDv": self.text, "sizeInBytes": size, "cardinality": self.count}
