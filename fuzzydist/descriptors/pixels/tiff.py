"""Reads the TIFFs that Pillow refuses or misreads: deep, signed, float and multi-band ones."""

import io
import logging
import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin

from fuzzydist.descriptors.pixels import limits, tiff_bounds
from fuzzydist.descriptors.pixels.samples import Samples
from fuzzydist.errors import ErrorKind, ImageError

if TYPE_CHECKING:
    from tifffile import TiffPage

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK, _YCBCR = 0, 1, 2, 5, 6
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_JPEG_COMPRESSION = 7
_GDAL_NO_DATA = 42113
_READ_BYTES = 1 << 22

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs odd metadata, and errors that it also raises


def pillow_misreads(image: Image.Image) -> bool:
    """Say whether an opened image is a TIFF of which Pillow would lose bits or bands."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return False
    tags = image.tag_v2
    if max(tags.get(TiffImagePlugin.BITSPERSAMPLE, [1])) > 8 or max(tags.get(TiffImagePlugin.SAMPLEFORMAT, [1])) > 1:
        return True
    is_grey = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) in (_WHITE_IS_ZERO, _BLACK_IS_ZERO)
    return is_grey and tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) >= 3


def is_huge_16_bit_rgb(image: Image.Image, file_bytes: int) -> bool:
    """Say whether the samples and an RGB copy would not both fit in memory, while Pillow can read the high bytes."""
    return (
        isinstance(image, TiffImagePlugin.TiffImageFile)
        and image.mode == "RGB"
        and image.info.get("compression") != "raw"  # uncompressed samples are read in place
        and max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, [1])) == 16
        and image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION, 1) == 1
        and file_bytes + (6 + 4) * image.width * image.height > limits.MAX_MEMORY
    )


def read_samples(data: bytes) -> tuple[Samples, int]:
    """Return the samples of the first page, and its orientation."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if not file.pages:
            raise ValueError("the TIFF has no image directory")
        page = file.pages.first
        size = page.imagewidth, page.imagelength
        if math.prod(size) > limits.MAX_PIXELS:
            raise limits.too_many_pixels()
        if not math.prod(size):
            raise ValueError("the TIFF has no pixels")
        if page.dtype is None or page.dtype.kind not in "uif" or page.bitspersample < 8:
            raise _unsupported(f"{page.bitspersample}-bit samples of type {page.dtype}")
        photometric = page.tags.valueof(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION, _BLACK_IS_ZERO)
        extras = dict(enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples)))
        alphas = [band for band, kind in extras.items() if kind in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA)]
        others = [band for band in range(page.samplesperpixel) if band not in alphas]
        colours = _colours(photometric, page.compression, len(others))
        bands = others[: len(colours)] + alphas[:1]
        no_data = _no_data(page)
        values = _mapped(page, data) if page.is_final else _decompressed(page, data, bands, no_data)
        selection = bands if page.is_final else list(range(len(bands)))
        samples = Samples(
            size,
            lambda top, bottom: values[top:bottom, :, selection].astype(values.dtype.newbyteorder("="), copy=False),
            len(data) + (0 if page.is_final else values.nbytes),
            colours,
            None if not alphas else "straight" if extras[alphas[0]] == _STRAIGHT_ALPHA else "premultiplied",
            photometric == _WHITE_IS_ZERO,
            no_data,
        )
        orientation = page.tags.valueof(ExifTags.Base.Orientation)
        return samples, int(orientation) if orientation in range(1, 9) else 1


def _unsupported(what: str) -> ImageError:
    return ImageError(ErrorKind.NOT_IMAGE, f"cannot read a TIFF with {what}")


def _colours(photometric: int, compression: int, bands: int) -> Literal["L", "RGB", "CMYK"]:
    if photometric == _CMYK and bands >= 4:
        return "CMYK"
    is_converted = photometric == _YCBCR and compression == _JPEG_COMPRESSION  # the codec returns RGB
    if (photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or is_converted) and bands:
        return "RGB" if bands >= 3 else "L"
    raise _unsupported(f"{bands} bands in the colour space {getattr(photometric, 'name', photometric)}")


def _no_data(page: "TiffPage") -> float | None:
    try:
        return float(page.tags.valueof(_GDAL_NO_DATA))
    except (TypeError, ValueError):  # absent, or not a number
        return None


def _mapped(page: "TiffPage", data: bytes) -> NDArray[Any]:
    """Return (height, width, all bands) as a view of an uncompressed file."""
    limits.check_memory((page.imagewidth, page.imagelength), len(data))
    dtype = page.dtype.newbyteorder(page.parent.byteorder)
    # The axes are separate bands, depth, height, width and interleaved bands. One of the two band axes has length 1.
    values = np.frombuffer(data, dtype, math.prod(page.shaped), page.dataoffsets[0]).reshape(page.shaped)
    return values[0, 0] if len(values) == 1 else np.moveaxis(values[:, 0, :, :, 0], 0, -1)


def _decompressed(page: "TiffPage", data: bytes, bands: list[int], no_data: float | None) -> NDArray[Any]:
    """Return (height, width, `bands`), read a strip or tile at a time so that other bands take no memory."""
    _, _, height, width, interleaved = page.shaped
    # A segment is held as read, as decompressed, and with its bytes put in order.
    segment_bytes = max(page.databytecounts) + 2 * math.prod(page.chunks) * page.dtype.itemsize
    ends = [offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < math.prod(page.chunked) or max(ends) > len(data):
        raise ValueError("some of the TIFF's strips or tiles are missing")
    limits.check_memory((width, height), len(data) + height * width * len(bands) * page.dtype.itemsize + segment_bytes)
    limits.check_tile((width, height), page.tilewidth * page.tilelength * page.tiledepth)
    tiff_bounds.check_segments(page, data)
    values = np.zeros((height, width, len(bands)), page.dtype)
    for segment, (plane, depth, top, left, _), shape in page.segments(maxworkers=1, buffersize=_READ_BYTES):
        if depth:
            continue
        target = values[top : top + shape[1], left : left + shape[2]]
        for index, band in enumerate(bands):
            if band // interleaved != plane:
                continue
            if segment is not None:
                target[..., index] = segment[0, : target.shape[0], : target.shape[1], band % interleaved]
            elif no_data is not None:  # a sparse file leaves out the tiles that have no data
                target[..., index] = np.array(no_data).astype(page.dtype)
    return values
