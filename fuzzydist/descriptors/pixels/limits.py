"""The limits on an image's size, and the memory that Pillow needs to load one."""

from PIL import ExifTags, Image, JpegImagePlugin, TiffImagePlugin

from fuzzydist.descriptors.pixels import avif, jpeg
from fuzzydist.errors import ErrorKind, ImageError

MAX_PIXELS = 250_000_000  # leaves room for a 200-megapixel photo
MAX_MEMORY = 1_600_000_000  # bytes for the file and its pixels, out of the 2 GiB that a core has
MAX_PNG_METADATA = 64_000_000  # bytes after decompression, for the colour profile and for all text together
MAX_EXIF_TEXT = 8_000_000  # characters of that text
FREE_TILE_PIXELS = 4096**2  # a larger tile may have at most four times the pixels of its whole image
_BYTES_PER_LINE = 100  # row pointers and the copies of one row, which matter only in a very thin image


def too_many_pixels() -> ImageError:
    return ImageError(ErrorKind.TOO_LARGE, f"more than {MAX_PIXELS:,} pixels")


def check_memory(size: tuple[int, int], needed: float) -> None:
    """Refuse an image of `size` pixels if decoding it needs more than `MAX_MEMORY` bytes."""
    needed += _BYTES_PER_LINE * max(size)
    if needed > MAX_MEMORY:
        raise ImageError(
            ErrorKind.TOO_LARGE,
            f"decoding its {size[0]:,} × {size[1]:,} pixels would take about {needed / 1e6:,.0f} MB of memory, "
            f"and the limit is {MAX_MEMORY / 1e6:,.0f} MB",
        )


def check_tile(size: tuple[int, int], tile_pixels: int) -> None:
    """A TIFF's tile or an AVIF's frame is unpacked whole, however little of it lies inside the image."""
    if tile_pixels > max(FREE_TILE_PIXELS, 4 * size[0] * size[1]):
        cause = f"its {size[0]:,} × {size[1]:,} pixels are stored in a tile or frame of {tile_pixels:,}"
        raise ImageError(ErrorKind.TOO_LARGE, cause)


def memory_while_loading(image: Image.Image, size: tuple[int, int], data: bytes) -> float:
    """Estimate the peak bytes of `image.load()`. `size` is the file's own, which a JPEG's draft has reduced.

    The figures for WebP, AVIF and HEIF are measured peaks, rounded up. Their libraries also copy the file.
    """
    pixels, loaded, file_bytes = size[0] * size[1], _pixel_bytes(image), len(data)
    if isinstance(image, JpegImagePlugin.JpegImageFile) and _has_several_scans(image, data):
        # libjpeg keeps two bytes for every sample until the last scan, whatever the scale.
        samples = {1: 2, 2: 1.5}.get(JpegImagePlugin.get_sampling(image), len(image.getbands()))
        return file_bytes + loaded + 2 * samples * pixels
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        turned = image.tag_v2.get(ExifTags.Base.Orientation, 1) != 1  # Pillow turns a TIFF as it loads it
        return file_bytes + loaded + max(loaded * turned, _segment_bytes(image))
    if image.format == "WEBP":
        return 3 * file_bytes + 16.2 * pixels
    if image.format == "AVIF":
        check_tile(size, avif.largest_frame(data))
        return 2 * file_bytes + (18.5 if image.has_transparency_data else 14.5) * pixels
    if image.format == "HEIF":
        samples = {420: 1.5, 422: 2}.get(image.info.get("chroma", 444), 3) + image.has_transparency_data
        sample_bytes = 2 if image.info.get("bit_depth", 8) > 8 else 1
        return 2 * file_bytes + (4.2 + 2.2 * samples * sample_bytes) * pixels
    return memory_once_loaded(image, file_bytes)


def memory_once_loaded(image: Image.Image, file_bytes: int) -> int:
    """Estimate the bytes that stay in use after `image.load()`."""
    if image.format in ("WEBP", "AVIF"):  # the decoder keeps its frame buffers
        return 2 * file_bytes + _pixel_bytes(image) + 10 * image.width * image.height
    has_backdrop = image.format == "PNG" and getattr(image, "is_animated", False)
    return file_bytes + _pixel_bytes(image) * (2 if has_backdrop else 1)


def _has_several_scans(image: Image.Image, data: bytes) -> bool:
    return bool(image.info.get("progressive")) or not jpeg.frame(data).is_interleaved


def _pixel_bytes(image: Image.Image) -> int:
    depth = 1 if image.mode in ("1", "L", "P") else 2 if image.mode.startswith("I;16") else 4
    return depth * image.width * image.height


def _segment_bytes(image: TiffImagePlugin.TiffImageFile) -> int:
    """Return the size of libtiff's buffer for one strip or tile, which can be the whole image."""
    if image.info.get("compression") == "raw":
        return 0
    tags = image.tag_v2
    width = tags.get(TiffImagePlugin.TILEWIDTH, tags[TiffImagePlugin.IMAGEWIDTH])
    height = tags[TiffImagePlugin.IMAGELENGTH]
    rows = tags.get(TiffImagePlugin.TILELENGTH, min(height, tags.get(TiffImagePlugin.ROWSPERSTRIP, height)))
    check_tile(image.size, width * rows)
    samples = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
    # Three samples may be YCbCr, which libtiff expands to four.
    return int(width * rows * (4 if samples == 3 else samples) * max(tags.get(TiffImagePlugin.BITSPERSAMPLE, [1])) / 8)
