import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from fuzzydist.fuzzy.estimators.rules import BoostedRulesClassifier
from fuzzydist.fuzzy.features import Features
from fuzzydist.fuzzy.rules.bank import RuleBank, fit_rules
from fuzzydist.fuzzy.rules.forms import PrintedRuleForm, RuleForm
from fuzzydist.fuzzy.rules.tuning import subsample
from fuzzydist.options import MethodOptions

DIMENSIONS = 24
FORMS = {False: RuleForm, True: PrintedRuleForm}  # by the option `paper`
DEFAULT_FORM = RuleForm.of(MethodOptions())


def scenes(objects, seed=0, clutter=(2, 6)):
    """Return one image per object. Its first descriptor lies along the object's axis, and the rest are clutter.

    The object -1 gives an image with no descriptors.
    """
    random = np.random.default_rng(seed)
    parts = []
    for object_ in objects:
        local = random.normal(size=(0 if object_ < 0 else 1 + random.integers(*clutter), DIMENSIONS))
        local[:1, object_] += 15
        parts.append(local / np.linalg.norm(local, axis=1, keepdims=True))
    local = np.concatenate(parts).astype(np.float32)
    boxes = random.random((len(local), 4), np.float32)
    return Features(np.zeros((len(parts), 1)), local, boxes, np.cumsum([0, *map(len, parts)]))


def fit(examples, positive, form=None, corrected=None, seed=0):
    corrected = np.zeros_like(positive) if corrected is None else corrected
    return fit_rules(examples, positive, corrected, form or DEFAULT_FORM, seed)


OBJECTS = np.arange(90) % 3
EXAMPLES, UNSEEN = scenes(OBJECTS), scenes(OBJECTS, seed=1)


@pytest.fixture(scope="module")
def classes():
    return [fit(EXAMPLES, object_ == OBJECTS)[0] for object_ in range(3)]


@pytest.mark.parametrize("membership", ["gaussian", "triangular", "bell"])
@pytest.mark.parametrize("t_norm", ["min", "product"])
@pytest.mark.parametrize("paper", [False, True])
def test_every_operator_finds_the_object(paper, t_norm, membership):
    # As printed, boosting is over descriptors, and so it cannot cope with clutter.
    examples, unseen = (scenes(OBJECTS, seed, (0, 1) if paper else (2, 6)) for seed in (0, 1))
    form = FORMS[paper].of(MethodOptions(t_norm=t_norm, membership=membership))
    rules, held_out = fit(examples, OBJECTS == 0, form)
    if paper and t_norm == "product":  # no product of 24 memberships reaches 1/2, so ε is exactly 1/2
        assert not held_out.any()
        return
    assert roc_auc_score(OBJECTS == 0, held_out) > 0.93
    assert roc_auc_score(OBJECTS == 0, RuleBank([rules], form)(unseen)[:, 0]) > 0.93


def test_held_out_scores_are_on_the_scale_of_new_images():
    rules, held_out = fit(EXAMPLES, OBJECTS == 0)
    new = RuleBank([rules], DEFAULT_FORM)(UNSEEN)[:, 0]
    for side in (OBJECTS == 0, OBJECTS != 0):
        assert held_out[side].mean() == pytest.approx(new[side].mean(), abs=0.04)


def test_held_out_scores_know_nothing_of_random_labels():
    examples, positive = scenes([0] * 200), np.arange(200) % 2 == 0
    rules, held_out = fit(examples, positive)
    assert roc_auc_score(positive, RuleBank([rules], DEFAULT_FORM)(examples)[:, 0]) > 0.75
    assert roc_auc_score(positive, held_out) < 0.6


@pytest.mark.parametrize("paper", [False, True])
def test_the_same_input_gives_the_same_bytes(paper):
    first, again, other = (
        save(fit(EXAMPLES, OBJECTS == 0, FORMS[paper].of(MethodOptions()), seed=s)[0]) for s in (1, 1, 2)
    )
    assert first == again
    assert paper or first != other
    assert all(key.startswith("rules.") for key in load(first))


@pytest.mark.parametrize("count", [2, 5])
def test_a_few_positives_are_enough(count):
    objects = np.array([0] * count + [1, 2] * 10)
    rules, held_out = fit(scenes(objects), objects == 0)
    assert np.isfinite(held_out).all()
    assert roc_auc_score(OBJECTS == 0, RuleBank([rules], DEFAULT_FORM)(UNSEEN)[:, 0]) > 0.9


@pytest.mark.parametrize("paper", [False, True])
def test_images_and_classes_without_descriptors_score_zero(paper):
    objects, form = np.array([-1, 0, 0, 0, -1, 1, 1, 1, -1]), FORMS[paper].of(MethodOptions())
    examples = scenes(objects, clutter=(0, 1))
    (blank, nothing), (filled, held_out) = (fit(examples, objects == object_, form) for object_ in (-1, 0))
    bank = RuleBank([blank, filled, blank], form)
    scores = bank(examples)
    assert scores[objects == 0, 1].min() > 0.4
    assert not any(map(np.any, (nothing, held_out[objects < 0], scores[objects < 0], scores[:, ::2])))
    assert not bank(Features.of_vectors(np.zeros((2, 1)))).any()
    assert (bank.votes(examples.take(np.array([0])), 1).descriptors == -1).all()
    assert not bank.evidence(examples.local, 0).any()


def test_identical_descriptors_give_finite_scores():
    local = np.full((40, 4), 0.5, np.float32)
    examples = Features(np.zeros((10, 1)), local, local, np.arange(0, 41, 4))
    rules, held_out = fit(examples, np.arange(10) < 5)
    assert np.isfinite([*held_out, *RuleBank([rules], DEFAULT_FORM)(examples)[:, 0]]).all()


def test_corrections_weigh_more():
    objects = np.array([0] * 40 + [3] * 4 + [1, 2] * 30)
    examples, positive, missed = scenes(objects), np.isin(objects, (0, 3)), scenes([3] * 20, seed=1)
    plain, corrected = (
        RuleBank([fit(examples, positive, corrected=marks)[0]], DEFAULT_FORM)(missed).mean()
        for marks in (None, objects == 3)
    )
    assert corrected > plain + 0.01


def test_with_many_descriptors_rules_also_vote_against_a_class():
    objects = np.array([0, 1] * 60)
    examples = scenes(objects, clutter=(8, 9))
    rules, held_out = fit(examples, objects == 0)
    bank = RuleBank([rules], DEFAULT_FORM)
    assert bank.votes(examples.take(np.array([0])), 0).against.any()
    assert roc_auc_score(objects == 0, held_out) > 0.99
    assert not bank(scenes([-1])).any()


def test_subsampling_stays_within_each_image_and_reaches_all_of_its_descriptors():
    offsets, batches = np.array([0, 1, 4, 17, 29]), np.tile([2, 0, 3, 1], (100, 1))
    seen = set()
    for rows, bounds, scales in subsample(offsets, batches, 4, np.random.default_rng(0)):
        assert (np.searchsorted(offsets, rows, side="right") - 1).tolist() == [2, 2, 2, 0, 3, 3, 3, 1]
        assert np.diff(bounds) * scales[:, 0] == pytest.approx([13, 1, 12, 3])
        seen.update(rows.tolist())
    assert seen == set(range(29))


def test_four_informative_descriptors_among_a_hundred_are_found():
    examples, unseen = (scenes(OBJECTS, seed, (60, 140)) for seed in (0, 1))
    for seed, images in enumerate((examples, unseen)):
        for place in (1, 2, 3):
            images.local[images.offsets[:-1] + place] = scenes(OBJECTS, seed + 9 * place, (0, 1)).local
    rules, _ = fit(examples, OBJECTS == 0)
    assert roc_auc_score(OBJECTS == 0, RuleBank([rules], DEFAULT_FORM)(unseen)[:, 0]) > 0.9


def test_boosting_finds_a_second_look_of_a_class():
    objects = np.array([0] * 40 + [3] * 10 + [1, 2] * 30)
    rules, _ = fit(scenes(objects), np.isin(objects, (0, 3)))
    unseen = np.array([3, 1] * 30)
    assert roc_auc_score(unseen == 3, RuleBank([rules], DEFAULT_FORM)(scenes(unseen, seed=1))[:, 0]) > 0.95


def test_a_faint_mark_is_found_among_loud_variation():
    """One descriptor in sixteen has the mark, which is a quarter as large as the variation along six other axes."""

    def marked(seed):
        local = np.random.default_rng(seed).normal(size=(80, 16, DIMENSIONS)) * np.where(
            np.arange(DIMENSIONS) < 6, 1, 0.04
        )
        local[:40, 0, 9] += 0.5
        local[..., -1] += 4
        local = (local / np.linalg.norm(local, axis=2, keepdims=True)).reshape(-1, DIMENSIONS).astype(np.float32)
        return Features(np.zeros((80, 1)), local, local[:, :4], np.arange(81) * 16)

    positive, unseen = np.arange(80) < 40, marked(1)
    bank = RuleBank([fit(marked(0), positive)[0]], DEFAULT_FORM)
    assert roc_auc_score(positive, bank(unseen)[:, 0]) > 0.95
    assert bank.evidence(unseen.local[:16], 0).argmax() == 0


@settings(derandomize=True, deadline=None, max_examples=25)
@given(objects=st.lists(st.integers(-1, 2), min_size=1, max_size=12), seed=st.integers(0, 99))
def test_an_image_scores_the_sum_of_its_votes_whatever_its_neighbours(classes, objects, seed):
    images, bank = scenes(objects, seed), RuleBank(classes, DEFAULT_FORM)
    for number, scores in enumerate(bank(images)):
        image = images.take(np.array([number]))
        assert RuleBank(classes[1:2], DEFAULT_FORM)(image)[0, 0] == pytest.approx(scores[1], abs=1e-6)
        assert [bank.votes(image, k).contributions.sum() for k in range(3)] == pytest.approx(scores, abs=1e-6)


def test_evidence_votes_and_patches_point_at_the_object(classes):
    bank, image = RuleBank(classes, DEFAULT_FORM), UNSEEN.take(np.array([1]))
    votes = bank.votes(image, 1)
    assert bank.evidence(image.local, 1).argmax() == 0
    assert votes.descriptors[votes.contributions.argmax()] == 0
    sources, boxes = (
        classes[1]["rules.patch_examples"].ravel(),
        classes[1]["rules.patch_boxes"].reshape(-1, 4),
    )
    rows = np.array([(box == EXAMPLES.positions).all(axis=1).argmax() for box in boxes])
    assert (OBJECTS[sources] == 1).all()
    assert ((EXAMPLES.offsets[sources] <= rows) & (rows < EXAMPLES.offsets[sources + 1])).all()
    assert (rows == EXAMPLES.offsets[sources]).mean() > 0.4  # the objects are 22% of the descriptors


def test_a_thousand_classes_are_scored_in_bounded_memory(classes):
    bank, images = RuleBank(classes[:1] * 1000, DEFAULT_FORM), scenes([0, 1] * 200)
    tracemalloc.start()
    scores = bank(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # all activations at once would take 170 MB, twice over
    assert scores[:, -1] == pytest.approx(RuleBank(classes[:1], DEFAULT_FORM)(images)[:, 0], abs=1e-6)


def descriptor_sets(features):
    return np.split(features.local * 40 + 100, features.offsets[1:-1])  # not of length 1


def test_the_estimator_works_with_scikit_learn():
    names = np.array(["bus", "cat", "train"])[OBJECTS]
    estimator = BoostedRulesClassifier(random_state=3)
    assert clone(estimator).get_params()["random_state"] == 3
    assert cross_val_score(estimator, descriptor_sets(EXAMPLES), names, cv=2).mean() > 0.95
    revived = pickle.loads(pickle.dumps(estimator.fit(descriptor_sets(EXAMPLES), names)))
    assert revived.score(descriptor_sets(UNSEEN), names) > 0.95
    assert revived.decision_function([None, np.zeros((0, DIMENSIONS))]).shape == (2, 3)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("paper", [False, True])
def test_the_estimator_tells_descriptors_apart_by_length_alone(paper, scale):
    sets = [[[length * scale]] for length in (1.0, 1.2, 1.4, 1.6, 5.0, 5.2, 5.4, 5.6)]
    estimator = BoostedRulesClassifier(paper=paper).fit(sets, [0] * 4 + [1] * 4)
    assert np.sign(estimator.decision_function([[[1.3 * scale]], [[5.3 * scale]]])).tolist() == [-1, 1]


def test_the_estimator_names_bad_input():
    with pytest.raises(NotFittedError):
        BoostedRulesClassifier().predict([np.ones((1, 2))])
    with pytest.raises(ValueError, match=r"expected one \(count, 2\) array per image, found shape \(1, 3\)"):
        BoostedRulesClassifier().fit([np.ones((1, 2)), np.ones((1, 3))], [0, 1])
    with pytest.raises(ValueError, match="expected at least 2 classes, found 1"):
        BoostedRulesClassifier().fit([np.ones((1, 2))] * 2, [0, 0])
    with pytest.raises(ValueError, match="descriptors in at least 2 classes"):
        BoostedRulesClassifier().fit([None, np.ones((1, 2))], [0, 1])
    with pytest.raises(ValueError, match="expected finite"):
        BoostedRulesClassifier().fit([[[np.nan]], [[1]]], [0, 1])
    with pytest.raises(ValueError, match="t_norm must be min or product, found 'max'"):
        BoostedRulesClassifier(t_norm="max").fit([[[0]], [[1]]], [0, 1])
