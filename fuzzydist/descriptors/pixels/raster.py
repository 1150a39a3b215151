"""Turns loaded pixels into one upright RGB image, a strip at a time, so that only one copy is made."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from PIL import Image

from fuzzydist.descriptors.pixels import limits

STRIP_PIXELS = 1 << 20
SMALL_COPY_BYTES = 16_000_000  # a copy of this size is made however little memory is left
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Raster:
    """Loaded pixels, as the file stores them."""

    size: tuple[int, int]
    rows: Callable[[int, int], Image.Image]  # from `top` up to `bottom`, in any 8-bit mode
    memory: int  # the bytes that the file and the pixels hold


def strips(size: tuple[int, int], multiple: int = 1) -> Iterator[tuple[int, int]]:
    """Yield the top and bottom of each strip. All but the last have a height that `multiple` divides."""
    width, height = size
    step = max(1, STRIP_PIXELS // (width * multiple)) * multiple
    for top in range(0, height, step):
        yield top, min(top + step, height)


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation in (5, 6, 7, 8) else size


def upright_rgb(raster: Raster, orientation: int) -> Image.Image:
    """Return the pixels upright and over white. They are shrunk only if a full copy would pass the memory limit."""
    width, height = raster.size
    room = max(limits.MAX_MEMORY - raster.memory, SMALL_COPY_BYTES)
    factor = math.ceil(math.sqrt(4 * width * height / room))  # Pillow keeps RGB in four bytes
    if factor == 1 and width * height <= STRIP_PIXELS:
        return _turned(_rgb(raster.rows(0, height)), orientation)
    size = math.ceil(width / factor), math.ceil(height / factor)
    result = Image.new("RGB", upright_size(size, orientation))
    for top, bottom in strips(raster.size, factor):
        strip = _rgb(raster.rows(top, bottom))
        if factor > 1:
            strip = strip.reduce(factor)
        start = top // factor
        if orientation in (3, 4, 6, 7):  # the first stored row is at the bottom or on the right
            start = size[1] - start - strip.height
        result.paste(_turned(strip, orientation), upright_size((0, start), orientation))
    return result


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TRANSPOSES[orientation]) if orientation in _TRANSPOSES else image


def _rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        background = Image.new("RGB", image.size, "white")
        background.paste(layer, mask=layer)
        return background
    return image if image.mode == "RGB" else image.convert("RGB")
