"""`evaluate`: on a table small enough to work its figures out on paper, and on drawn ones against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics

import fuzzydist
from fuzzydist import FuzzydistError
from fuzzydist.report import curves
from fuzzydist.report.figures import precision_recall
from fuzzydist.tables import shards
from tests.support.collections import put, rows
from tests.support.results import results_of, scored_rows


@pytest.fixture
def results(tmp_path):
    def row(name, truth, labels, cat, dog):
        return {
            "uri": f"{tmp_path}/{name}",
            "source_labels": [truth],
            "label": next(iter(labels), None),
            "labels": labels,
            "scores": {"cat": cat, "dog": dog},
            "confidences": {name: (name in labels) / max(len(labels), 1) for name in ("cat", "dog")},
        }

    records = [
        row("1", "cat", ["cat"], 0.875, 0.125),
        row("2", "cat", ["dog", "cat"], 0.5, 0.75),
        row("3", "dog", ["dog"], 0.625, 0.875),
        row("4", "dog", [], 0.125, 0.25),
        {"uri": f"{tmp_path}/5", "source_labels": ["dog"], "error": "empty", "error_kind": "empty"},
    ]
    return results_of(tmp_path, records)


def test_single_label_figures(results):
    evaluation = fuzzydist.evaluate(results)
    assert (evaluation.images, evaluation.failed) == (4, 1)
    assert (evaluation.top1, evaluation.unknown_rate, evaluation.ruled_out_rate) == (0.5, 0.25, 0.25)
    assert [(each["precision"], each["recall"]) for each in evaluation.classes.values()] == [(1, 0.5), (0.5, 0.5)]
    assert evaluation.confusion == {"cat": {"cat": 1, "dog": 1}, "dog": {"(unknown)": 1, "dog": 1}}
    assert "top-1 50.00%" in str(evaluation)


def test_multi_label_figures_from_a_label_file(results, tmp_path):
    labels = put(tmp_path / "truth.csv", "path,label\n1,cat\n1,dog\n2,cat\n3,dog\n4,\n")
    evaluation = fuzzydist.evaluate(results, labels=labels)
    assert evaluation.multi_label
    assert evaluation.top1 == 0.75
    assert evaluation.alpha_evaluation == (0.5 + 0.5 + 1 + 1) / 4
    assert evaluation.micro_f1 == 0.75
    assert evaluation.mean_average_precision == pytest.approx(((1 + 2 / 3) / 2 + (1 + 2 / 4) / 2) / 2)


def test_figures_against_votes(results, tmp_path):
    votes = put(tmp_path / "votes.csv", "path,label,votes\n1,cat,3\n1,dog,4\n1,cow,0\n")
    expected = {"images": 1, "alpha_evaluation": 0.5, "cosine": 0.6, "error": 4 / 7, "error_deviation": 0}
    assert fuzzydist.evaluate(results, votes=votes).votes == pytest.approx(expected)


def test_a_truth_that_matches_nothing_is_refused(results, tmp_path):
    with pytest.raises(FuzzydistError, match="1 of the 1 paths"):
        fuzzydist.evaluate(results, labels=put(tmp_path / "truth.csv", "path,label\nother,cat\n"))


def test_a_vote_for_a_label_that_is_no_class_counts_in_the_error(results, tmp_path):
    votes = put(tmp_path / "votes.csv", "path,label\n1,cat\n3,cow\n")
    assert fuzzydist.evaluate(results, votes=votes).votes["error"] == pytest.approx((0 + 2 / 3) / 2)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 60), st.sampled_from([1, 3, 1000]), st.integers(1, 200))
def test_counting_in_batches_gives_the_average_precision_and_curve_of_all_scores(seed, images, levels, at_once):
    random, names = np.random.default_rng(seed), ["a", "b", "c"]
    scores = (random.integers(0, levels + 1, (images, 3)) / levels).astype(np.float32)
    truth = random.random((images, 3)) < random.random()
    truth[random.integers(images)] = True
    tagging = np.where(random.random((images, 3)) < 0.3, np.float32(-1), scores)

    def counted(values, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(curves, "_SCORES_AT_ONCE", at_once)
            counts = curves.ScoreCounts({name: values[truth[:, n], n] for n, name in enumerate(names)}, **options)
        for batch in np.split(values, np.sort(random.integers(0, images, 4))):
            counts.add(batch)
        return counts

    ranks, tag_ranks = counted(scores), counted(tagging, for_curves=True)
    for n, name in enumerate(names):
        expected = metrics.average_precision_score(truth[:, n], scores[:, n])
        assert ranks.average_precision(name) == pytest.approx(expected, abs=1e-12)
        precisions, recalls, thresholds = metrics.precision_recall_curve(truth[:, n], tagging[:, n])
        points = [(r, p) for r, p, t in zip(recalls, precisions, thresholds, strict=False) if t >= 0][::-1]
        # A point between two others of the same recall lies on the line that joins them.
        inner = {points[at] for at in range(1, len(points) - 1) if points[at - 1][0] == points[at + 1][0]}
        corners = {point for point in set(points) - inner if point[0]}
        assert corners <= set(zip(*tag_ranks.curve(name), strict=True)) <= set(points)


@pytest.mark.parametrize("seed", range(3))
def test_figures_are_scikit_learns_across_row_groups_and_versions_of_a_model(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(shards, "_GROUP_BYTES", 2000)
    random, names, parts = np.random.default_rng(seed), ["ant", "bee", "cat", "dog", "other"], []
    for part, classes in enumerate([names[:4], names[1:3], names[:4]]):
        truths = [[name for name in names if random.random() < 0.3] for _ in range(40)]
        failed = random.random(40) < 0.1
        keys = {
            "uri": [f"/{part}/{number}" for number in range(40)],
            "source_labels": truths,
            "none_of_these": [True if not labels and number % 2 else None for number, labels in enumerate(truths)],
            "error": ["empty" if each else None for each in failed],
        }
        scores = random.integers(0, 6, ((~failed).sum(), len(classes))) / 5
        parts.append(scored_rows(keys, classes, scores, random.random(scores.shape) < 0.7))
    results = results_of(tmp_path, *parts)
    with_truth = [row for row in rows(results).values() if row["source_labels"] or row["none_of_these"]]
    tested = [row for row in with_truth if not row["error"]]
    truth, tags = (np.array([[n in row[key] for n in names] for row in tested]) for key in ("source_labels", "labels"))
    scores, shares = (
        np.array([[row[key].get(n, 0) for n in names] for row in tested]) for key in ("scores", "confidences")
    )

    evaluation = fuzzydist.evaluate(results)
    assert (evaluation.images, evaluation.failed) == (len(tested), len(with_truth) - len(tested))
    assert evaluation.top1 == np.mean([row["label"] in (row["source_labels"] or [None]) for row in tested])
    assert evaluation.micro_f1 == pytest.approx(metrics.f1_score(truth, tags, average="micro"))
    assert evaluation.alpha_evaluation == pytest.approx(
        metrics.jaccard_score(truth, tags, average="samples", zero_division=1)
    )
    assert evaluation.ruled_out_rate == np.mean(shares[:, :4][truth[:, :4]] == 0)
    assert evaluation.mean_possible == (shares > 0).sum(axis=1).mean()
    expected = {
        "average_precision": metrics.average_precision_score(truth[:, :4], scores[:, :4], average=None),
        "tag_precision": metrics.precision_score(truth[:, :4], tags[:, :4], average=None),
        "tag_recall": metrics.recall_score(truth[:, :4], tags[:, :4], average=None),
    }
    for metric, values in expected.items():
        assert [each[metric] for each in evaluation.classes.values()] == pytest.approx(values)


def test_of_many_classes_the_weakest_are_printed_and_drawn(tmp_path, monkeypatch):
    names, scores = [f"class-{number:03}" for number in range(150)], np.eye(150) * 0.9
    scores[149, 148:] = 0.95, 0
    keys = {"uri": names, "source_labels": [[name] for name in names]}
    results, drawn = results_of(tmp_path, scored_rows(keys, names, scores, scores > 0)), []
    monkeypatch.setattr(precision_recall, "_draw_curve", lambda canvas, left, top, name, curve: drawn.append(name))
    evaluation = fuzzydist.evaluate(results, plot=tmp_path / "curves.png")
    lines = str(evaluation).splitlines()
    assert len(evaluation.classes) == 150
    assert lines[3] == "The 20 of 150 classes with the lowest AP; --json gives them all."
    assert [line.split()[0] for line in lines[5:7]] == drawn[:2] == ["class-149", "class-148"]
    assert lines[-2].split() == ["class-149", "class-148", "1"]
    assert (len(lines), len(drawn), Image.open(tmp_path / "curves.png").format) == (30, 60, "PNG")
