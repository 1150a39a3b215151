import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.training import top1, train, train_class
from fuzzydist.fuzzy.features import Features
from fuzzydist.fuzzy.fqrc.attributes import too_small
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.fqrc.supports import lower_edge_of_typicality
from fuzzydist.fuzzy.methods.base import SharedExamples
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.sampling import MAX_NEGATIVES, MAX_POSITIVES, Sampler, class_examples
from fuzzydist.fuzzy.space import column_spreads, has_outgrown_space
from fuzzydist.options import MethodOptions

CENTRES = np.random.default_rng(0).normal(size=(200, 48))
ORDERING = Ordering(("wet", "höhe"), np.array([[1, 2, 3], [2, np.nan, 1]]))
FORMS = [
    (MethodOptions(), None),
    (MethodOptions(), ORDERING),
    (MethodOptions("rules"), None),
    (MethodOptions("fqrc", sum_memberships=True), None),
    (MethodOptions("fqrc", paper=True), None),
    (MethodOptions("fqrc", paper=True, sum_memberships=True), None),
    (MethodOptions("fqrc", paper=True), ORDERING),
    (MethodOptions("rules", paper=True), None),
]


def sample(sizes, seed=1, noise=0.7, local=0, centres=CENTRES):
    """Return images scattered about one centre per class, each with `local` descriptors, and their truth."""
    random, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    vectors = (centres[labels] + noise * random.normal(size=(len(labels), 48))).astype(np.float32)
    truth = labels[:, None] == np.arange(len(sizes))
    if not local:
        return Features.of_vectors(vectors), truth
    parts = np.repeat(vectors[:, :12], local, axis=0)
    parts += 0.3 * random.normal(size=parts.shape)
    parts /= np.linalg.norm(parts, axis=1, keepdims=True)
    boxes = np.zeros((len(parts), 4), np.float32)
    return Features(vectors, parts, boxes, np.arange(len(labels) + 1) * local), truth


@pytest.fixture(scope="module", params=FORMS)
def scorer(request):
    return train(*sample([25] * 3, local=4), *request.param)


@pytest.fixture(scope="module")
def images():
    """Known images, foreign ones, and last one with no local descriptors."""
    described = sample([5] * 4, seed=2, local=4)[0]
    bare = replace(Features.of_vectors(described.vectors[:1]), local=described.local[:0])
    return Features.concatenate([described, bare])


def test_results_agree_with_each_other(scorer, images):
    result = scorer(images)
    assert ((result.scores >= 0) & (result.scores <= 1)).all()
    assert result.confidences.sum(axis=1) == pytest.approx(result.confidences.any(axis=1) * 1.0, abs=1e-6)
    assert (np.diff(np.take_along_axis(result.confidences, result.order, axis=1)) <= 0).all()
    assert not (result.tagged & (result.confidences == 0)).any()
    assert not (result.unsure & (result.tagged | ~result.possible)).any()
    assert not (result.is_label & ~result.tagged).any()
    assert (result.is_label.sum(axis=1) == result.tagged.any(axis=1)).all()


@pytest.mark.parametrize("method", ["merged", "fqrc", "rules"])
def test_the_label_is_the_tag_with_the_highest_score_and_the_ranking_agrees(method):
    found = train(*sample([25] * 6, noise=2.5, local=4), MethodOptions(method))(
        sample([60] * 6, 2, noise=2.5, local=4)[0]
    )
    assert (found.tagged.sum(axis=1) > 1).sum() > 10
    assert ((found.scores * found.is_label).max(axis=1) == (found.scores * found.tagged).max(axis=1)).all()
    assert (np.diff(np.take_along_axis(found.scores * found.possible, found.order, axis=1)) <= 0).all()


def test_scores_depend_on_neither_neighbours_nor_other_classes(scorer, images):
    together = scorer(images)
    for row in range(len(images)):
        alone = scorer(images.take(np.array([row])))
        assert alone.confidences[0] == pytest.approx(together.confidences[row], abs=1e-5)
    one = method_of(scorer.options).scorer(scorer.shared, scorer.classes[1:2], scorer.ranking)
    assert one(images).scores[:, 0] == pytest.approx(together.scores[:, 1], abs=1e-5)
    assert scorer(images.take(np.zeros(0, int))).scores.shape == (0, 3)


def test_contributions_add_up_to_the_score(scorer, images):
    scores = scorer(images).scores
    for row in (0, 7, 16, 20):
        explanation = scorer.explain(images.take(np.array([row])), 1)
        from_attributes = sum(each.contribution for each in explanation.attributes)
        total = explanation.constant + explanation.rules.sum() + from_attributes
        assert total == pytest.approx(scores[row, 1], abs=1e-5)
        assert all(each.counts.sum() == 25 for each in explanation.attributes)


def test_training_repeats_byte_for_byte():
    first, second = (train(*sample([12] * 3, local=4)).classes[0] for _ in range(2))
    assert {k: v.tobytes() for k, v in first.items()} == {k: v.tobytes() for k, v in second.items()}


@pytest.mark.parametrize("sizes", [[5, 5, 5], [10, 1000], [1, 1, 30], [5] * 60])
def test_few_uneven_and_many_classes(sizes):
    test, truth = sample([10] * len(sizes), seed=2)
    assert top1(truth, train(*sample(sizes))(test)) >= 0.93


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_scale_of_the_vectors_does_not_matter(scale):
    features, truth = sample([10] * 3)
    moved = Features.of_vectors((features.vectors + 3) * scale)
    assert train(moved, truth)(moved).scores == pytest.approx(train(features, truth)(features).scores, abs=0.01)


@pytest.mark.parametrize(
    ("options", "ordering"), [(MethodOptions(), None), (MethodOptions("fqrc", paper=True), ORDERING)]
)
def test_a_column_in_other_units_does_not_drown_the_rest(options, ordering):
    (features, truth), (test, answers) = sample([60] * 3), sample([30] * 3, seed=2)
    for each in (features, test):
        each.vectors[:, 0] = np.random.default_rng(len(each)).normal(0, 1e4, len(each))
    assert top1(answers, train(features, truth, options, ordering)(test)) > 0.85


def test_the_rules_alone_refuse_a_class_with_no_negatives():
    with pytest.raises(ValueError, match="images that are not of the class"):
        train(*sample([6], local=3), MethodOptions("rules"))


@pytest.mark.parametrize("options", [MethodOptions(), MethodOptions("fqrc", paper=True)])
def test_identical_vectors_leave_every_class_possible(options):
    features, truth = Features.of_vectors(np.ones((8, 3), np.float32)), np.eye(2, dtype=bool)[[0, 1] * 4]
    assert train(features, truth, options)(features).confidences == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("rate", "minimum"), [(0.02, 0), (0.1, 0), (0.2, 0.1)])
def test_misses_stay_within_the_rate_and_foreign_images_are_unknown(rate, minimum):
    """The rate is an upper bound, so well-separated classes may miss far less than a low one."""
    test, truth = sample([400] * 4, seed=2)
    possible = train(*sample([100] * 3), MethodOptions(miss_rate=rate))(test).confidences > 0
    assert minimum <= 1 - possible[truth[:, :3]].mean() <= rate * 1.3
    assert possible[truth[:, 3]].any(axis=1).mean() <= 0.05


def test_an_image_between_two_classes_ranks_both():
    between = sample([50], centres=(CENTRES[:1] + CENTRES[1:2]) / 2)[0]
    possible = train(*sample([60] * 4))(between).confidences > 0
    assert (possible == [True, True, False, False]).all(axis=1).mean() > 0.9


def test_wrong_labels_do_not_stretch_a_support():
    features, truth = sample([60] * 4)
    truth[::20] = np.roll(truth[::20], 1, axis=1)
    assert (train(features, truth)(sample([50] * 4, seed=2)[0]).confidences > 0).sum(axis=1).mean() < 1.2


def test_corrections_move_their_scores_and_spare_other_images():
    features, truth = sample([40] * 3)
    first, (test, answers) = train(features, truth), sample([30] * 4, seed=2)
    fixed = test.take(np.array([0, 119]))  # one that the class tags, and a foreign one
    assert first(fixed).tagged[:, 0].tolist() == [True, False]
    truth = np.concatenate([truth, [[False] * 3, [True, False, False]]])
    corrected = np.arange(122) >= 120
    again = train_class(Features.concatenate([features, fixed]), truth, 0, first.shared, corrected=corrected)
    second = method_of(first.options).scorer(first.shared, [again, *first.classes[1:]], first.ranking)
    assert np.sign(second(fixed).scores - first(fixed).scores)[:, 0].tolist() == [-1, 1]
    assert (second(test).tagged[1:90, 0] == answers[1:90, 0]).mean() > 0.97


def test_relative_attributes_follow_the_ordering_under_its_names():
    scorer = train(*sample([25] * 3), MethodOptions("fqrc", paper=True), ORDERING)
    result = [scorer.explain(Features.of_vectors(CENTRES[k : k + 1]), 0).attributes for k in range(3)]
    assert [each.name for each in result[0]] == ["wet", "höhe"]
    assert result[0][0].value < result[1][0].value < result[2][0].value
    assert result[0][1].value > result[2][1].value


def test_held_out_scores_do_not_know_random_labels():
    features, truth = sample([100])[0], np.eye(2, dtype=bool)[[0, 1] * 50]
    method = method_of(MethodOptions())
    shared = method.fit_shared(SharedExamples(features.vectors, truth))
    held_out = method.fit_class(class_examples(features, truth, 0), shared, 0).held_out
    assert held_out[truth[:, 0]].mean() < held_out[truth[:, 1]].mean() + 0.05


def test_chosen_examples_are_bounded_and_keep_corrections_and_small_classes():
    truth = np.repeat(np.eye(3, dtype=bool), [50_000, 50_000, 10], axis=0)
    corrected = np.arange(len(truth)) % 1000 == 0
    chosen = Sampler(truth, np.arange(len(truth)), None)(0, corrected).rows
    assert truth[chosen].sum(axis=0).tolist() == [MAX_POSITIVES, MAX_NEGATIVES - 10, 10]
    assert corrected[chosen].sum() == corrected.sum()


def test_advice_on_small_classes_and_refreshing():
    scorer = train(*sample([5, 30, 30, 30]))
    assert [too_small(arrays) for arrays in scorer.classes] == [True, False, False, False]
    assert [has_outgrown_space(*sizes) for sizes in ((95, 189), (95, 190), (1024, 5000))] == [False, True, False]


@pytest.mark.parametrize(
    ("options", "ordering", "message"),
    [
        (MethodOptions("rules"), None, "need local descriptors"),
        (MethodOptions(), Ordering(("flat",), np.ones((1, 3))), "'flat' must give different ranks"),
    ],
)
def test_impossible_choices_are_named(options, ordering, message):
    with pytest.raises(ValueError, match=message):
        train(*sample([5] * 3), options, ordering)


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((1, 5)), "length 48 .* found 5"),
        (np.full((1, 48), np.nan), "finite"),
        (np.full((1, 48), 1e200), "fit 32 bits"),
    ],
)
def test_bad_vectors_are_refused(vectors, message):
    with pytest.raises(ValueError, match=message):
        train(*sample([5] * 3))(Features.of_vectors(vectors))


def test_the_scorer_imports_neither_scipy_nor_scikit_learn():
    code = "import sys, fuzzydist.fuzzy.methods.registry; print({'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_an_embedding_with_a_few_loud_columns_is_not_taken_for_a_table_of_mixed_units():
    table = np.random.default_rng(0).normal(size=(50, 40)) * [*[30] * 4, *[1] * 36]
    assert np.ptp(column_spreads(table / np.linalg.norm(table, axis=1, keepdims=True))) == 0
    assert column_spreads(table)[0] > 20 * column_spreads(table)[-1]


def test_the_edge_of_typicality_keeps_its_rate_although_distances_have_a_long_tail():
    distances = np.random.default_rng(0).lognormal(-1, 0.5, (300, 230))
    edges = np.array([lower_edge_of_typicality(1 - each[:30], 30, 0.005, []) for each in distances])
    assert (1 - distances[:, 30:] < edges[:, None]).mean() == pytest.approx(0.005, abs=0.002)
