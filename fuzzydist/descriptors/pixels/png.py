"""Reads all 16 bits of a PNG with several bands, of which Pillow keeps only the high byte."""

import logging

from PIL import Image

from fuzzydist.descriptors.pixels.limits import check_memory
from fuzzydist.descriptors.pixels.samples import Samples

_BIT_DEPTH, _COLOUR_TYPE = 24, 25  # offsets in the file

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns about every interlaced file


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
