"""Raw files, as generated DNGs: a tiny thumbnail first, then the sensor's data, and perhaps a preview."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from fuzzydist.descriptors.decode import decode
from fuzzydist.errors import ImageError

WIDTH, HEIGHT = 480, 320
_CFA, _MAKE, _ORIENTATION = 32803, 271, 274


def scene(corner):
    """Return a dark picture whose top left quarter has this colour."""
    pixels = np.full((HEIGHT, WIDTH, 3), 20, np.uint8)
    pixels[: HEIGHT // 2, : WIDTH // 2] = corner
    return pixels


def dng(orientation=1, preview=None):
    """The sensor has seen a red corner."""
    seen, mosaic = scene((255, 0, 0)).astype(np.uint16) * 200, np.empty((HEIGHT, WIDTH), np.uint16)
    for row, column, colour in ((0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 2)):
        mosaic[row::2, column::2] = seen[row::2, column::2, colour]
    tags = [
        (50706, "B", 4, (1, 4, 0, 0)),
        (_MAKE, "s", 0, "Maker"),
        (272, "s", 0, "Model"),
        (_ORIENTATION, "H", 1, orientation),
    ]
    with tifffile.TiffWriter(data := io.BytesIO()) as file:
        file.write(np.zeros((8, 12, 3), np.uint8), subfiletype=1, subifds=1 + (preview is not None), extratags=tags)
        file.write(mosaic, photometric=_CFA, extratags=[(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))])
        if preview is not None:
            file.write(np.ascontiguousarray(preview), subfiletype=1, compression="jpeg", rowsperstrip=len(preview))
    return data.getvalue()


def upright(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[_ORIENTATION] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def assert_corner(picture, orientation, corner):
    expected = upright(scene(corner), orientation)
    assert (picture.height, picture.width) == expected.shape[:2]
    found, colour = np.asarray(picture.pixels.resize(expected.shape[1::-1])), np.argmax(corner)
    assert ((found[..., colour] > 160) == (expected[..., colour] > 160)).mean() > 0.98


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_the_preview_is_used_upright_and_the_sensor_only_without_a_large_one(orientation):
    preview = scene((0, 0, 255))
    assert_corner(decode(dng(orientation, preview), 168), orientation, (0, 0, 255))
    for small in (None, preview[::4, ::4]):
        assert_corner(decode(dng(orientation, small), 168), orientation, (255, 0, 0))


def test_a_preview_that_has_been_turned_is_not_turned_again():
    assert_corner(decode(dng(6, upright(scene((0, 0, 255)), 6)), 168), 6, (0, 0, 255))


@pytest.mark.parametrize("kept", [700, 50_000])
def test_a_raw_file_that_was_cut_off_is_an_error_and_not_its_thumbnail(kept):
    with pytest.raises(ImageError) as raised:
        decode(dng()[:kept], 168)
    assert raised.value.kind == "damaged"


def test_a_cameras_plain_tiff_with_smaller_copies_is_no_raw_file():
    with tifffile.TiffWriter(data := io.BytesIO()) as file:
        file.write(scene((0, 255, 0)), subifds=1, extratags=[(_MAKE, "s", 0, "NIKON CORPORATION")])
        file.write(scene((0, 255, 0))[::2, ::2], subfiletype=1)
    assert np.array_equal(decode(data.getvalue(), 168).pixels, scene((0, 255, 0)))


def test_a_file_that_starts_with_the_sensors_data_is_raw():
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    mosaic = np.zeros((HEIGHT, WIDTH), np.uint16)
    mosaic[::2, ::2] = 50_000
    tifffile.imwrite(data := io.BytesIO(), mosaic, photometric=_CFA, extratags=tags)
    red, green, blue = np.asarray(decode(data.getvalue(), 64).pixels).mean(axis=(0, 1))
    assert red > max(green, blue) + 100
