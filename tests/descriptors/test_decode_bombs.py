"""Images with a part that unpacks to more than they declare. `benchmarks/bombs.py` has the same at full size."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from fuzzydist.descriptors.decode import decode
from fuzzydist.descriptors.pixels import avif, limits, png
from fuzzydist.errors import ImageError
from tests.descriptors.encoding import kind, pixels, saved, tiff
from tests.support import bombs
from tests.support.bombs import allocating_less_than

SIZE = 8 << 20


@pytest.mark.parametrize(
    ("codec", "compression"), [("png", 34933), ("jpeg2k", 34712), ("jpegxl", 50002), ("jpegxr", 34934), ("lerc", 34887)]
)
def test_a_tile_that_holds_a_larger_image_is_not_decoded(codec, compression):
    encode = getattr(imagecodecs, f"{codec}_encode")
    assert decode(bombs.tiff_with_tile(encode(np.zeros((16, 16), "u2")), compression), 16).width == 16
    data = bombs.tiff_with_tile(encode(bombs.flat(SIZE // 4)), compression)
    with allocating_less_than(SIZE // 8):
        assert kind(data) == "damaged"


@pytest.mark.parametrize(
    ("make", "compression"),
    [
        (lambda: bombs.jpeg_claiming(3000, progressive=True), 7),
        (lambda: imagecodecs.webp_encode(bombs.flat(SIZE // 2, "u1", 3), method=0), 50001),
        (lambda: bombs.packed("zstd", SIZE), 34887),
        (lambda: bombs.deflated_zeros(SIZE), 34887),
        (lambda: bombs.deflated_zeros(SIZE), 8),
        (lambda: bombs.packed("zstd", SIZE), 50000),
    ],
    ids=["JPEG", "WebP", "LERC in zstd", "LERC in deflate", "deflate", "zstd"],
)
def test_a_tile_is_not_unpacked_beyond_its_size(make, compression):
    data = bombs.tiff_with_tile(make(), compression)
    with allocating_less_than(SIZE // 8):
        assert kind(data) == "damaged"


@pytest.mark.parametrize(
    ("compression", "settings"),
    [
        ("jpeg", {"lossless": True}),
        ("png", {}),
        ("jpeg2000", {}),
        ("jpegxl", {}),
        ("lerc", {}),
        ("lerc", {"compression": "zstd"}),
        ("lerc", {"compression": "deflate"}),
    ],
)
@pytest.mark.parametrize("layout", [{"tile": (32, 32)}, {"rowsperstrip": 16}])
def test_honest_segments_of_those_codecs_are_read(compression, settings, layout):
    values = np.random.default_rng(0).integers(4096, size=(50, 70), dtype="u2")
    data = tiff(values, compression=compression, compressionargs=settings, **layout)
    np.testing.assert_array_equal(pixels(data), pixels(tiff(values)))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_tags_that_repeat_their_data_and_a_tile_far_larger_than_its_image_are_refused(dtype):
    assert decode(bombs.tiff_with_overlapping_tags(2 << 20, dtype), 16).width == 16
    assert kind(bombs.tiff_with_overlapping_tags(SIZE, dtype)) == "too_large"
    assert kind(bombs.tiff_with_tile(bombs.deflated_zeros(SIZE), 8, dtype, 4112)) == "too_large"


@pytest.mark.parametrize(("name", "start"), [(b"iCCP", b"k\0\0"), (b"zTXt", b"\0\0"), (b"iTXt", b"k\0\1\0en\0k\0")])
def test_a_pngs_metadata_count_together(monkeypatch, name, start):
    monkeypatch.setattr(png, "MAX_PNG_METADATA", 1 << 20)
    chunk = start + bombs.deflated_zeros(1 << 20)
    assert decode(bombs.png_with(name, chunk, 2), 16).width == 32
    assert kind(bombs.png_with(name, chunk, 3)) == "too_large"


def test_a_pngs_pixels_are_not_unpacked_beyond_its_size():
    with allocating_less_than(SIZE):
        assert decode(bombs.png_with_long_pixels(100 * SIZE), 16).width == 32


def test_a_pngs_exif_text_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXIF_TEXT", 10_000)
    assert decode(bombs.png_with_exif_text(30_000), 16).width == 32
    assert kind(bombs.png_with_exif_text(300_000)) == "too_large"


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("timing", [{}, {"timing-info": "constant"}, {"timing-info": "model"}])
def test_an_avifs_frame_size_is_read_from_its_coded_data(mode, frames, timing):
    first, *others = (Image.new(mode, (301, 77), (number, 0, 0, 99)) for number in range(frames))
    data = saved(first, "AVIF", save_all=True, append_images=others, speed=10, advanced=timing)
    assert avif.largest_frame(data) == 301 * 77
    assert avif.largest_frame(data.replace(b"meta", b"free", 1)) == (301 * 77 if others else 0)  # the track alone
    assert {avif.largest_frame(data[:end]) for end in range(0, len(data), 7)} <= {0, 301 * 77}


def test_an_avif_whose_frame_is_far_larger_than_it_declares_is_refused(monkeypatch):
    data = bombs.with_small_extent("AVIF", 8 * 256**2)
    assert decode(data, 64).width == 64
    monkeypatch.setattr(limits, "FREE_TILE_PIXELS", 200**2)
    assert kind(data) == "too_large"


def test_a_jpeg_with_a_scan_for_each_band_is_refused_by_its_header():
    with pytest.raises(ImageError, match=r"15,800 × 15,800 pixels would take about 2,0.. MB"):
        decode(bombs.jpeg_with_a_scan_per_band(15_800), 64)
