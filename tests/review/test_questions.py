"""Which images are asked about: by `ask`, and in an index that is too large to score in each round."""

import csv
import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fuzzydist
from benchmarks.training import micro_f1
from fuzzydist.audits.answers import read_answers, write_answers
from fuzzydist.fuzzy.merge import shift_from_answers, sigmoid
from fuzzydist.fuzzy.questions import farthest_first, group_centres, inclusion_chances
from fuzzydist.labels.log import LabelLog
from fuzzydist.labels.store import read_entries
from fuzzydist.review import catalogue, learner
from fuzzydist.review.job import ReviewedJob
from fuzzydist.review.logs import Said, SharedLog
from fuzzydist.tables.features import features_of
from fuzzydist.tables.table import Table
from tests.support.collections import CHEAP, collection, picture, put, rows
from tests.support.commands import command_line
from tests.support.vectors import kind_of, vector_file

PHOTOS = {"cat": 60, "dog": 60, "lynx": 120, "fox": 120, "crab": 100}


@pytest.fixture
def job(in_process, tmp_path):
    examples = vector_file(tmp_path / "examples.csv", {"cat": 4, "dog": 4})
    photos = vector_file(tmp_path / "photos.csv", PHOTOS, first=100)
    return {"train": examples, "input": photos, "out": tmp_path / "out", "descriptor": "vectors"}


def f1(results):
    pairs = [
        (kind_of(uri) == name, name in row["labels"]) for uri, row in rows(results).items() for name in ("cat", "dog")
    ]
    return micro_f1(*np.array(pairs).T)


def fill_in(file):
    asked = read_answers(str(file))
    write_answers(str(file), {name: {uri: kind_of(uri) == name for uri in each} for name, each in asked.items()})


def test_a_run_names_the_commands_and_the_answers_of_ask_mend_its_tags(job, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "fuzzydist"):
        fuzzydist.run(**job)
    results, file = job["out"] / "results", tmp_path / "questions.csv"
    assert f"`fuzzydist review {job['out']}`, or `fuzzydist ask {results} --out questions.csv`" in caplog.text
    before = f1(results)
    for answered in (0, 20, 40):
        summary = fuzzydist.ask(results, file)
        assert (summary.rows, summary.answered, summary.classes) == (answered + 20, answered, {"cat": 10, "dog": 10})
        fill_in(file)
        if not answered:
            with pytest.raises(fuzzydist.FuzzydistError, match="No answer for cat, dog is about these results"):
                fuzzydist.evaluate(results, audit=file)  # they are no random sample
        fuzzydist.run(**job, labels=file)
    with file.open(newline="") as opened:
        assert next(csv.reader(opened)) == ["path", "class", "correct"]
    assert f1(results) > max(0.9, before + 0.1)


def test_only_answers_to_our_own_questions_move_the_cut(job, tmp_path):
    fuzzydist.run(**job)
    fill_in(file := fuzzydist.ask(job["out"] / "results", tmp_path / "questions.csv").file)
    Path(file).write_text(f"{Path(file).read_text()}{job['input']}#crab-100,cat,no\n")
    fuzzydist.run(**job, labels=file)
    assert Counter(entry.is_asked for entry in read_entries(f"{job['out']}/model")) == {True: 20, False: 1}


@pytest.mark.parametrize("true_shift", [-3, 0, 2])
def test_the_shift_puts_the_threshold_where_half_of_the_answers_are_yes(true_shift):
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, 600)
    shows = (random.random(600) < sigmoid(logits + true_shift - np.log(1 / 3))) ^ (random.random(600) < 0.05)
    assert shift_from_answers(logits, shows) == pytest.approx(true_shift, abs=0.45)
    assert shift_from_answers(logits[:0], shows[:0]) == 0


def test_ask_keeps_answers_that_are_not_learnt_yet_and_asks_others(job, tmp_path):
    fuzzydist.run(**job)
    with command_line(tmp_path) as run:
        assert "6 questions for 2 classes" in run("fuzzydist ask out/results --out q.csv --per-class 3")
        fill_in(tmp_path / "q.csv")
        assert "6 earlier answers were kept" in run("fuzzydist ask out/results --out q.csv --per-class 3")
        assert [len(each) for each in read_answers(f"{tmp_path}/q.csv").values()] == [6, 6]
        assert "End its name in .html or .csv" in run("fuzzydist ask out/results --out q.txt", status=2)
        run("fuzzydist classify out/model photos.csv direct")
        assert "was not made from an index" in run("fuzzydist ask direct --out other.csv", status=1)


@pytest.mark.parametrize("verb", [fuzzydist.ask, fuzzydist.audit])
def test_no_question_is_about_an_image_that_was_replaced(in_process, tmp_path, verb, caplog):
    photos = collection(tmp_path.resolve() / "photos", 3, first=50)
    fuzzydist.run(train=collection(tmp_path / "train"), input=photos, out=tmp_path / "out", **CHEAP)
    replaced, touched = put(f"{photos}/red/50.png", picture("grey", 1)), put(f"{photos}/red/51.png", picture("red", 51))
    asked = read_answers(verb(tmp_path / "out/results", tmp_path / "asked.csv").file)["red"]
    assert (replaced in asked, touched in asked, len(asked)) == (False, True, 8)
    assert "changed since they were scored" in caplog.text


def test_a_rare_class_is_found_in_the_whole_of_a_large_index(in_process, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "WHOLE_BYTES", 0)
    monkeypatch.setattr(learner, "POOL", 300)
    photos = vector_file(tmp_path / "photos.csv", {"crab": 12, "cat": 1500, "dog": 1500})
    fuzzydist.run(input=photos, out=tmp_path / "out", descriptor="vectors")
    job = ReviewedJob.in_folder(f"{tmp_path}/out")
    held, shared = catalogue.Catalogue(job.index), SharedLog(job.model_location, None)
    teaching, crab = learner.Learner(job, held, LabelLog()), rows(job.index.location)[f"{photos}#crab-0"]
    shared.add([Said.answer(crab["digest"], crab["uri"], "crab", True, is_asked=False)])
    for _ in range(4):
        with shared.current() as log:
            lesson = teaching.learn("crab", log)
        asked = teaching.questions(lesson)
        shared.add([Said.answer(key, uri, "crab", kind_of(uri) == "crab") for key, uri in asked.items()])
    assert len(lesson.pool) < 400
    assert lesson.weights.sum() == pytest.approx(3000, rel=0.25)
    assert (lesson.tags, lesson.is_settled) == (12, True)


def test_an_answer_that_looks_like_a_slip_is_asked_for_once_more(job):
    vector_file(job["train"], {"cat": 25, "dog": 25})
    fuzzydist.run(**job)
    opened, crab = ReviewedJob.in_folder(str(job["out"])), rows(job["out"] / "index")[f"{job['input']}#crab-100"]
    shared, times_asked = SharedLog(opened.model_location, opened.model), []
    teaching = learner.Learner(opened, catalogue.Catalogue(opened.index), LabelLog())
    for _ in range(2):
        shared.add([Said.answer(crab["digest"], crab["uri"], "cat", True)])
        with shared.current() as log:
            questions = teaching.questions(teaching.learn("cat", log))
        times_asked.append((len(questions), list(questions.values()).count(crab["uri"])))
    assert times_asked == [(10, 1), (10, 0)]


def test_the_catalogue_has_each_present_picture_once_and_nearly_exactly(in_process, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "WHOLE_BYTES", 0)
    photos = collection(tmp_path.resolve() / "photos", 8)
    put(f"{photos}/copy.png", picture("red", 1))
    put(f"{photos}/torn.png", "no picture")
    fuzzydist.index(photos, tmp_path / "index", **CHEAP)
    (tmp_path / "photos/red/0.png").unlink()
    fuzzydist.index(photos, tmp_path / "index")
    index = Table.open(f"{tmp_path}/index")
    exact = {
        row["digest"]: row["vector"] for row in rows(index.location).values() if not (row["error"] or row["gone_at"])
    }
    held = catalogue.Catalogue(index)
    found = held.rows(np.arange(len(held)))
    assert found["digest"].to_pylist() == sorted(exact)
    vectors = np.array([exact[key] for key in sorted(exact)], np.float32)
    assert features_of(found, index.recipe).vectors == pytest.approx(vectors, abs=0.002)
    assert held.nearest_first(vectors[[5]])[0] == 5
    assert held.numbers(["", f"{min(exact)}0", min(exact)]).tolist() == [-1, -1, 0]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(images=st.integers(1, 200_000), expected=st.integers(100, 6000))
def test_the_chances_fall_with_the_rank_and_give_the_expected_size(images, expected):
    chances = inclusion_chances(images, expected)
    assert chances[0] == 1 and (np.diff(chances) <= 0).all() and chances[-1] > 0
    assert chances.sum() == pytest.approx(min(images, expected), rel=0.02)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(sizes=st.lists(st.integers(1, 20), min_size=1, max_size=8), seed=st.integers(0, 999))
def test_every_group_is_asked_about_before_any_is_again(sizes, seed):
    random = np.random.default_rng(seed)
    groups = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    chosen = farthest_first(100 * np.eye(8)[groups] + random.integers(2, size=(len(groups), 8)), len(groups) + 1)
    assert sorted(groups[chosen[: len(sizes)]]) == list(range(len(sizes)))
    assert sorted(chosen) == list(range(len(groups)))


def test_the_largest_groups_that_no_example_lies_near_are_asked_about():
    groups = np.repeat(np.arange(4), [30, 5, 20, 1])
    vectors = 10 * np.eye(8)[groups] + np.random.default_rng(0).normal(0, 0.1, (len(groups), 8))
    assert groups[group_centres(vectors, vectors[:1], 3)].tolist() == [2, 1, 3]
