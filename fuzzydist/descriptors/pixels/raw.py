"""Cameras' raw files, read by LibRaw: the embedded preview if it is large enough, and otherwise the sensor's data."""

import io
from collections.abc import Container
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image, TiffImagePlugin

from fuzzydist.descriptors.pixels import limits
from fuzzydist.errors import ErrorKind, ImageError

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, by LibRaw's `flip`
_BYTES_PER_PIXEL = 12  # while LibRaw develops a file at half its size
_CR2, _DNG_VERSION = b"CR\x02", 50706
_OF_SENSORS = (32803, 34892)  # TIFF's photometric interpretations: a colour filter array, and linear raw

Developed = tuple[Image.Image, int, tuple[int, int]]  # pixels, the orientation still to apply, and the upright size


def is_surely_raw(image: Image.Image, data: bytes) -> bool:
    return isinstance(image, TiffImagePlugin.TiffImageFile) and _declares_raw(image.tag_v2, data)


def may_be_raw(image: Image.Image, data: bytes) -> bool:
    """Most raw files are TIFF files whose first image, which Pillow would give, is a tiny thumbnail."""
    return isinstance(image, TiffImagePlugin.TiffImageFile) and _suggests_raw(image.tag_v2, data)


def has_raw_tags(data: bytes) -> bool:
    """For a TIFF file that Pillow cannot open. LibRaw would take any of 16 bits for a sensor's data."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if not file.pages:
            return False
        page = file.pages.first
        return _suggests_raw(page.tags, data) or page.photometric in _OF_SENSORS


def _declares_raw(tags: Container[int], data: bytes) -> bool:
    return _DNG_VERSION in tags or data[8:11] == _CR2


def _suggests_raw(tags: Container[int], data: bytes) -> bool:
    return _declares_raw(tags, data) or (ExifTags.Base.Make in tags and ExifTags.Base.SubIFDs in tags)


def developed(data: bytes, size: int) -> Developed | None:
    """Return None if LibRaw does not know the file."""
    import rawpy

    with rawpy.RawPy() as raw:
        try:
            raw.open_buffer(io.BytesIO(data))
        except rawpy.LibRawError:
            return None
        sizes = raw.sizes
        orientation, is_turned = _ORIENTATIONS[sizes.flip & 7], bool(sizes.flip & 4)
        upright = (sizes.height, sizes.width) if is_turned else (sizes.width, sizes.height)
        with suppress(rawpy.LibRawError, OSError, ValueError):
            preview = _preview(raw.extract_thumb(), size)
            # Some programs turn the preview's pixels, which then have the upright picture's shape.
            is_upright = is_turned and (preview.width - preview.height) * (upright[0] - upright[1]) > 0
            if min(preview.size) >= min(size, *upright):
                return preview, 1 if is_upright else orientation, upright
        limits.check_memory(upright, len(data) + _BYTES_PER_PIXEL * sizes.raw_width * sizes.raw_height)
        try:
            pixels = raw.postprocess(half_size=min(upright) >= 2 * size, use_camera_wb=True, user_flip=0)
        except rawpy.LibRawError as error:
            cause = f"the raw file has no usable preview, and cannot be developed ({type(error).__name__})"
            raise ImageError(ErrorKind.DAMAGED, cause) from None
        return Image.fromarray(pixels.squeeze()), orientation, upright


def _preview(thumbnail: Any, size: int) -> Image.Image:
    """Return its pixels as they are stored."""
    if not isinstance(thumbnail.data, bytes):
        return Image.fromarray(thumbnail.data.squeeze())
    image = Image.open(io.BytesIO(thumbnail.data), formats=["JPEG"])
    full_size = image.size
    image.draft(None, (size, size))
    limits.check_memory(full_size, limits.memory_while_loading(image, full_size, thumbnail.data))
    image.load()
    return image
