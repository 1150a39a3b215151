"""Learning "none of these" from a background that holds hidden members."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.training import micro_f1, train, train_with_figures
from fuzzydist.fuzzy.features import Features
from fuzzydist.fuzzy.fqrc.likeness import SharedRegression
from fuzzydist.fuzzy.fqrc.regression import RIDGE, Kernel, Regression
from fuzzydist.fuzzy.merge import UNSURE_THRESHOLD, unsure_threshold
from fuzzydist.fuzzy.methods.base import SharedExamples
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.sampling import class_examples
from fuzzydist.fuzzy.space import Space
from fuzzydist.options import MethodOptions, RankingOptions
from tests.fuzzy.test_model import CENTRES, sample

# The first two are the classes. The next four are look-alikes of theirs, and the rest resemble neither.
KINDS = np.concatenate([CENTRES[:2], 0.8 * CENTRES[[0, 0, 1, 1]] + 0.6 * CENTRES[2:6], CENTRES[6:10]])
RARE = [10, 10, *[40] * 8]


def tags(classes, collection, options=None, shift=0):
    """Train on 25 examples per class and a background. Return the truth and the scores of new images like it."""
    background, (test, truth) = (sample(collection, seed, local=4, centres=KINDS + shift) for seed in (2, 3))
    examples = sample([25] * classes, local=4, centres=KINDS)
    scorer, _ = train_with_figures(*examples, options or MethodOptions(), background=background[0])
    return truth[:, :classes], scorer(test)


@pytest.mark.parametrize("method", ["merged", "fqrc"])
def test_rare_classes_are_told_from_their_look_alikes(method):
    truth, found = tags(2, RARE, MethodOptions(method))
    assert micro_f1(truth, found.tagged) > 0.85
    without = train(*sample([25] * 2, local=4, centres=KINDS), MethodOptions(method))
    assert micro_f1(truth, without(sample(RARE, 3, local=4, centres=KINDS)[0]).tagged) < 0.7


def test_the_rules_alone_learn_from_a_background_too():
    truth, found = tags(2, [10, 10, 0, 0, 0, 0, *[60] * 4], MethodOptions("rules"))
    assert micro_f1(truth, found.tagged) > 0.7


@pytest.mark.parametrize("collection", [RARE, [200, 0, *[25] * 8], [300]], ids=["rare", "half", "all"])
def test_one_class_is_found_whatever_its_share(collection):
    truth, found = tags(1, collection)
    assert micro_f1(truth, found.tagged) > 0.75


@pytest.mark.parametrize(
    ("scores", "bar"),
    [
        ([0.9, 0.8, 0.1, 0.1, 0.1, 0.001], 0.005),
        ([0.9, 0.8, 0.1, 0.002, 0.001], 0.002),
        ([0.9, 0.8, 0.003, 1e-6, 0, 0], 0.0001),
        ([0.1, 0.001], 0.005),
        ([], 0.005),
    ],
)
def test_a_class_with_few_unsure_images_lowers_its_bar(scores, bar):
    assert unsure_threshold(np.array(scores)) == bar


def test_a_rare_class_is_unsure_of_the_images_that_rank_after_its_tags():
    truth, found = tags(2, [10, 10, 0, 0, 0, 0, *[100] * 4])
    assert found.scores[found.unsure].min() < UNSURE_THRESHOLD
    assert found.unsure.sum() <= 2 * truth.sum()


def test_a_background_of_nothing_but_the_classes_costs_no_recall():
    truth, found = tags(2, [200, 200])
    assert found.is_label[truth].mean() > 0.98


@pytest.mark.parametrize(("collection", "share"), [([150, 150], 0), ([100, 100, *[0] * 4, 100], 1 / 3), (RARE, 0.94)])
def test_the_share_of_a_collection_that_is_of_no_class_is_estimated(collection, share):
    (features, truth), background = sample([100] * 2, centres=KINDS), sample(collection, seed=2, centres=KINDS)[0]
    examples = class_examples(features, truth, 0, background=background)
    found = SharedRegression(Space.fit(examples.features.vectors, examples.truth, 0), examples).foreign
    assert found == pytest.approx(share, abs=0.12)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(seed=st.integers(0, 999), weight=st.floats(0.001, 1))
def test_held_out_values_are_those_of_a_fit_without_the_group(seed, weight):
    features, truth = sample([6, 6], seed)
    space, groups = Space.fit(features.vectors, truth, 0), np.arange(12) // [*[2] * 4, *[1] * 8]
    kernel, weights = Kernel(space, space.points(features.vectors)), np.where(np.arange(12) < 8, 1, weight)
    gram, targets = np.tril(kernel.gram()) + np.tril(kernel.gram(), -1).T, truth[:, 0] * 1.0
    held_out = Regression(kernel, groups, weights).held_out(targets)
    for row, rest in enumerate(groups[:, None] != groups):
        duals = np.linalg.solve(gram[rest][:, rest] + np.diag(RIDGE / weights[rest]), targets[rest])
        assert held_out[row] == pytest.approx(gram[row, rest] @ duals, abs=1e-4)


def test_an_image_has_the_same_likeness_whether_or_not_it_was_drawn():
    examples, collection = sample([25] * 2, centres=KINDS), sample(RARE, 2, centres=KINDS)[0]
    drawn = train_with_figures(*examples, background=collection)[0]
    method = method_of(drawn.options)
    for row in (0, 25, 70):
        image, others = collection.take(np.array([row])), collection.take(np.arange(len(collection)) != row)
        arrays = method.fit_class(class_examples(*examples, 0, background=others), drawn.shared, 0).arrays
        inside, outside = (
            each.explain(image, 0) for each in (drawn, method.scorer(drawn.shared, [arrays], drawn.ranking))
        )
        assert inside.attributes[0].value == pytest.approx(outside.attributes[0].value, abs=5e-4)


def test_a_group_near_the_examples_is_unsure_and_other_images_are_none_of_these():
    kinds = np.concatenate([CENTRES[:2], [0.75 * CENTRES[0] + 0.65 * CENTRES[2]], CENTRES[6:10]])
    sizes = [15, 15, 40, *[60] * 4]
    (background, _), (images, truth) = (sample(sizes, seed, centres=kinds) for seed in (2, 3))
    found = train_with_figures(*sample([25] * 2, centres=kinds), background=background)[0](images)
    assert found.tagged[truth[:, 0], 0].mean() > 0.9
    assert found.unsure[truth[:, 2], 0].mean() > 0.6
    assert (found.tagged | found.unsure)[truth[:, 3:].any(axis=1)].mean() < 0.02


@pytest.mark.parametrize("shift", [0, 0.2, 0.4])
def test_the_printed_bounds_hold_in_the_collection(shift):
    collection, truth = sample([40, 40, *[30] * 8], seed=2, centres=KINDS + shift * CENTRES[20])
    scorer, bounds = train_with_figures(*sample([25] * 2, centres=KINDS), background=collection)
    tagged = scorer(collection).tagged
    for number, least in enumerate(bounds):
        hits = (tagged & truth[:, :2])[:, number].sum()
        assert 0 < least.precision <= hits / tagged[:, number].sum()
        assert 0 < least.recall <= hits / 40


def test_without_a_background_there_are_no_bounds():
    assert train_with_figures(*sample([25] * 2))[1] == [None, None]


@pytest.mark.parametrize("images", [10, 100])
def test_junk_among_the_examples_lets_no_foreign_images_in(images):
    features, truth = sample([40] * 3)
    features.vectors[::10] = 1.3 * CENTRES[100:112]
    background = sample([images] * 3, seed=2)[0]
    scorer = train_with_figures(features, truth, background=background)[0]
    assert not scorer(Features.of_vectors(1.3 * CENTRES[120:])).possible.any()
    assert scorer(sample([100] * 3, seed=3)[0]).tagged.any(axis=1).mean() > 0.98


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_class_with_hardly_any_examples_does_not_tag_the_background(count):
    background, test = (sample([0, 50], seed)[0] for seed in (2, 3))
    scorer, _ = train_with_figures(*sample([count]), background=background)
    assert not scorer(test).tagged.any()
    assert scorer(sample([50], seed=4)[0]).tagged.mean() > 0.8


def test_a_class_is_the_same_whichever_class_was_trained_before_it():
    (features, truth), background = sample([20] * 2, centres=KINDS), sample(RARE, 2, centres=KINDS)[0]
    method = method_of(MethodOptions("fqrc"))
    shared = method.fit_shared(SharedExamples(features.vectors, truth, background=background.vectors))

    def fitted(method, target, background):
        arrays = method.fit_class(class_examples(features, truth, target, background=background), shared, 0).arrays
        return {name: array.tobytes() for name, array in arrays.items()}

    fitted(method, 0, background)
    for each in (background, sample(RARE, 3, centres=KINDS)[0]):
        assert fitted(method, 1, each) == fitted(method_of(method.options), 1, each)


def test_a_collection_without_the_classes_gets_no_tags():
    assert tags(2, [0, 0, 0, 0, 0, 0, *[60] * 4])[1].tagged.mean() < 0.01


def test_in_a_collection_that_looks_otherwise_a_class_is_tagged_or_unsure():
    truth, found = tags(2, [40, 40, 0, 0, 0, 0, *[60] * 4], shift=0.4 * CENTRES[20])
    assert found.tagged[truth].mean() > 0.6
    assert (found.tagged | found.unsure)[truth].mean() > 0.95


def test_one_answer_about_a_new_look_keeps_the_class_possible_there():
    (features, truth), look = sample([30] * 2), sample([0] * 5 + [41], seed=2)[0]
    features, truth = Features.concatenate([features, look.take(np.array([0]))]), np.vstack([truth, [True, False]])
    background, method = sample([100] * 2, seed=3)[0], method_of(MethodOptions("fqrc"))
    shared = method.fit_shared(SharedExamples(features.vectors, truth, background=background.vectors))
    arrays = method.fit_class(class_examples(features, truth, 0, np.arange(61) == 60, background), shared, 0).arrays
    assert method.scorer(shared, [arrays], RankingOptions())(look).possible.mean() > 0.7


def test_the_rules_alone_refuse_a_lone_class_whose_background_is_all_of_it():
    with pytest.raises(ValueError, match="the background has none"):
        train_with_figures(*sample([40], local=4), MethodOptions("rules"), background=sample([200], 2, 0.6, 4)[0])
