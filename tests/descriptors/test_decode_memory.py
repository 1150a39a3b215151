"""Very large images are decoded within the memory limit, or refused before they are loaded."""

import struct
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from fuzzydist.descriptors.decode import decode
from fuzzydist.descriptors.pixels import limits, raster
from fuzzydist.errors import ImageError
from fuzzydist.report.figures.sketches import sketch
from tests.descriptors.encoding import kind, pixels, saved, tiff

PHOTO = sketch("city", 0).crop((0, 0, 240, 180))
LAYER = Image.merge("RGBA", [*PHOTO.split(), Image.linear_gradient("L").resize(PHOTO.size)])


def turned_layer(orientation):
    """Return a PNG with alpha and an orientation, and the image that it shows."""
    exif = Image.Exif()
    exif[274] = orientation
    shown = Image.alpha_composite(Image.new("RGBA", LAYER.size, "white"), LAYER).convert("RGB")
    shown.getexif()[274] = orientation
    return saved(LAYER, "PNG", exif=exif), ImageOps.exif_transpose(shown)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_strips_are_put_together_upright(orientation, monkeypatch):
    monkeypatch.setattr(raster, "STRIP_PIXELS", 7 * 240)
    data, shown = turned_layer(orientation)
    np.testing.assert_allclose(pixels(data), np.asarray(shown, int), atol=1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_shrunk_when_a_full_copy_would_not_fit(orientation, monkeypatch):
    data, shown = turned_layer(orientation)
    monkeypatch.setattr(raster, "STRIP_PIXELS", 7 * 240)
    monkeypatch.setattr(raster, "SMALL_COPY_BYTES", 1)
    monkeypatch.setattr(limits, "MAX_MEMORY", len(data) + 6 * 240 * 180)
    picture = decode(data, 64)
    assert (picture.width, picture.height) == shown.size
    np.testing.assert_allclose(picture.pixels, np.asarray(shown.reduce(2), int), atol=1)


def test_strips_do_not_change_a_pixel(monkeypatch):
    files = [
        saved(LAYER.quantize(), "PNG"),
        saved(PHOTO.convert("CMYK"), "JPEG"),
        saved(PHOTO.convert("L").convert("I;16"), "PNG"),
        tiff(np.asarray(PHOTO, "f4")),
    ]
    whole = [pixels(data) for data in files]
    monkeypatch.setattr(raster, "STRIP_PIXELS", 7 * 240)
    np.testing.assert_array_equal([pixels(data) for data in files], whole)


@pytest.mark.parametrize(("scale", "bytes_per_pixel"), [(256, 5.5), (16, 8)], ids=["16-bit", "12-bit"])
def test_a_huge_16_bit_tiff_needs_room_for_its_low_bytes_only_if_they_matter(scale, bytes_per_pixel, monkeypatch):
    data = tiff(np.asarray(PHOTO, "u2") * scale, compression="lzw", rowsperstrip=4)
    monkeypatch.setattr(limits, "MAX_MEMORY", len(data) + bytes_per_pixel * 240 * 180)
    np.testing.assert_array_equal(pixels(data), PHOTO)


@pytest.mark.parametrize("format", ["WEBP", "AVIF", "HEIF"])
def test_a_format_with_a_hungry_decoder_is_refused_sooner(format, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEMORY", 8 * 240 * 180)
    assert decode(saved(LAYER, "PNG"), 64).width == 240
    assert kind(saved(LAYER, format)) == "too_large"


def test_a_progressive_cmyk_jpeg_is_refused_by_its_header():
    data = saved(PHOTO.convert("CMYK"), "JPEG", progressive=True)
    data = data.replace(struct.pack(">BHH", 8, 180, 240), struct.pack(">BHH", 8, 15_000, 16_000), 1)
    message = "16,000 × 15,000 pixels would take about 1,9.. MB of memory, and the limit is 1,600 MB"
    with pytest.raises(ImageError, match=message):
        decode(data, 64)


@pytest.mark.parametrize("side", [15_000, 20_000])
def test_a_float_tiff_is_refused_by_its_header(side):
    tiles = (b"never decompressed" for _ in range(1600))
    layout = {"shape": (side, side, 3), "dtype": "f4", "tile": (512, 512), "compression": "zlib"}
    assert kind(tiff(tiles, "rgb", **layout)) == "too_large"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_a_png_with_alpha_is_decoded_within_the_limit(tmp_path):
    """The image is 100 MB once loaded. Two more copies of it would pass the cap."""
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGBA", (6250, 4000), (0, 0, 0, 0)).save(tmp_path / "layer.png", exif=exif, compress_level=1)
    program = """
import pathlib, re, resource, sys
from fuzzydist.descriptors.decode import decode, limits
limits.MAX_MEMORY = 160_000_000
used = int(re.search(r"VmData:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 170_000_000,) * 2)
picture = decode(pathlib.Path(sys.argv[1]).read_bytes(), 168)
print(picture.width, picture.height, picture.resized_square(168).min())
"""
    command = [sys.executable, "-c", program, str(tmp_path / "layer.png")]
    done = subprocess.run(command, capture_output=True, text=True, env={"OMP_NUM_THREADS": "1"})
    assert done.stdout == "4000 6250 255\n", done.stderr
