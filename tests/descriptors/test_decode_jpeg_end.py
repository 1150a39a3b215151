"""A JPEG without an end marker is read if every pixel is there, and only then."""

import re

import numpy as np
import pytest
from PIL import Image

from fuzzydist.descriptors.decode import decode
from fuzzydist.errors import ImageError
from fuzzydist.report.figures.sketches import sketch
from tests.descriptors.encoding import pixels, saved

SAMSUNG = b"\0\0\1\x0a\x0e\0\0\0Image_UTC_Data1600000000000SEFH" + bytes(24) + b"SEFT"
TEXT = b"a phone's trailer\0\0"
CODINGS = {
    "baseline": {},
    "optimised": {"optimize": True, "subsampling": 0},
    "restarts": {"restart_marker_blocks": 5},
    "progressive": {"progressive": True},
    "progressive with restarts": {"progressive": True, "restart_marker_rows": 1},
}


def photo(mode="RGB"):
    """Add grain, so that every block has detail to lose."""
    values = np.asarray(sketch("city", 0).resize((88, 72))) + np.random.default_rng(0).normal(0, 12, (72, 88, 3))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8)).convert(mode)


def outcome(data):
    try:
        decode(data, 8)
    except ImageError as error:
        return error.kind
    return "read"


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("trailer", [b"", b"\xff", bytes(500), SAMSUNG, TEXT, b"\x81\x02\xfe"])
def test_a_whole_jpeg_needs_no_end_marker(coding, mode, trailer):
    data = saved(photo(mode), "JPEG", **CODINGS[coding])
    np.testing.assert_array_equal(pixels(data[:-2] + trailer), pixels(data))


def test_a_flat_area_that_is_coded_as_zeros_is_not_taken_for_a_cut():
    image = photo().resize((256, 256))
    image.paste("grey", (0, 32, 256, 224))
    data = saved(image, "JPEG", optimize=True)
    assert bytes(32) in data[data.rindex(b"\xff\xda") :]
    np.testing.assert_array_equal(pixels(data[:-2] + SAMSUNG), pixels(data))


def test_a_jpeg_without_an_end_marker_is_still_turned_and_decoded_small():
    exif = Image.Exif()
    exif[274] = 6
    picture = decode(saved(photo(), "JPEG", exif=exif)[:-2], 9)
    assert (picture.width, picture.height, picture.pixels.size) == (72, 88, (9, 11))


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("zero_filled", [False, True])
@pytest.mark.parametrize("trailer", [b"", SAMSUNG, TEXT])
def test_a_cut_jpeg_is_damaged(coding, zero_filled, trailer):
    data = saved(photo(), "JPEG", **CODINGS[coding])[:-2]
    first_scan = data.index(b"\xff\xda") + 14
    markers = [found.start() for found in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", data) if found.start() > first_scan]
    cuts = {*range(first_scan, len(data), 293), *range(len(data) - 12, len(data) - 1)}
    cuts |= {marker + offset for marker in markers[::3] + markers[-2:] for offset in (0, 1, 2)}
    outcomes = {cut: outcome(data[:cut].ljust(zero_filled * (len(data) + 2), b"\0") + trailer) for cut in cuts}
    assert outcomes == dict.fromkeys(cuts, "damaged")


@pytest.mark.parametrize("coding", ["progressive", "progressive with restarts"])
def test_a_progressive_jpeg_needs_every_scan(coding):
    data = saved(photo(), "JPEG", **CODINGS[coding])
    scans = [found.start() for found in re.finditer(rb"\xff\xda", data)]
    assert [outcome(data[:start]) for start in scans[1:]] == ["damaged"] * 9
