"""Makes an 8-bit raster from samples of any numeric type."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fuzzydist.descriptors.pixels.levels import Depth, Stretch, choose_levels, depth_of
from fuzzydist.descriptors.pixels.raster import Raster, strips

_SAMPLED_PIXELS = 100_000
_HUGE = 1e30  # float rasters mark missing data with values such as -3.4e38 and 9.97e36


@dataclass(frozen=True)
class Samples:
    """An image's samples, and what the file says they mean."""

    size: tuple[int, int]
    rows: Callable[[int, int], NDArray[Any]]  # (rows, width, bands): the colours, then alpha if there is one
    memory: int  # the bytes that the file and the samples hold
    colours: Literal["L", "RGB", "CMYK"]
    alpha: Literal["straight", "premultiplied"] | None = None
    white_is_zero: bool = False
    no_data: float | None = None


def eight_bit_raster(samples: Samples) -> Raster:
    """Scale all colour bands alike, which keeps their balance."""
    levels = _colour_levels(samples)
    alpha_levels = _alpha_levels(samples, levels) if samples.alpha else None

    def rows(top: int, bottom: int) -> Image.Image:
        values = samples.rows(top, bottom)
        size = values.shape[1], values.shape[0]
        colours = levels.eight_bit(values[..., : len(samples.colours)])
        image = Image.frombytes(samples.colours, size, (~colours if samples.white_is_zero else colours).tobytes())
        if alpha_levels is None:
            return image
        rgba = np.dstack([np.asarray(image.convert("RGB")), alpha_levels.eight_bit(values[..., -1])])
        return Image.frombytes("RGBA", size, rgba.tobytes(), "raw", "RGBA" if samples.alpha == "straight" else "RGBa")

    return Raster(samples.size, rows, samples.memory)


def _colour_levels(samples: Samples) -> Depth | Stretch:
    dtype = samples.rows(0, 1).dtype
    # Ink is a share of full cover, so it has no unused range.
    if dtype == np.uint8 or (samples.colours == "CMYK" and dtype.kind == "u"):
        return Depth(8 * dtype.itemsize)
    step = samples.size[0] * samples.size[1] // _SAMPLED_PIXELS // 6 * 6 + 1  # reaches each of three bands
    parts = [np.empty(0, dtype)]
    for top, bottom in strips(samples.size):
        values = samples.rows(top, bottom)[..., : len(samples.colours)].ravel()
        if dtype.kind == "f":
            values = values[np.abs(values) < min(_HUGE, float(np.finfo(dtype).max))]
        if samples.no_data is not None:
            values = values[values != samples.no_data]
        if values.size:
            parts.append(np.append(values[::step], [values.min(), values.max()]))
    return choose_levels(np.concatenate(parts))


def _alpha_levels(samples: Samples, colour_levels: Depth | Stretch) -> Depth | Stretch:
    dtype = samples.rows(0, 1).dtype
    greatest = max(float(np.nan_to_num(samples.rows(*strip)[..., -1]).max()) for strip in strips(samples.size))
    if dtype.kind != "u" or dtype.itemsize > 2:
        return Stretch(0, max(greatest, 1))
    if colour_levels == Depth(8 * dtype.itemsize):
        return colour_levels
    # Beside 12-bit colours, opaque is 4,095 in some files and 65,535 in others.
    return Depth(depth_of(greatest))
