"""Learning "none of these" from a background that holds hidden positives."""

import numpy as np
import pytest

from benchmarks.training import micro_f1, train, train_with_figures
from fuzzydist.fuzzy.fqrc.coverage import useful_background
from fuzzydist.fuzzy.methods.base import SharedExamples
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.sampling import class_examples
from fuzzydist.options import MethodOptions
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
    assert micro_f1(truth, found.tagged) > 0.8


@pytest.mark.parametrize("collection", [RARE, [200, 0, *[25] * 8], [300]], ids=["rare", "half", "all"])
def test_one_class_is_found_whatever_its_share(collection):
    truth, found = tags(1, collection)
    assert micro_f1(truth, found.tagged) > 0.8


def test_a_background_of_nothing_but_the_classes_costs_no_recall():
    truth, found = tags(2, [200, 200])
    assert found.is_label[truth].mean() > 0.98


@pytest.mark.parametrize(
    ("collection", "least", "most"), [([150, 150], 0, 0), ([130, 130, 0, 0, 0, 0, 45], 45, 60), (RARE, 340, 340)]
)
def test_only_the_part_of_a_background_that_the_examples_do_not_cover_is_used(collection, least, most):
    examples, truth = sample([100] * 2, centres=KINDS)
    background = sample(collection, seed=2, centres=KINDS)[0]
    assert least <= useful_background(examples.vectors, truth, background.vectors, None).sum() <= most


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


def test_a_collection_that_looks_otherwise_keeps_its_recall():
    truth, found = tags(2, [40, 40, 0, 0, 0, 0, *[60] * 4], shift=0.4 * CENTRES[20])
    assert found.tagged[truth].mean() > 0.9
