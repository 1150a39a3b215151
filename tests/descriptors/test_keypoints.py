import cv2
import numpy as np
import pytest
from PIL import Image

from fuzzydist.descriptors.decode import Picture
from fuzzydist.descriptors.gist import Gist
from fuzzydist.descriptors.registry import new_recipe


def picture(grey):
    return Picture(Image.fromarray(grey).convert("RGB"), grey.shape[1], grey.shape[0])


def tiles(height=256, width=256):
    shades = np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8)
    return cv2.resize(shades, (width, height), interpolation=cv2.INTER_NEAREST)


def describe(descriptor, grey, size=None):
    return new_recipe(descriptor, size).extractor(None)(picture(grey))


@pytest.mark.parametrize("size", [32, 33, 100, 256, 1024])
@pytest.mark.parametrize("descriptor", ["sift", "orb"])
def test_every_size_has_the_same_layout_and_a_cap(descriptor, size):
    result = describe(descriptor, tiles(300, 500), size)
    assert (result.vector.shape, result.vector.dtype) == ((560,), np.float32)
    assert np.linalg.norm(result.vector) == pytest.approx(1, abs=1e-6)
    assert (result.local.shape[1], result.local.dtype) == (new_recipe(descriptor).local_bytes, np.uint8)
    assert (result.positions.shape, result.positions.dtype) == ((len(result.local), 4), np.float16)
    assert 0 < len(result.local) <= 130
    near, far = result.positions[:, :2], result.positions[:, 2:]
    assert ((near >= 0) & (near < far) & (far <= 1)).all()


@pytest.mark.parametrize("shade", [0, 128, 255])
@pytest.mark.parametrize("descriptor", ["sift", "orb"])
def test_a_blank_image_has_a_vector_and_no_keypoints(descriptor, shade):
    result = describe(descriptor, np.full((1, 7), shade, np.uint8))
    assert (result.local.shape, result.positions.shape) == ((0, new_recipe(descriptor).local_bytes), (0, 4))
    assert np.linalg.norm(result.vector[512:]) == pytest.approx(1, abs=1e-3)  # all colour, no texture


@pytest.mark.parametrize("descriptor", ["sift", "orb"])
def test_an_image_does_not_depend_on_the_one_before(descriptor):
    extract = new_recipe(descriptor).extractor(None)
    first, _, again = (extract(picture(grey)) for grey in (tiles(), tiles().T.copy(), tiles()))
    for name in ("vector", "local", "positions"):
        assert getattr(first, name).tobytes() == getattr(again, name).tobytes()


@pytest.mark.parametrize("descriptor", ["sift", "orb"])
def test_boxes_lie_where_the_detail_is(descriptor):
    grey = np.zeros((256, 512), np.uint8)
    grey[:128, 256:] = tiles(128, 256)
    left, top, right, _ = describe(descriptor, grey).positions.T
    assert len(left) > 20
    assert right.min() >= 0.5 > top.max()


def test_sift_is_opencvs_at_the_documented_windows():
    result = describe("sift", tiles())
    # The first 32 px window and the last 64 px one.
    points = [cv2.KeyPoint(16, 16, 32 / 6, 0), cv2.KeyPoint(224, 224, 64 / 6, 0)]
    assert (result.local[[0, 129]] == cv2.SIFT.create(sigma=0.8).compute(tiles(), points)[1]).all()
    assert result.positions[[0, 129]].tolist() == [[0, 0, 0.125, 0.125], [0.75, 0.75, 1, 1]]


def test_stored_sift_is_read_as_root_sift():
    stored = np.zeros(128, np.uint8)
    stored[:2] = 9, 16
    assert new_recipe("sift").local_values(stored.tobytes())[0, :3] == pytest.approx([0.6, 0.8, 0])


def test_the_dot_product_of_orb_values_gives_the_hamming_distance():
    stored = describe("orb", tiles()).local[:2]
    one, other = new_recipe("orb").local_values(stored.tobytes())
    assert 128 * (1 - one @ other) == pytest.approx(cv2.norm(stored[0], stored[1], cv2.NORM_HAMMING))


@pytest.mark.parametrize(("size", "scale"), [(256, 0), (256, 3), (32, 0)])
@pytest.mark.parametrize("orientation", [0, 3, 4])
def test_gist_finds_the_scale_direction_and_place_of_stripes(size, scale, orientation):
    y, x = np.mgrid[:size, :size]
    angle = orientation * np.pi / 8
    wave = np.sin(2 * np.pi * 0.3 / 2**scale * (x * np.cos(angle) + y * np.sin(angle)))
    grey = (128 + 40 * wave * ((y < size / 2) & (x >= size / 2))).astype(np.uint8)
    texture = Gist(size)(np.dstack([grey] * 3))[:512].reshape(4, 8, 4, 4)
    *peak, row, column = np.unravel_index(texture.argmax(), texture.shape)
    assert (*peak, row // 2, column // 2) == (scale, orientation, 0, 1)
