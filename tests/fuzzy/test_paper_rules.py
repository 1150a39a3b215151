import numpy as np
import pytest

from fuzzydist.fuzzy.features import Features
from fuzzydist.fuzzy.rules.bank import RuleBank
from fuzzydist.fuzzy.rules.forms import PrintedRuleForm
from fuzzydist.fuzzy.rules.memberships import Logic, Premises
from fuzzydist.fuzzy.rules.printed import boost_descriptors, fuzzy_sets, nearest_per_image, reweigh

PRINTED = Logic("min", "gaussian")


def images(*descriptors):
    local = np.array([row for image in descriptors for row in image], np.float32)
    offsets = np.cumsum([0, *map(len, descriptors)])
    return Features(np.zeros((len(descriptors), 1)), local, np.zeros((len(local), 4)), offsets)


def boosted(positives, negatives):
    positive = np.arange(len(positives) + len(negatives)) < len(positives)
    examples = images(*positives, *negatives)
    return boost_descriptors(examples, positive, np.ones(len(positive)), PRINTED, np.random.default_rng(0))


def test_each_positive_image_gives_its_nearest_descriptor():
    examples = images([[9, 9], [2, 2]], [], [[0, 0]], [[1, 0], [5, 5]])
    assert nearest_per_image(examples, np.array([True, True, False, True]), np.zeros(2)).tolist() == [3, 1]


def test_fuzzy_sets_span_the_neighbours():
    centre, radii = fuzzy_sets(np.array([[1.0, 10, 7], [2, 30, 7], [5, 20, 7]]))
    assert centre == pytest.approx([3, 20, 7])  # eq. 10
    assert radii[:2] == pytest.approx([2, 10])  # eq. 9, halved
    points = np.array([[3, 20, 7], [1, 30, 7], [7, 20, 7], [3, 20, 7.1]])
    fired = np.exp(Premises(centre[None], radii[None], PRINTED).on_descriptors(points))[:, 0]
    assert fired == pytest.approx([1, 0.5, 1 / 16, 0], abs=1e-6)


def test_weights_shrink_only_where_the_rule_was_right():
    alpha, weights = reweigh(np.full(5, 0.2), np.array([True, True, True, True, False]))
    assert alpha == pytest.approx(np.log(2))  # eq. 17: ln(0.8 / 0.2) / 2
    assert weights == pytest.approx([1 / 6] * 4 + [1 / 3])  # eq. 18


def test_a_faultless_rule_ends_training_and_scores_by_its_activation():
    rules = boosted([[[0.1, 0.1]], [[0.3, 0.7]]], [[[5, 5]], [[0.2, 0.9]]])
    assert rules.importances.tolist() == [1]
    queries = images([[9, 9], [0.2, 0.4]], [[0.3, 0.4]], [[0.4, 0.4]], [])
    scores = RuleBank([rules.to_arrays()], PrintedRuleForm(PRINTED))(queries)
    assert scores[:, 0] == pytest.approx([1, 0.5, 1 / 16, 0], abs=1e-6)  # eqs. 21, 22


def test_an_error_above_one_half_leaves_no_rule():
    assert len(boosted([[[0, 0]], [[2, 2]]], [[[1, 1], [1, 0.5], [0.5, 1]]])) == 0  # ε = 3/5


def test_importances_are_the_normalised_alphas():
    # The one possible rule is wrong on one descriptor of five: its odds fall from 4 to 2 to √2, and so on.
    rules = boosted([[[0, 0]], [[2, 2]]], [[[1, 1], [7, 7], [8, 8]]])
    assert rules.importances[:3] == pytest.approx([1 / 2, 1 / 4, 1 / 8], abs=1e-3)  # eq. 19
