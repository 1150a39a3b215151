import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from fuzzydist.descriptors.decode import decode
from fuzzydist.errors import ImageError
from fuzzydist.report.figures.sketches import sketch
from tests.descriptors.encoding import kind, pixels, png_chunk, saved
from tests.support.collections import DATA, needs_data

RAMP = np.tile(np.arange(256, dtype=np.uint8), (8, 1))


@needs_data
def test_every_sample_decodes():
    files = [path for path in (DATA / "formats").glob("*/*.*") if path.suffix != ".README"]
    files = [path for path in files if path.parent.name != "video"]
    assert len(files) > 200
    assert {decode(path.read_bytes(), 168).pixels.mode for path in files} == {"RGB"}


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF"])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_truncated_file_is_never_half_decoded(format, share):
    data = saved(sketch("forest", 0), format)
    assert decode(data, 64).width == 256
    assert kind(data[: int(len(data) * share)]) in ("damaged", "not_image")


@pytest.mark.parametrize("format", ["JPEG", "MPO"])
def test_a_download_that_left_zeros_is_damaged(format):
    thumbnail, second = saved(Image.new("L", (8, 8)), "JPEG"), [sketch("city", 0)]
    more = {"save_all": True, "append_images": second} if format == "MPO" else {}
    data = saved(sketch("forest", 0), format, exif=Image.Exif().tobytes() + thumbnail, **more)
    assert Image.open(io.BytesIO(data)).format == format
    assert kind(data[:4000].ljust(10 * len(data), b"\0")) == "damaged"
    assert decode(data + b"a phone's trailer\0\0", 64).width == 256


def test_formats_that_run_other_programs_are_not_images():
    assert kind(saved(sketch("forest", 0), "EPS")) == "not_image"


@pytest.mark.parametrize(
    ("values", "format"),
    [(RAMP.astype("<u2") * 257, "PNG"), (RAMP.astype(">u2") * 257, "TIFF"), (RAMP.astype("f4") / 255, "TIFF")],
)
def test_deep_grey_keeps_its_shades(values, format):
    pixels = np.asarray(decode(saved(Image.fromarray(values), format), 64).pixels)
    np.testing.assert_allclose(pixels[..., 0], RAMP, atol=1)


def test_transparent_pixels_are_white():
    image = Image.new("RGBA", (2, 1), (10, 20, 30, 255))
    image.putpixel((1, 0), (0, 0, 0, 0))
    for data in (saved(image, "PNG"), saved(image.quantize(), "PNG"), saved(image, "GIF")):
        assert np.asarray(decode(data, 64).pixels).tolist() == [[[10, 20, 30], [255, 255, 255]]]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_rotation_is_applied_once(format):
    upright = Image.new("RGB", (64, 128), "black")
    upright.paste("white", (0, 0, 64, 32))
    exif = Image.Exif()
    exif[274] = 6
    picture = decode(saved(upright.rotate(90, expand=True), format, exif=exif.tobytes()), 256)
    assert (picture.width, picture.height) == (64, 128)
    assert np.abs(np.asarray(picture.pixels, int) - np.asarray(upright)).mean() < 4


METADATA_HEADS = {b"iCCP": b"printer\0\0", b"zTXt": b"history\0\0", b"iTXt": b"history\0\1\0\0\0"}


def png_with_metadata(name, length, position=33):
    data = saved(sketch("forest", 0), "PNG")
    return data[:position] + png_chunk(name, METADATA_HEADS[name] + zlib.compress(b"x" * length, 1)) + data[position:]


@pytest.mark.parametrize("name", METADATA_HEADS)
@pytest.mark.parametrize("position", [33, -12], ids=["before the pixels", "after the pixels"])
def test_a_png_with_large_metadata_is_read(name, position):
    np.testing.assert_array_equal(pixels(png_with_metadata(name, 3_000_000, position)), sketch("forest", 0))


@pytest.mark.parametrize("name", METADATA_HEADS)
def test_png_metadata_have_a_limit(name):
    with pytest.raises(ImageError, match="more than 64,000,000 bytes of PNG metadata") as failure:
        decode(png_with_metadata(name, 65_000_000), 64)
    assert failure.value.kind == "too_large"


def test_a_large_jpeg_is_decoded_small():
    picture = decode(saved(Image.new("RGB", (4000, 3000)), "JPEG"), 168)
    assert (picture.width, picture.height, picture.pixels.size) == (4000, 3000, (500, 375))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_limits_hold_under_a_memory_cap(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0)
    small = saved(Image.new("RGB", (1, 1)), "PNG")
    (tmp_path / "bomb.png").write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    with (tmp_path / "heavy.tif").open("wb") as file:
        file.truncate(3_000_000_000)
    Image.new("L", (16_384, 12_288), 90).save(tmp_path / "photo.jpg")
    program = """
import resource, sys
from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.reading import read_image
from fuzzydist.descriptors.decode import decode
resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
for path in sys.argv[1:]:
    try:
        print(decode(read_image(path), 168).width)
    except FuzzydistError as error:
        print(error.kind, error.cause)
"""
    files = [str(tmp_path / name) for name in ("bomb.png", "heavy.tif", "photo.jpg")]
    done = subprocess.run(
        [sys.executable, "-c", program, *files], capture_output=True, text=True, env={"OMP_NUM_THREADS": "1"}
    )
    assert done.stdout.splitlines() == [
        "too_large more than 250,000,000 pixels",
        "too_large more than 1,000,000,000 bytes",
        "16384",
    ], done.stderr
