"""The mathematics of the gate and of drift."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from fuzzydist.fuzzy.comparison import Labels, Predictions, compare
from fuzzydist.fuzzy.drift import LEAST_BASELINE, WARNING_SHARE, distinct_images, drift_share

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def version(truth, random, mistakes):
    tags = truth ^ (random.random(truth.shape) < mistakes)
    return Predictions(np.where(tags, 0.9, 0.1 * random.random(truth.shape)), tags)


def case(seed, images=120):
    random = np.random.default_rng(seed)
    truth = np.eye(3, dtype=bool)[np.arange(images) % 3]
    vectors = 4 * truth @ random.normal(size=(3, 16)) + random.normal(size=(images, 16))
    return random, vectors, Labels(truth, np.ones_like(truth)), np.zeros(images, bool)


@seeded
@given(st.integers(0, 1000), st.floats(0, 0.5), st.floats(0, 0.5))
def test_with_the_same_labels_the_figures_are_plain_f1_and_at_most_one_version_is_worse(seed, first, second):
    random, vectors, labels, trusted = case(seed)
    live, new = (version(labels.shows, random, mistakes) for mistakes in (first, second))
    forth, back = (compare(vectors, labels, labels, trusted, *pair) for pair in ((live, new), (new, live)))
    assert forth.new_f1 == pytest.approx(f1_score(labels.shows, new.tags, average=None))
    assert forth.live_f1 == pytest.approx(back.new_f1)
    assert not (forth.is_worse & back.is_worse).any()
    assert not forth.doubted.any()
    assert not compare(vectors, labels, labels, trusted, live, live).is_worse.any()


def test_two_equally_good_trainings_are_seldom_told_apart_and_a_much_worse_one_always_is():
    held = {0.1: [], 0.45: []}
    for seed in range(100):
        random, vectors, labels, trusted = case(seed)
        for mistakes, found in held.items():
            pair = version(labels.shows, random, 0.1), version(labels.shows, random, mistakes)
            found.append(compare(vectors, labels, labels, trusted, *pair).is_worse.any())
    assert (np.mean(held[0.1]) <= 0.02, all(held[0.45])) == (True, True)


@pytest.mark.parametrize(("moved", "is_worse"), [(1, False), (5, False), (6, True)])
def test_of_25_examples_six_may_not_be_misfiled_unless_a_person_has_looked_at_each(moved, is_worse):
    random, vectors, earlier, trusted = case(0, 75)
    shows = earlier.shows.copy()
    shows[: 3 * moved : 3] = [False, True, False]
    later, both = Labels(shows, earlier.decided), version(earlier.shows, random, 0)
    found = compare(vectors, earlier, later, trusted, both, both)
    assert found.is_worse.tolist() == [is_worse, is_worse, False]
    assert (found.doubted == (shows != earlier.shows)).all()
    assert not compare(vectors, earlier, later, ~trusted, both, both).is_worse.any()


def scenes(random, count):
    """Vectors whose content lies in a few of their dimensions, as an embedding's does."""
    return random.normal(size=(count, 8)) @ np.random.default_rng(0).normal(size=(8, 64)) + random.normal(
        size=(count, 64)
    )


@seeded
@given(st.integers(0, 1000), st.floats(1e-3, 1e3), st.floats(-100, 100))
def test_drift_is_low_for_more_of_the_same_in_any_units(seed, scale, offset):
    random = np.random.default_rng(seed)
    baseline, batch = scenes(random, 200), scenes(random, 100)
    share = drift_share(baseline, batch)
    assert share < WARNING_SHARE
    assert drift_share(baseline * scale + offset, batch[::-1] * scale + offset) == pytest.approx(share, abs=0.02)


def test_the_smallest_baseline_seldom_warns_of_more_of_the_same():
    draws = map(np.random.default_rng, range(40))
    shares = [drift_share(scenes(random, LEAST_BASELINE), scenes(random, 100)) for random in draws]
    assert np.mean(np.array(shares) >= WARNING_SHARE) <= 0.05


def test_a_small_common_shift_is_drift_in_proportion_to_the_images_that_have_it():
    random = np.random.default_rng(1)
    baseline, batch, shift = scenes(random, 300), scenes(random, 100), 0.7 * random.normal(size=64)
    assert np.linalg.norm(shift) < np.linalg.norm(baseline, axis=1).mean() / 3
    assert drift_share(baseline, batch + shift) > 0.9
    assert drift_share(baseline, batch + shift * (np.arange(100) < 50)[:, None]) == pytest.approx(0.5, abs=0.1)


def test_a_stuck_camera_is_drift_and_copies_make_no_baseline():
    random = np.random.default_rng(2)
    baseline = scenes(random, 100)
    assert drift_share(baseline, np.full((40, 64), 9.0)) == 1
    assert drift_share(distinct_images(np.repeat(baseline[:10], 20, axis=0)), baseline) is None
