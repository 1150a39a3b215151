"""Decodes a file's bytes to upright 8-bit RGB pixels, or raises an `ImageError` that says why it cannot."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import AvifImagePlugin, ExifTags, Image, ImageOps, JpegImagePlugin, UnidentifiedImageError

from fuzzydist.errors import ErrorKind, ImageError

MAX_PIXELS = 250_000_000  # leaves room for a 200-megapixel photo
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
_JPEG_END = b"\xff\xd9"

# Parallelism comes from Ray, one image per core.
pillow_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False, aux_images=False)
AvifImagePlugin.DEFAULT_MAX_THREADS = 1
# Pillow refuses an image only above twice this setting. Its default would refuse a 200-megapixel photo.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2


@dataclass(frozen=True)
class Picture:
    """A decoded image. `pixels` may be smaller than the upright `width` and `height` of the file."""

    pixels: Image.Image
    width: int
    height: int

    def resized_square(self, size: int) -> NDArray[np.uint8]:
        """Return (size, size, 3): the whole picture, resized to a square."""
        return np.asarray(self.pixels.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3.0))


def decode(data: bytes, size: int) -> Picture:
    """Decode the first frame. A JPEG is decoded at the smallest scale that leaves `size` pixels a side."""
    if not data:
        raise ImageError(ErrorKind.EMPTY, "the file is empty")
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow warns about odd metadata, which is not used
            return _decode(data, size)
    except UnidentifiedImageError:
        raise ImageError(ErrorKind.NOT_IMAGE, f"not an image in a known format ({', '.join(FORMATS)})") from None
    except Image.DecompressionBombError:
        raise ImageError(ErrorKind.TOO_LARGE, f"more than {MAX_PIXELS:,} pixels") from None
    except MemoryError:
        raise ImageError(ErrorKind.TOO_LARGE, "not enough memory to decode it") from None
    except Exception as error:  # each format's reader raises different exceptions
        raise ImageError(ErrorKind.DAMAGED, f"truncated or damaged: {error}".strip()) from None


def _decode(data: bytes, size: int) -> Picture:
    stream = io.BytesIO(data)
    image: Image.Image = Image.open(stream, formats=FORMATS)
    width, height = image.size
    if image.format in ("JPEG", "MPO"):
        if image.format == "MPO":
            # Opening an MPO rewinds the stream. Read the header again to skip the thumbnail, which has an end marker.
            JpegImagePlugin.JpegImageFile(stream)
        # An interrupted download can leave zeros in place of the rest, and libjpeg decodes those as pixels.
        if data.rfind(_JPEG_END, stream.tell()) < 0:
            raise ValueError("the JPEG data has no end marker")
        image.draft(None, (size, size))
    image.load()
    stored_size = image.size
    image = _upright(image)
    if image.size != stored_size:
        width, height = height, width
    return Picture(_rgb(image), width, height)


def _upright(image: Image.Image) -> Image.Image:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # broken metadata does not spoil good pixels
        return image
    if orientation in (None, 1):
        return image
    # Pillow writes the other tags back after turning the image, and fails on odd ones.
    image.info = {key: value for key, value in image.info.items() if key == "transparency"}
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        image = _eight_bit_grey(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        background = Image.new("RGB", image.size, "white")
        background.paste(layer, mask=layer)
        return background
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bit_grey(image: Image.Image) -> Image.Image:
    """Scale 16-bit and 32-bit grey values to 8 bits. Pillow's conversion would clip them to white."""
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        return Image.fromarray((values >> 8).astype(np.uint8))
    # 32-bit samples have no agreed white point.
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    return Image.fromarray(((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8))
