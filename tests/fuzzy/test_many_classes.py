"""What changes with many classes: hard negatives, whitening and the cascade."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array

from benchmarks.training import fit_class, top1, train
from fuzzydist.fuzzy.features import Features
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.fqrc.space_choice import whitening_helps
from fuzzydist.fuzzy.methods import merged, merged_scorers
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.sampling import HARD_NEGATIVES, OTHER_NEGATIVES, Sampler
from fuzzydist.fuzzy.space import STEPS, Space, interleave_classes
from fuzzydist.options import MethodOptions
from tests.fuzzy.test_model import sample


def truth_of(sizes):
    return np.repeat(np.eye(len(sizes), dtype=bool), sizes, axis=0)


def fine_classes(classes, per_class, seed, nuisance=4.0):
    """Return embeddings that vary within their classes mostly along the same 16 of 64 directions."""
    truth, random = truth_of([per_class] * classes), np.random.default_rng(seed)
    centres = np.random.default_rng(0).normal(size=(classes, 64))[truth.argmax(axis=1)]
    vectors = centres + random.normal(size=centres.shape) * np.where(np.arange(64) < 16, nuisance, 0.9)
    return Features.of_vectors((vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)), truth


@given(arrays(bool, st.tuples(st.integers(1, 30), st.integers(1, 5))))
def test_a_rotation_reaches_every_class_early_whatever_form_the_truth_has(truth):
    rows = np.arange(len(truth))[::-1]
    rotated = interleave_classes(rows, truth)
    assert rotated.tolist() == interleave_classes(rows, csr_array(truth)).tolist()
    assert sorted(rotated) == sorted(rows)
    assert (truth[rotated[: truth.shape[1] + 1]].any(axis=0) == truth.any(axis=0)).all()


def test_hard_negatives_are_the_nearest_and_the_weights_stand_for_all():
    truth = truth_of([20] * 200)
    vectors, corrected = np.arange(len(truth), dtype=np.float32)[:, None], np.arange(len(truth)) == 3999
    chosen = Sampler(truth, np.random.default_rng(0).permutation(len(truth)), vectors.__getitem__)(0, corrected)
    assert len(set(chosen.rows)) == 20 + HARD_NEGATIVES + OTHER_NEGATIVES + 1
    assert {*range(HARD_NEGATIVES), 3999} <= set(chosen.rows)
    assert chosen.weights.sum() == pytest.approx(len(truth))
    assert chosen.weights[:HARD_NEGATIVES].max() == 1


@pytest.mark.parametrize(("per_class", "nuisance", "helps"), [(8, 4.0, True), (8, 0.9, False), (2, 4.0, False)])
def test_the_space_is_whitened_only_where_held_out_examples_gain(per_class, nuisance, helps):
    features, truth = fine_classes(60, per_class, 1, nuisance)
    assert whitening_helps(features.vectors, truth, 0) == helps


def test_identical_examples_are_not_whitened():
    truth = truth_of([5] * 60)
    assert not whitening_helps(truth.astype(np.float32), truth, 0)


@pytest.mark.parametrize("scale", [1, 50])
def test_whitened_points_are_the_same_in_any_batch_and_after_storing(scale):
    features, truth = fine_classes(60, 8, 1)
    vectors = features.vectors * scale
    space = Space.fit(vectors, truth, 0, whiten=True)
    points, stored = space.points(vectors), Space.from_arrays(space.arrays())
    assert (points == np.concatenate([stored.points(vector[None]) for vector in vectors])).all()
    lengths = np.linalg.norm(points, axis=1) / STEPS
    assert np.mean(lengths**2) == pytest.approx(1, abs=0.01)
    assert (lengths.std() < 0.01) == (scale == 1)  # only an embedding's points all get the same length


def test_whitening_labels_fine_classes_better(monkeypatch):
    examples, (images, truth) = fine_classes(60, 6, 1), fine_classes(60, 10, 2)
    whitened = top1(truth, train(*examples, MethodOptions("fqrc"))(images))
    monkeypatch.setattr(merged, "whitening_helps", lambda *_: False)
    assert whitened > top1(truth, train(*examples, MethodOptions("fqrc"))(images)) + 0.05


def test_classes_that_lie_far_apart_tag_no_more_foreign_images_for_being_many():
    images = sample([0] * 100 + [10] * 100, seed=2)[0]
    few, many = (train(*sample([12] * count), MethodOptions("fqrc"))(images).tagged.any(axis=1) for count in (50, 51))
    assert many.mean() <= few.mean() + 0.01


@pytest.mark.parametrize("ordering", [None, Ordering(("size",), np.arange(12.0)[None])])
def test_the_cascade_changes_only_the_scores_of_classes_that_are_ruled_out(monkeypatch, ordering):
    features, truth = sample([10] * 12, noise=1.3, local=3)
    trained = train(features, truth, ordering=ordering)
    corrected = fit_class(features, truth, 0, trained.shared, corrected=np.arange(len(truth)) % 7 == 0)[1].arrays
    parts = trained.shared, [corrected, *trained.classes[1:]], trained.ranking
    described = Features.concatenate([features, sample([30] * 14, seed=2, noise=1.3, local=3)[0]])
    bare = replace(Features.of_vectors(features.vectors[:5]), local=features.local[:0])
    images = Features.concatenate([described, bare])
    full = method_of(trained.options).scorer(*parts)(images)
    monkeypatch.setattr(merged_scorers, "CASCADE_CLASSES", 5)
    scorer = method_of(trained.options).scorer(*parts)
    quick = scorer(images)
    assert len(images) > scorer.chunk_images
    assert (quick.possible == full.possible).all()
    assert (quick.tagged == full.tagged).all()
    assert (quick.unsure == full.unsure).all()
    assert (quick.is_label == full.is_label).all()
    assert quick.confidences == pytest.approx(full.confidences, abs=1e-5)
    assert quick.scores[full.possible] == pytest.approx(full.scores[full.possible], abs=1e-5)
    skipped = ~np.isclose(quick.scores, full.scores, atol=1e-5)
    assert skipped.any()
    assert quick.scores[skipped].max() < scorer.negligible_score
