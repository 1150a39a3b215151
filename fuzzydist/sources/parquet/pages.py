"""The headers of a Parquet column's pages. Arrow allocates what they declare, whatever the file's footer says."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

# The numbers of parquet.thrift: the fields of `PageHeader`, and for each type of page the field that describes it.
_TYPE, _UNPACKED, _PACKED = 1, 2, 3
_DICTIONARY_PAGE = 2
_DETAILS = {0: 5, _DICTIONARY_PAGE: 7, 3: 8}
_VALUES, _ENCODING = 1, {0: 2, 3: 4}  # in those details
_DELTA_BYTE_ARRAY = 7
# The types of Thrift's compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 12
_WINDOWS = (1 << 10, 1 << 16, 1 << 24)  # a header is short unless its statistics quote long values; the last is Arrow's


@dataclass(frozen=True)
class Page:
    packed: int
    unpacked: int
    values: int
    is_dictionary: bool
    shares_prefixes: bool  # whether a value may repeat the start of the one before it


def pages(file: IO[bytes], chunk: pq.ColumnChunkMetaData) -> Iterator[Page]:
    """Yield the pages that Arrow would read, which goes on until it has all the chunk's values."""
    position = chunk.data_page_offset
    if 0 < (chunk.dictionary_page_offset or 0) < position:
        position = chunk.dictionary_page_offset
    window, start, left = b"", position, chunk.num_values
    while left > 0:
        for length in (0, *_WINDOWS):
            if length:
                file.seek(start := position)
                window = file.read(length)
            try:
                header = (reader := _Thrift(window, position - start)).struct()
                break
            except IndexError:
                continue
        else:
            raise pa.ArrowInvalid("a page's header is cut short")
        page = _page(header)
        position = start + reader.position + page.packed
        left -= 0 if page.is_dictionary else page.values
        yield page


def _page(header: dict[int, Any]) -> Page:
    try:
        kind = header[_TYPE]
        details = header[_DETAILS[kind]] if kind in _DETAILS else {_VALUES: 0}
        sizes = header[_PACKED], header[_UNPACKED], details[_VALUES]
        if min(sizes) >= 0:
            is_delta = kind in _ENCODING and details[_ENCODING[kind]] == _DELTA_BYTE_ARRAY
            return Page(*sizes, kind == _DICTIONARY_PAGE, is_delta)
    except (KeyError, TypeError):
        pass
    raise pa.ArrowInvalid("a page's header lacks its sizes")


class _Thrift:
    """Reads the 32-bit numbers and the structs of a header, and raises `IndexError` at the end of the data."""

    def __init__(self, data: bytes, position: int) -> None:
        self._data, self.position = data, position

    def struct(self, depth: int = 0) -> dict[int, Any]:
        fields: dict[int, Any] = {}
        number = 0
        while start := self._byte():
            step, kind = divmod(start, 16)
            number = number + step if step else self._signed()
            if kind == _I32:
                fields[number] = self._signed()
            elif kind == _STRUCT and depth < 8:
                fields[number] = self.struct(depth + 1)
            elif kind in (_I16, _I64):
                self._unsigned()
            elif kind in (_BYTE, _DOUBLE, _BINARY):
                length = self._unsigned() if kind == _BINARY else 1 if kind == _BYTE else 8
                self.position += length
            elif kind not in (_TRUE, _FALSE):
                raise pa.ArrowInvalid("a page's header is not valid")
        return fields

    def _byte(self) -> int:
        self.position += 1
        return self._data[self.position - 1]

    def _unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            number |= ((byte := self._byte()) & 127) << shift
            if byte < 128:
                return number
        raise pa.ArrowInvalid("a page's header is not valid")

    def _signed(self) -> int:
        number = self._unsigned()
        return number >> 1 ^ -(number & 1)
