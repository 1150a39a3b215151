"""Near copies and stated groups are found, and are held out together."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.training import DEFAULTS, fit_class, train_with_figures
from fuzzydist.fuzzy.copies import MAX_CHAIN, copies_of, deal_folds, find_copies, group_codes
from fuzzydist.fuzzy.fqrc.attributes import AttributeBank
from fuzzydist.fuzzy.fqrc.regression import Kernel, Regression
from fuzzydist.fuzzy.fqrc.relative import Ordering, fit_rankers, held_out_relative_values
from fuzzydist.fuzzy.methods.base import SharedExamples
from fuzzydist.fuzzy.methods.figures import held_out_figures
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.sampling import class_examples
from fuzzydist.fuzzy.space import Space
from fuzzydist.fuzzy.suspects import find_suspects
from fuzzydist.options import MethodOptions
from tests.fuzzy.test_model import sample


def bursts(features, truth, frames=6, jitter=0.05):
    """Repeat each image with a little noise. Return the features, their truth, and each frame's burst."""
    numbers = np.repeat(np.arange(len(truth)), frames)
    repeated = features.take(numbers)
    repeated.vectors[:] += jitter * np.random.default_rng(0).normal(size=repeated.vectors.shape)
    return repeated, truth[numbers], numbers


def same_partition(first, second):
    return ((first[:, None] == first) == (second[:, None] == second)).all()


def test_bursts_are_found():
    features, truth, numbers = bursts(*sample([10] * 3))
    assert same_partition(find_copies(features.vectors, truth), numbers)


@pytest.mark.parametrize("length", [2, 5, 12, 48])
def test_distinct_vectors_of_any_length_stay_distinct(length):
    features, truth = sample([150] * 2)
    assert len(set(find_copies(features.vectors[:, :length], truth))) >= 297


def test_a_dense_class_is_not_chained_into_one_group():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(600, 10)) @ random.normal(size=(10, 200))  # it has few real dimensions
    assert np.bincount(find_copies(vectors, np.ones((600, 1), bool))).max() <= MAX_CHAIN


def test_stated_groups_join_the_found_ones():
    features, truth, _ = bursts(*sample([4] * 2), frames=2)
    stated = group_codes(["gate", None, "gate", *[None] * 12, "yard"])
    assert same_partition(find_copies(features.vectors, truth, stated), np.array([0, 0, 0, 0, *np.arange(12) // 2 + 1]))


def test_copies_of_examples_are_told_from_new_images():
    examples, truth = sample([30] * 2)
    copies, fresh = bursts(examples, truth, frames=1)[0], sample([30] * 2, seed=2)[0]
    found = copies_of(np.concatenate([copies.vectors, fresh.vectors]), examples.vectors, truth)
    assert found.tolist() == [True] * 60 + [False] * 60


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.integers(0, 7), min_size=16, max_size=16).filter(lambda groups: len(set(groups)) > 1))
def test_held_out_likeness_is_that_of_a_fit_without_the_group(groups):
    (features, truth), groups = sample([8] * 2), np.array(groups)
    space = Space.fit(features.vectors, truth, 0)
    points, targets = space.points(features.vectors), truth[:, 0] * 1.0
    held_out = Regression(Kernel(space, points), groups).held_out(targets)
    for group in set(groups):
        rest = groups != group
        kernel = Kernel(space, points[rest])
        arrays = kernel.likeness_arrays(Regression(kernel, groups[rest]).duals(targets[rest]))
        bank = AttributeBank(space, [arrays | {"typicality.prototypes": points[:1]}])
        assert bank(points[~rest])[:, 0, 0] == pytest.approx(held_out[~rest], abs=1e-5)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=60), st.integers(2, 10))
def test_a_group_has_one_fold_and_the_folds_have_equally_many(groups, count):
    groups = np.array(groups)
    folds = deal_folds(groups, np.arange(len(groups)), count)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.ptp([len(set(groups[folds == fold])) for fold in range(count)]) <= 1


def held_out_precisions(features, truth, options=DEFAULTS, groups=None):
    shared = method_of(options).fit_shared(SharedExamples(features.vectors, truth))
    fits = (fit_class(features, truth, target, shared, options, groups=groups) for target in range(truth.shape[1]))
    return [held_out_figures(*fit, np.ones(len(truth))).precision for fit in fits]


@pytest.mark.parametrize(
    "options", [MethodOptions(), MethodOptions("rules"), MethodOptions("fqrc"), MethodOptions("rules", paper=True)]
)
def test_bursts_with_random_labels_get_no_good_figures(options):
    features, truth, _ = bursts(sample([60], local=4)[0], np.eye(2, dtype=bool)[[0, 1] * 30])
    assert max(held_out_precisions(features, truth, options)) < 0.7


def test_bursts_do_not_raise_the_miss_rate():
    centres = 0.15 * np.random.default_rng(0).normal(size=(3, 48))
    features, truth, _ = bursts(*sample([15] * 3, centres=centres))
    test, answers = sample([300] * 3, seed=2, centres=centres)
    assert 1 - train_with_figures(features, truth)[0](test).possible[answers].mean() <= 0.05


def test_a_stated_group_is_held_out_although_its_images_differ():
    """Each camera has its own look, and its own label, which no other camera predicts."""
    features, cameras = sample([10] * 16, noise=1.2)
    numbers = cameras.argmax(axis=1)
    truth = np.eye(2, dtype=bool)[numbers % 2]
    assert min(held_out_precisions(features, truth)) > 0.85
    assert max(held_out_precisions(features, truth, groups=numbers + 1)) < 0.7


def test_a_class_from_one_camera_is_still_learnt():
    (features, truth), (test, answers) = sample([20] * 2), sample([20] * 2, seed=2)
    scorer, _ = train_with_figures(features, truth, groups=truth.argmax(axis=1) + 1)
    assert (scorer(test).is_label == answers).mean() > 0.95


def test_one_stated_group_for_all_still_holds_bursts_out_together():
    features, truth, numbers = bursts(*sample([5] * 2))
    assert same_partition(class_examples(features, truth, 0, stated_groups=np.ones(60, int)).groups, numbers)


def test_a_mislabelled_burst_does_not_vouch_for_itself():
    features, truth, numbers = bursts(*sample([12] * 3))
    truth[numbers == 0] = [False, True, False]
    assert sorted(find_suspects(features.vectors, truth).examples) == list(range(6))


def test_relative_attributes_hold_a_burst_out_together():
    features, truth, numbers = bursts(sample([30])[0], np.eye(2, dtype=bool)[[0, 1] * 15])
    shared = fit_rankers(features.vectors, truth, Ordering(("wet",), np.array([[1, 2]])), 0, numbers)
    values = held_out_relative_values(shared, features.vectors)[:, 0]
    assert (values[truth[:, 1], None] > values[truth[:, 0]]).mean() < 0.75
