"""Deep, signed, float and multi-band images give the pixels of their 8-bit copies."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from fuzzydist.descriptors.decode import decode
from fuzzydist.errors import ImageError
from fuzzydist.report.figures.sketches import sketch
from tests.descriptors.encoding import kind, pixels, saved, tiff

# Both run from 0 to 255, so a stretch gives them back. They are not square, and tiles do not divide them.
RGB = np.asarray(ImageOps.autocontrast(sketch("forest", 0).crop((0, 40, 200, 190))))
GREY = np.asarray(ImageOps.autocontrast(Image.fromarray(RGB).convert("L")))
WRITERS = {"tiff": tiff, "png": imagecodecs.png_encode}
LAYOUTS = {
    "plain": {},
    "big-endian": {"byteorder": ">"},
    "lzw": {"compression": "lzw", "predictor": True, "rowsperstrip": 16, "byteorder": ">"},
    "tiled": {"tile": (64, 48)},
    "bigtiff": {"bigtiff": True, "compression": "zlib"},
}


def widened(values, bits=16):
    """Put noise in the new low bits, as a sensor would."""
    noise = np.random.default_rng(0).integers(2 ** (bits - 8), size=values.shape)
    return (values.astype(int) * 2 ** (bits - 8) + noise).astype(np.uint16)


def assert_shows(data, expected, tolerance=0, rows=slice(None)):
    expected = np.broadcast_to(np.atleast_3d(expected), (*expected.shape[:2], 3))
    np.testing.assert_allclose(pixels(data)[rows], expected[rows].astype(int), atol=tolerance)


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("picture", [GREY, RGB], ids=["grey", "rgb"])
class TestSixteenBitFiles:
    @pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
    def test_the_highest_bits_in_use_are_kept(self, format, picture, bits):
        dull = picture // 2 + 60  # a stretch would change it
        assert_shows(WRITERS[format](widened(dull, bits)), dull)

    @pytest.mark.parametrize("offset", [7600, 29_000])
    def test_a_narrow_range_is_stretched(self, format, picture, offset):
        assert_shows(WRITERS[format](picture.astype(np.uint16) * 3 + offset), picture, 1)

    def test_a_dark_8_bit_picture_that_was_widened_stays_dark(self, format, picture):
        assert_shows(WRITERS[format]((picture // 8).astype(np.uint16) * 257), picture // 8)

    @pytest.mark.parametrize("bits", [10, 12, 14])
    def test_a_hot_pixel_does_not_darken_the_rest(self, format, picture, bits):
        values = widened(picture, bits)
        values[0, 0] = 65_535
        assert_shows(WRITERS[format](values), picture, rows=slice(1, None))

    @pytest.mark.parametrize(("bits", "opaque"), [(12, 4095), (12, 65_535), (16, 65_535)])
    def test_alpha_is_scaled_apart_from_the_colours(self, format, picture, bits, opaque):
        alpha, expected = np.full(GREY.shape, opaque, np.uint16), picture.copy()
        alpha[:10], expected[:10] = 0, 255
        values = np.dstack([widened(picture, bits), alpha])
        photometric = "rgb" if picture.ndim == 3 else "minisblack"
        data = tiff(values, photometric, extrasamples=[2]) if format == "tiff" else WRITERS[format](values)
        assert_shows(data, expected)

    @pytest.mark.parametrize("share", [0.02, 0.5, 0.99])
    def test_a_truncated_file_is_damaged(self, format, picture, share):
        data = WRITERS[format](widened(picture, 12))
        assert kind(data[: int(len(data) * share)]) == "damaged"


def test_a_16_bit_drawing_keeps_its_few_shades():
    values = np.zeros((100, 100), np.uint16)
    values[:50], values[99, 99] = 1000, 65_000
    assert_shows(tiff(values), values >> 8)


def test_packed_12_bit_samples_are_read():
    # Two samples of 0x800 and 0xFFF take three bytes. tifffile writes the header, and the bit depth is then changed.
    data = tiff(np.frombuffer(b"\x80\x0f\xff\0", "<u2").reshape(1, 2))
    entry = b"\x02\x01\x03\0\x01\0\0\0"
    assert pixels(data.replace(entry + b"\x10", entry + b"\x0c"))[0, :, 0].tolist() == [128, 255]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("bands", "photometric"), [(3, "rgb"), (4, "rgb"), (3, "minisblack"), (9, "minisblack")])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_the_first_three_bands_are_rgb(layout, planar, bands, photometric, dtype):
    values = np.dstack([RGB, *[GREY] * (bands - 3)])
    values = widened(values) if dtype == "u2" else values.astype(dtype)
    data = tiff(
        np.moveaxis(values, 2, 0) if planar else values,
        photometric,
        planarconfig="separate" if planar else "contig",
        extrasamples=[0] * (bands - (3 if photometric == "rgb" else 1)),
        **LAYOUTS[layout],
    )
    assert_shows(data, RGB)


def test_an_undeclared_fourth_band_of_8_bit_rgb_is_alpha():
    """OpenCV writes transparency so."""
    declared = tiff(np.dstack([RGB, GREY]), extrasamples=[2])
    undeclared = declared.replace(b"\x52\x01\x03\0\x01\0", b"\xe8\xfd\x03\0\x01\0", 1)  # now a private tag
    assert undeclared != declared
    np.testing.assert_array_equal(pixels(undeclared), pixels(declared))


def test_premultiplied_alpha_is_laid_over_white():
    values = np.array([[[50, 0, 100, 128], [255, 0, 0, 255]]], np.uint16) * 257
    np.testing.assert_allclose(pixels(tiff(values, extrasamples=[1])), [[[177, 127, 227], [255, 0, 0]]], atol=1)


def test_16_bit_cmyk_equals_its_8_bit_copy():
    inks = np.dstack([RGB, GREY]) // 8
    assert_shows(tiff(widened(inks), "separated"), pixels(tiff(inks, "separated")))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
def test_signed_wide_and_float_samples_are_stretched(dtype, byteorder):
    values = GREY.astype(int) * 2**24 if dtype == "u4" else GREY.astype(int) - 128
    assert_shows(tiff(values.astype(dtype), byteorder=byteorder), GREY, 1)


@pytest.mark.parametrize("byteorder", "<>")
def test_white_is_zero_is_obeyed(byteorder):
    assert_shows(tiff(widened(255 - GREY), "miniswhite", byteorder=byteorder), GREY)


@pytest.mark.parametrize("picture", [GREY, RGB], ids=["grey", "rgb"])
@pytest.mark.parametrize(
    ("dtype", "missing", "declared"),
    [
        ("f4", 900, True),
        ("f4", np.nan, True),
        ("f4", np.nan, False),
        ("f4", -np.inf, False),
        ("f4", -9999, False),
        ("f4", -3.4e38, False),
        ("f4", 1e20, False),
        ("f8", -1.7e308, False),
        ("i2", -999, False),
        ("i2", -32_768, False),
    ],
)
def test_no_data_is_left_out_of_the_scaling(picture, dtype, missing, declared):
    expected = np.concatenate([picture] * 3)
    values = (expected * 4.0 + 1000).astype(dtype)
    values[len(picture) :] = missing
    tags = [(42113, "s", 0, str(missing))] if declared else []
    assert_shows(tiff(values, extratags=tags), expected, 1, slice(len(picture)))


def test_scattered_dead_and_hot_pixels_are_left_out_of_the_scaling():
    values = np.tile(np.arange(256, dtype="f4"), (100, 1))
    expected = values.copy()
    values[0, :12] = np.linspace(-5000, 9000, 12)
    assert_shows(tiff(values), expected, 1, slice(1, None))


def test_an_image_with_no_data_at_all_is_black():
    assert_shows(tiff(np.full((4, 4), np.nan, "f4")), np.zeros((4, 4)))


def test_the_missing_tiles_of_a_sparse_file_are_no_data():
    ramp = np.arange(256, dtype="f4").reshape(16, 16)
    layout = {"shape": (16, 32), "dtype": "f4", "tile": (16, 16), "compression": "zlib"}
    data = tiff(iter([ramp + 500, None]), "minisblack", extratags=[(42113, "s", 0, "-1")], **layout)
    assert_shows(data, np.hstack([ramp, 0 * ramp]), 1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_an_8_bit_one_is(orientation):
    data = tiff(widened(RGB, 12), extratags=[(274, "H", 1, orientation)])
    expected = pixels(saved(Image.fromarray(RGB), "TIFF", tiffinfo={274: orientation}))
    assert_shows(data, expected)
    assert (decode(data, 64).height, decode(data, 64).width) == expected.shape[:2]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_truncated_float_tiff_is_damaged(layout):
    assert kind(tiff(RGB.astype("f4"), **LAYOUTS[layout])[:-20]) == "damaged"


def test_an_unreadable_kind_of_tiff_is_named():
    with pytest.raises(ImageError, match="cannot read a TIFF with 64-bit samples of type complex64"):
        decode(tiff(GREY.astype("c8")), 64)
    with pytest.raises(ImageError, match="cannot read a TIFF with 3 bands in the colour space CIELAB"):
        decode(tiff(widened(RGB), "cielab"), 64)
