"""What Pillow leaves out of reading a PNG: a limit on all its metadata, and the low bytes of 16-bit colours."""

import logging
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image

from fuzzydist.descriptors.pixels.limits import MAX_PNG_METADATA, check_memory
from fuzzydist.descriptors.pixels.samples import Samples
from fuzzydist.errors import ErrorKind, ImageError

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BIT_DEPTH, _COLOUR_TYPE = 24, 25  # offsets in the file
_CHUNK = struct.Struct(">I4s")
_DEFLATE_RATIO = 1032  # the most that deflate can reach

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns about every interlaced file


def too_much_metadata() -> ImageError:
    return ImageError(ErrorKind.TOO_LARGE, f"more than {MAX_PNG_METADATA:,} bytes of PNG metadata")


def check_metadata(data: bytes) -> None:
    """Pillow limits the text that it keeps, but unpacks any number of colour profiles and of texts that it drops."""
    streams = list(_compressed_metadata(data))
    if sum(map(len, streams)) * _DEFLATE_RATIO <= MAX_PNG_METADATA:
        return
    left = 2 * MAX_PNG_METADATA  # for the profile, and for the text
    for stream in streams:
        with suppress(zlib.error):
            left -= len(zlib.decompressobj().decompress(stream, min(left, MAX_PNG_METADATA) + 1))
        if left < 0:
            raise too_much_metadata()


def _compressed_metadata(data: bytes) -> Iterator[bytes]:
    position = len(SIGNATURE)
    while position + _CHUNK.size <= len(data):
        length, name = _CHUNK.unpack_from(data, position)
        position += _CHUNK.size
        if name == b"IEND":
            return
        if name in (b"iCCP", b"zTXt", b"iTXt"):
            rest = data[position : position + length].partition(b"\0")[2]  # after the keyword
            if name != b"iTXt":
                yield rest[1:]
            elif rest.startswith(b"\1"):
                yield rest[2:].split(b"\0", 2)[-1]  # after the language and the translated keyword
        position += length + 4


def has_low_bytes(image: Image.Image, data: bytes) -> bool:
    """Say whether an opened image is a PNG whose low bytes Pillow drops."""
    return image.format == "PNG" and data[_BIT_DEPTH] == 16 and image.mode in ("RGB", "RGBA")


def read_samples(data: bytes, size: tuple[int, int]) -> Samples:
    import imagecodecs

    is_colour = data[_COLOUR_TYPE] & 2
    check_memory(size, len(data) + size[0] * size[1] * (8 if is_colour else 4))  # a tRNS chunk also gives alpha
    values = imagecodecs.png_decode(data)
    return Samples(
        size,
        lambda top, bottom: values[top:bottom],
        len(data) + values.nbytes,
        "RGB" if is_colour else "L",
        "straight" if values.shape[2] in (2, 4) else None,
    )
