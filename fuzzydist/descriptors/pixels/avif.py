"""The size of an AVIF's coded frames. libavif decodes a frame of any size, and then scales it to the declared one.

The boxes are those of ISO/IEC 14496-12, and the section numbers those of the AV1 specification.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress

_SEQUENCE_HEADER = 1
_IN_ITEM_DATA = 1  # an item's offsets count from the box `idat`, and not from the start of the file


class _Bits:
    """Reads big-endian fields, and raises `IndexError` at the end of the data."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def __call__(self, count: int) -> int:
        first, self._position = self._position // 8, self._position + count
        if self._position > 8 * len(self._data):
            raise IndexError("the data end inside a field")
        return int.from_bytes(self._data[first : (self._position + 7) // 8]) >> -self._position % 8 & (1 << count) - 1

    def rest(self) -> memoryview:
        return self._data[self._position // 8 :]


def largest_frame(data: bytes) -> int:
    """Return the pixels of the largest frame of any item or track. What cannot be parsed is left to the decoder."""
    largest, file = 0, memoryview(data)
    for streams in (_items(file), _tracks(file)):
        with suppress(IndexError, struct.error):
            for stream in streams:
                with suppress(IndexError):
                    largest = max(largest, _frame_pixels(stream))
    return largest


def _boxes(data: memoryview, name: bytes, *inner: bytes) -> Iterator[memoryview]:
    """Yield the content of each box at a path."""
    while len(data) >= 8:
        (size, found), start = struct.unpack_from(">I4s", data), 8
        if size == 1:
            [size], start = struct.unpack_from(">Q", data, start), 16
        size = max(size or len(data), start)
        if found == name:
            content = data[start + 4 * (name == b"meta") : size]  # which has a version and flags before its boxes
            yield from _boxes(content, *inner) if inner else [content]
        data = data[size:]


def _items(file: memoryview) -> Iterator[memoryview]:
    """Yield the data from the start of each AV1 item."""
    coded = set()
    for infos in _boxes(file, b"meta", b"iinf"):
        for info in _boxes(infos[8 if infos[0] else 6 :], b"infe"):
            number, kind = struct.unpack_from(">4xH2x4s" if info[0] < 3 else ">4xI2x4s", info)
            coded |= {number} if kind == b"av01" else set()
    item_data = next(_boxes(file, b"meta", b"idat"), file[:0])
    for read in map(_Bits, _boxes(file, b"meta", b"iloc")):
        version = read(32) >> 24
        offset_bits, length_bits, base_bits, index_bits = (8 * read(4) for _ in range(4))
        number_bits = 16 if version < 2 else 32
        for _ in range(read(number_bits)):
            number, method = read(number_bits), read(16) % 16 if version else 0
            read(16)
            base, extents = read(base_bits), read(16)
            if extents:
                read(index_bits if version else 0)
                start = base + read(offset_bits)
                read(length_bits + (extents - 1) * (index_bits * bool(version) + offset_bits + length_bits))
                if number in coded:
                    yield (item_data if method == _IN_ITEM_DATA else file)[start:]


def _tracks(file: memoryview) -> Iterator[memoryview]:
    """Yield the data from the first sample of each AV1 track."""
    for table in _boxes(file, b"moov", b"trak", b"mdia", b"minf", b"stbl"):
        if any(bytes(formats[12:16]) == b"av01" for formats in _boxes(table, b"stsd")):
            for name, form in ((b"stco", ">8xI"), (b"co64", ">8xQ")):
                yield from (file[struct.unpack_from(form, offsets)[0] :] for offsets in _boxes(table, name))


def _frame_pixels(stream: memoryview) -> int:
    """Find the sequence header among the first units (5.3)."""
    for _ in range(16):
        read = _Bits(stream)
        kind, has_extension, has_size = read(5) % 16, read(1), read(2) >> 1
        read(8 * has_extension)
        size = 0
        for shift in range(0, 56 * has_size, 7):
            size |= ((byte := read(8)) & 127) << shift
            if byte < 128:
                break
        if kind == _SEQUENCE_HEADER:
            _skip_to_frame_size(read)
            width_bits, height_bits = read(4) + 1, read(4) + 1
            return (read(width_bits) + 1) * (read(height_bits) + 1)
        stream = read.rest()[size:]
    return 0


def _skip_to_frame_size(read: _Bits) -> None:
    """Pass over the profile, the timing and the operating points (5.5.1)."""
    if read(5) % 2:  # the reduced header of a still picture
        read(5)
        return
    delay_bits = 0
    if read(1):  # timing
        read(64)
        if read(1):  # equal intervals, whose length has as many bits as there are zeros before it
            read(next((zeros for zeros in range(32) if read(1)), 0))
        if read(1):  # a decoder model
            delay_bits = read(5) + 1
            read(42)
    has_display_delays = read(1)
    for _ in range(read(5) + 1):
        if read(17) % 32 > 7:  # a level with tiers
            read(1)
        if delay_bits and read(1):
            read(2 * delay_bits + 1)
        if has_display_delays and read(1):
            read(4)
