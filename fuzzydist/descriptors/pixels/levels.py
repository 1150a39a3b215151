"""Chooses the values that become black and white when samples have more than 8 bits.

A file rarely says how much of its range it uses: a 12-bit camera and a thermal one both write 16-bit samples.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

DEPTHS = (8, 10, 12, 14, 16)
_NARROW = 0.25  # data that span less than this share of their depth are stretched
_NARROW_SHADES = 70  # 14-bit or narrow data have at most 65 high bytes, and no-data values add a few
_USUAL_NO_DATA = (-999_999, -99_999, -32_768, -32_767, -9_999, -999)
_MARKER_GAP = 3  # in spans of the other values; this is how far 65,535 lies from 14-bit data
_OUTLIER_GAP = 8
_OUTLIER_SHARE = 0.001
_FEWEST_SHADES = 16  # with fewer, the image is a mask or a drawing, in which every value counts


@dataclass(frozen=True)
class Depth:
    """Unsigned samples that use `bits` bits, of which the highest 8 are kept."""

    bits: int

    def eight_bit(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        kept: NDArray[Any] = np.minimum(values >> (self.bits - 8), 255)
        return kept.astype(np.uint8)


@dataclass(frozen=True)
class Stretch:
    """Samples that run from black at `low` to white at `high`. NaN and infinity are black."""

    low: float
    high: float

    def eight_bit(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        real = np.float64 if values.itemsize == 8 else np.float32
        low, high = real(self.low), real(self.high)
        clipped = np.where(np.isfinite(values), values.astype(real), low).clip(low, high)
        scaled: NDArray[Any] = (clipped - low) * (255 / (high - low or 1))
        return scaled.astype(np.uint8)


def choose_levels(values: NDArray[Any]) -> Depth | Stretch:
    """Choose from (count,) finite values: a sample of the image that includes its least and greatest."""
    has_depth = values.dtype.kind == "u" and values.itemsize == 2
    if has_depth and not (values % 257).any():  # 8-bit data that were widened, however dark or flat they are
        return Depth(16)
    if not values.size:
        return Stretch(0, 1)
    low, high = _without_outliers(_without_markers(np.sort(values).astype(np.float64)))
    if has_depth and not 0 < high - low < _NARROW * 2 ** depth_of(high):
        return Depth(depth_of(high))
    return Stretch(low, high)


def is_full_range(high_bytes: Image.Image) -> bool:
    """Say whether the high bytes of 16-bit RGB show so many shades that the low bytes are not needed."""
    counts = np.reshape(high_bytes.histogram(), (-1, 256))[:3].sum(axis=0)
    return bool(np.count_nonzero(counts > counts.sum() / 10_000) > _NARROW_SHADES)


def depth_of(value: float) -> int:
    """Return the smallest usual number of bits that holds a 16-bit value."""
    return next(bits for bits in DEPTHS if value < 2**bits)


def _without_markers(ordered: NDArray[np.float64]) -> NDArray[np.float64]:
    """Drop undeclared no-data values. Each may cover any share of the image, but lies far from all other values."""
    shades = np.unique(ordered)
    while len(shades) > 2 and shades[0] in _USUAL_NO_DATA and shades[1] - shades[0] > (shades[-1] - shades[1]) / 4:
        shades = shades[1:]
    if len(shades) >= _FEWEST_SHADES:
        margin = max(2, len(shades) // 100)
        far = np.diff(shades) >= _MARKER_GAP * (shades[-1 - margin] - shades[margin])
        # Up to two values are dropped at each end.
        below, above = (2 if gaps[1] else int(gaps[0]) for gaps in (far, far[::-1]))
        shades = shades[below : len(shades) - above]
    return ordered[ordered.searchsorted(shades[0]) : ordered.searchsorted(shades[-1], "right")]


def _without_outliers(ordered: NDArray[np.float64]) -> tuple[float, float]:
    """Return the least and greatest value, leaving out a few dead or hot pixels that lie far from the rest."""
    margin = int(len(ordered) * _OUTLIER_SHARE)
    core = ordered[margin : len(ordered) - margin]
    if np.count_nonzero(np.diff(core)) < _FEWEST_SHADES:
        return float(ordered[0]), float(ordered[-1])
    reach = _OUTLIER_GAP * (core[-1] - core[0])
    low = core[0] if ordered[0] < core[0] - reach else ordered[0]
    high = core[-1] if ordered[-1] > core[-1] + reach else ordered[-1]
    return float(low), float(high)
