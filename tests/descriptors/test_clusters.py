"""The regions that follow a picture's content, and their boxes."""

import tracemalloc

import numpy as np
import pytest
from sklearn.preprocessing import normalize

from fuzzydist.descriptors.regions.clusters import box_corners, clustered_regions, patch_moments

SIDES = [4, 5, 12, 37]


def scene(side, seed=0):
    """Return patches of unequal lengths around a few directions."""
    random = np.random.default_rng(seed)
    patches = random.normal(size=(6, 48))[random.integers(6, size=side**2)] + random.normal(size=(side**2, 48))
    return (patches * random.uniform(1, 5, (side**2, 1))).astype(np.float32)


def textbook_centres(patches):
    units = normalize(patches.astype(float))
    similarities = units @ units.T
    seeds = [similarities.sum(axis=1).argmin()]
    while len(seeds) < 16:
        seeds.append(similarities[seeds].max(axis=0).argmin())
    centres = units[seeds]
    for _ in range(3):
        nearest = (units @ centres.T).argmax(axis=1)
        for number in set(nearest):
            centres[number] = units[nearest == number].mean(axis=0)
        centres = normalize(centres)
    return centres


@pytest.mark.parametrize("side", SIDES)
def test_centres_are_those_of_three_steps_from_the_farthest_patches(side):
    np.testing.assert_allclose(clustered_regions(scene(side))[0], textbook_centres(scene(side)), atol=1e-5)


@pytest.mark.parametrize("side", SIDES)
def test_one_odd_patch_keeps_a_centre_and_its_own_cell(side):
    patches = scene(side) + 20
    patches[side + 3] = -1
    centres, boxes = clustered_regions(patches)
    np.testing.assert_allclose(centres[0], -(48**-0.5), atol=1e-6)
    np.testing.assert_allclose(boxes[0], np.array([3, 1, 4, 2]) / side, atol=1e-3)


@pytest.mark.parametrize("value", [0, 3])
@pytest.mark.parametrize("side", SIDES)
def test_equal_patches_give_equal_centres_and_boxes_that_have_an_area(side, value):
    centres, boxes = clustered_regions(np.full((side**2, 4), value, np.float32))
    assert centres.tolist() == [[0.5 if value else 0] * 4] * 16
    np.testing.assert_allclose(boxes[0], [0, 0, 1, 1], atol=1e-3)
    assert (boxes[:, 2:] - boxes[:, :2] > 0.9 / side).all()


@pytest.mark.parametrize("strays", [[], [(11, 11)], [(11, 11), (11, 0), (0, 11)]])
def test_a_box_fits_a_block_of_patches_whatever_its_few_strays(strays):
    members = np.zeros((12, 12), np.float32)
    members[1:4, 2:6] = 1
    for place in strays:
        members[place] = 1
    corners = box_corners(members.reshape(1, -1), patch_moments(144))
    np.testing.assert_allclose(12 * np.ravel(corners), [2, 1, 6, 4], atol=1e-3)


def test_the_largest_size_needs_no_matrix_of_all_pairs():
    patches = scene(37)
    tracemalloc.start()
    clustered_regions(patches)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(patches) ** 2


@pytest.mark.torch
@pytest.mark.parametrize("side", SIDES)
def test_a_batch_of_tensors_gets_what_each_array_gets_alone(side):
    import torch

    from fuzzydist.descriptors.gpu.clusters import clustered_batch

    blank, broken = np.zeros((2, side**2, 48), np.float32)
    blank[:, :4], broken[1, 1] = 1, np.inf
    batch = torch.tensor(np.stack([scene(side, 1), blank, scene(side, 2), broken])).half()
    centres, boxes = clustered_batch(batch, torch.tensor(patch_moments(side**2)))
    for row in range(3):
        expected = clustered_regions(batch[row].float().numpy())
        np.testing.assert_allclose(centres[row], expected[0], atol=1e-5)
        np.testing.assert_allclose(boxes[row], expected[1], atol=1e-3)
    assert not centres[3].isfinite().all()
