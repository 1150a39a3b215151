"""Refuses a TIFF whose tags or segments would unpack to more than the file and its directory account for."""

import math
import struct
from typing import TYPE_CHECKING

from fuzzydist.descriptors.pixels import jpeg
from fuzzydist.errors import ErrorKind, ImageError

if TYPE_CHECKING:
    from tifffile import TiffPage

FREE_TAG_BYTES = 1 << 20  # tags may share a value, so they may have this much more than their file
_TYPE_BYTES = dict(enumerate([1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4], 1)) | {16: 8, 17: 8, 18: 8}
# These codecs take a segment's size from the segment itself. The others are told how much to unpack.
_JPEG, _JPEG_2000, _LERC = (6, 7, 33007, 34892), (33003, 33004, 33005, 34712), 34887
_OTHER_IMAGE_CODECS = (22610, 34927, 34933, 34934, 50001, 50002, 52546)  # JPEG XR, WebP, PNG and JPEG XL
_JPEG_2000_SIZE = struct.Struct(">8x4I16xH")  # the markers SOC and SIZ (ITU-T T.800, A.5.1)
_LERC_SIGNATURES, _ZSTD_SIGNATURE = (b"Lerc2 ", b"CntZImage "), b"\x28\xb5\x2f\xfd"


def check_tags(data: bytes) -> None:
    """libtiff and tifffile copy each tag's value, even if thousands of tags name the same megabytes."""
    order, is_big = "<" if data.startswith(b"II") else ">", b"+" in data[2:4]
    forms = ("8xQ", "Q", "2xHQ8x") if is_big else ("4xI", "H", "2xHI4x")
    header, count, entry = (struct.Struct(order + form) for form in forms)
    try:
        start = header.unpack_from(data)[0] + count.size
        entries = min(count.unpack_from(data, start - count.size)[0], (len(data) - start) // entry.size)
    except (struct.error, OverflowError):  # the decoder says what is wrong
        return
    tags = entry.iter_unpack(memoryview(data)[start : start + entries * entry.size])
    sizes = (_TYPE_BYTES.get(kind, 0) * values for kind, values in tags)
    total = sum(size for size in sizes if size <= len(data))  # a tag that is longer than the file is not read
    if total > len(data) + FREE_TAG_BYTES:
        raise ImageError(ErrorKind.TOO_LARGE, f"its tags claim {total:,} bytes, in a file of {len(data):,}")


def check_segments(page: "TiffPage", data: bytes) -> None:
    """Raise `ValueError` if a strip or tile holds an image that is far larger than the directory says."""
    if page.compression not in (*_JPEG, *_JPEG_2000, _LERC, *_OTHER_IMAGE_CODECS):
        return
    import tifffile

    most = 2 * math.prod(page.chunks) + 4096  # samples; a codec may pad a segment, or add alpha
    room = most * page.dtype.itemsize
    for offset, count in set(zip(page.dataoffsets, page.databytecounts, strict=True)):
        if not (offset and count):
            continue
        segment = data[offset : offset + count]
        if page.compression in _JPEG:
            samples = jpeg.frame((page.jpegheader or b"") + segment).samples
        elif page.compression in _JPEG_2000:
            samples = _jpeg_2000_samples(segment)
        else:  # such a decoder refuses a buffer that is too small before it starts
            plain = _plain_lerc(segment, room) if page.compression == _LERC else segment
            samples = tifffile.TIFF.DECOMPRESSORS[page.compression](plain, out=bytearray(room)).size
        if samples > most:
            raise ValueError(f"a strip or tile of the TIFF has {samples:,} samples, not {math.prod(page.chunks):,}")


def _jpeg_2000_samples(segment: bytes) -> int:
    right, bottom, left, top, bands = _JPEG_2000_SIZE.unpack_from(segment, segment.index(b"\xff\x4f\xff\x51"))
    return int((right - left) * (bottom - top) * bands)


def _plain_lerc(segment: bytes, room: int) -> bytes:
    """LERC may be compressed once more, which its decoder would undo without a limit."""
    import imagecodecs

    if not segment.startswith(_LERC_SIGNATURES):
        unpack = imagecodecs.zstd_decode if segment.startswith(_ZSTD_SIGNATURE) else imagecodecs.deflate_decode
        segment = bytes(unpack(segment, out=room))
    if not segment.startswith(_LERC_SIGNATURES):
        raise ValueError("a strip or tile of the TIFF is not LERC")
    return segment
