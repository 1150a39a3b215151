"""Whether two images show the same picture: one is laid over the other, and their details are compared.

Vectors cannot decide this. Another photo of the same street is often nearer than a cropped copy.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.decode import decode

SIDE = 64  # of a miniature, in pixels
# The most that an edge of the frame may move, as a share of the side.
COPY_SHIFT = 0.075  # beyond this, a person would want to keep both crops
LEAK_SHIFT = 0.3  # another crop of a training photo is still no fair test
LEAST_MATCH = 0.9
# The largest difference in any small window, in units of the pictures' usual detail. It tells a fixed camera's frames
# apart. Moving a miniature blurs it, so more is allowed then.
MOST_DIFFERENCE, MOST_DIFFERENCE_MOVED = 0.6, 1.0
# The mean difference in colour, as a share of the brightness. A pale picture must keep half of the colour that it has.
MOST_TINT, _TINT_NOISE = 0.1, 0.01
MOST_GAIN = 2  # of the brightness
_NOISE = 1.0  # grey levels; fainter detail is taken for that of compression
_LEAST_LAYOUT_MATCH = 0.3
_ZOOMS = (1, 0.92, 1.08)
_WINDOW = (5, 5)
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
_EVERY_PIXEL = np.ones((SIDE, SIDE), np.uint8)
_IDENTITY = np.eye(2, 3, dtype=np.float32)
_CORNERS = np.array([[0, SIDE, 0, SIDE], [0, 0, SIDE, SIDE], [1, 1, 1, 1]], np.float32)

Miniature = NDArray[np.uint8]  # (SIDE, SIDE, 3)
Floats = NDArray[Any]


def miniature(data: bytes) -> Miniature:
    return decode(data, 2 * SIDE).resized_square(SIDE)


def match(one: Miniature, other: Miniature, most_shift: float) -> float:
    """Return how well the details agree, up to 1, or 0 if these are different pictures."""
    darker, brighter = sorted((one, other), key=np.sum)
    if brighter.mean() + 10 > MOST_GAIN * (darker.mean() + 10):
        return 0
    for warp in _warps(_grey(darker), _grey(brighter)):
        shift = np.abs((warp - _IDENTITY) @ _CORNERS).max() / SIDE
        if shift <= most_shift and (found := _compared(darker, brighter, warp, is_moved=shift * SIDE > 1)):
            return found
    return 0


def _warps(first: Floats, second: Floats) -> Iterator[Floats]:
    """Yield the ways to lay `second` over `first`: as it is, and then aligned (Evangelidis and Psarakis, 2008)."""
    coarse = [cv2.resize(each, (8, 8), interpolation=cv2.INTER_AREA) for each in (first, second)]
    if cv2.matchTemplate(coarse[0], coarse[1], cv2.TM_CCOEFF_NORMED)[0, 0] < _LEAST_LAYOUT_MATCH:
        return
    yield _IDENTITY
    with suppress(cv2.error):  # raised if the two have too little in common
        _, rough = _aligned(first, second, _IDENTITY, 13)
        correlation, warp = _aligned(first, second, rough, 3)
        yield warp
        if correlation >= LEAST_MATCH:
            # Along a horizon, the blurred pictures slide freely. So the details alone are aligned, from several zooms.
            details = _band(first), _band(second)
            for zoom in _ZOOMS:
                start = np.array([[zoom, 0, (1 - zoom) * SIDE / 2], [0, zoom, (1 - zoom) * SIDE / 2]], np.float32)
                with suppress(cv2.error):
                    yield _aligned(*details, start, 1)[1]


def _aligned(first: Floats, second: Floats, start: Floats, blur: int) -> tuple[float, Floats]:
    return cv2.findTransformECC(first, second, start.copy(), cv2.MOTION_AFFINE, _STOP, _EVERY_PIXEL, blur)


def _compared(darker: Miniature, brighter: Miniature, warp: Floats, *, is_moved: bool) -> float:
    flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (SIDE, SIDE)
    moved = cv2.warpAffine(brighter, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(_EVERY_PIXEL, warp, size, flags=cv2.WARP_INVERSE_MAP)
    shared = cv2.erode(covered, np.ones(_WINDOW, np.uint8)) > 0
    first, second = darker[shared], moved[shared]
    details = [_band(_grey(each)) * shared for each in (_with_tones(darker, first, second), moved)]
    usual = (details[0] ** 2 + details[1] ** 2).sum() / shared.sum() + 2 * _NOISE**2
    differences = (details[0] - details[1]) ** 2 / usual
    agreement = 1 - float(differences.sum() / shared.sum())
    largest = np.sqrt(2 * cv2.blur(differences, _WINDOW).max())
    is_alike = agreement >= LEAST_MATCH and largest <= (MOST_DIFFERENCE_MOVED if is_moved else MOST_DIFFERENCE)
    return agreement if is_alike and _have_same_colours(first, second) else 0


def _with_tones(image: Floats, own: Floats, other: Floats) -> Floats:
    """Give `image` the other's histograms, as an edit of the brightness would. The last two are (pixels, 3)."""
    counts = [np.bincount(values, minlength=256) for values in own.T]
    ranks = np.stack([np.cumsum(each) - each // 2 - 1 for each in counts], axis=1).clip(0)
    return cv2.LUT(image, np.take_along_axis(np.sort(other, axis=0, kind="stable"), ranks, axis=0)[None])


def _grey(image: Floats) -> Floats:
    return cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)


def _band(grey: Floats) -> Floats:
    """Return the details of a grey picture: neither its noise nor its light."""
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2))


def _have_same_colours(first: Floats, second: Floats) -> bool:
    """Compare (pixels, 3) colours. A brighter copy may have been multiplied, or have had light added."""
    one, other = (each - each.mean(axis=1, keepdims=True) for each in (first, second))
    levels = first.mean() + 10, second.mean() + 10
    difference = min(np.abs(one * gain - other).mean() for gain in (1, levels[1] / levels[0])) / levels[1]
    colour = max(np.abs(one).mean(), np.abs(other).mean()) / levels[1]
    return bool(difference <= min(MOST_TINT, colour / 2 + _TINT_NOISE))
