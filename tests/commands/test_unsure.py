"""The column `unsure`, from a scorer's mask to the rows, the summaries, the records and `explain`."""

import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import fuzzydist
from fuzzydist.commands.jobs.recorder import RunRecorder
from fuzzydist.fuzzy.scorer import Scorer, Scores
from fuzzydist.report.figures.canvas import Canvas
from fuzzydist.tables.runs import read_records
from tests.support.collections import put, remove, rows

CLASSES = np.array(["blue", "green", "red"])
# The tags and the unsure classes of the photos with these numbers, whatever their colour.
SAID = {20: ([], []), 21: ([], ["red", "blue"]), 22: (["green"], ["red"]), 23: (["red"], [])}
FIGURES = {"unsure": {"red": 6, "blue": 3}, "unknown": 6, "unknown_unsure": 3, "none_of_these": 3}
TEXT = ": 3 unsure, 3 none of these\n  unsure, by class: 6 red, 3 blue"


@pytest.fixture
def job(small, monkeypatch):
    """The small job, whose scorer now answers from `SAID`. It ranks red first and blue last."""
    indexed = rows(small.out / "index")
    vectors = np.array([row["vector"] for row in indexed.values()])
    said = [SAID[int(uri[-6:-4])] for uri in indexed]
    masks = np.array([[np.isin(CLASSES, names) for names in each] for each in said])

    def score(_, features):
        nearest = np.linalg.norm(features.vectors[:, None] - vectors, axis=2).argmin(axis=1)
        shares, order = (np.tile(each, (len(features), 1)) for each in ([0.2, 0.3, 0.5], [2, 1, 0]))
        return Scores(shares, shares, order, masks[nearest, 0], masks[nearest, 1])

    monkeypatch.setattr(Scorer, "__call__", score)
    shutil.rmtree(small.out / "results")
    return small


def figures(summary):
    return {name: getattr(summary, name) for name in FIGURES}


def test_rows_summary_record_and_status_agree_with_the_scorer(job):
    put(job.photos / "red/torn.png", "no picture")
    summary = job.run().classify
    assert {n: (job.row(f"red/{n}.png")["labels"], job.row(f"red/{n}.png")["unsure"]) for n in SAID} == SAID
    assert job.row("red/torn.png")["unsure"] is None
    assert summary.to_arrow().column_names[-1] == "unsure"
    status = fuzzydist.status(job.out / "results")
    assert figures(summary) == figures(status) == figures(status.runs[-1]) == FIGURES
    assert f"6 unknown (50%){TEXT}" in str(summary)
    assert f"6 unknown{TEXT}" in str(status)
    assert next(read_records(status.location, {"blue": "red"})).unsure == {"red": 9}

    remove(job.photos / "red/21.png")
    assert job.run().classify.unsure == {}
    assert fuzzydist.status(job.out / "results").unsure == {"red": 5, "blue": 2}


def test_a_stopped_run_records_and_meters_what_it_committed(job, monkeypatch):
    metered, record_steps = Counter(), RunRecorder.record_steps

    def counter(name, *_):
        return SimpleNamespace(inc=lambda amount, labels: metered.update({name: amount}))

    def stop_after_classifying(recorder, **steps):
        if "classify" in steps:
            raise KeyboardInterrupt
        record_steps(recorder, **steps)

    monkeypatch.setattr("ray.util.metrics.Counter", counter)
    monkeypatch.setattr(RunRecorder, "record_steps", stop_after_classifying)
    with pytest.raises(KeyboardInterrupt):
        job.run()
    record = fuzzydist.status(job.out).runs[-1]
    assert (record.outcome, figures(record)) == ("stopped", FIGURES)
    assert (metered["fuzzydist_images_unsure"], metered["fuzzydist_images_none_of_these"]) == (6, 3)


def test_a_class_that_a_person_has_decided_is_not_unsure(job):
    answers = ["photos/red/21.png,red,yes", "photos/green/21.png,red,no"]
    files = [job.file("answers.csv", *answers, header="path,class,correct"), job.file("all.csv", "photos/blue/21.png,")]
    job.run(labels=files, freeze="all")
    for colour, expected in {"red": (["red"], ["blue"]), "green": ([], ["blue"]), "blue": ([], [])}.items():
        row, why = job.row(f"{colour}/21.png"), fuzzydist.explain(job.out / "model", job.photos / colour / "21.png")
        assert (row["labels"], row["unsure"]) == (why.labels, why.unsure) == expected
        assert [each["name"] for each in why.classes if each["unsure"]] == why.unsure


def test_explain_tells_unsure_from_none_of_these(job, tmp_path, monkeypatch):
    drawn, text = [], Canvas.text
    monkeypatch.setattr(Canvas, "text", lambda *given, **more: drawn.append(given[3]) or text(*given, **more))
    why = fuzzydist.explain(job.out / "model", job.photos / "red/21.png", tmp_path / "why.png", top=1)
    assert why.to_dict()["unsure"] == ["red", "blue"]
    assert str(why).splitlines()[0].endswith("21.png: unsure")
    assert "Unsure, because the evidence neither gives nor denies it: red, blue." in str(why)
    assert {"Unsure: red, blue", "unsure"} <= set(drawn)
    none, tagged = (str(fuzzydist.explain(job.out / "model", job.photos / f"red/{n}.png")) for n in (20, 22))
    assert ("20.png: none of these" in none, "Unsure" in none) == (True, False)
    assert "22.png: green" in tagged
    assert "denies it: red." in tagged
