"""What a schedule relies on: dry runs, run records, and the shipped jobs."""

import json
import logging
import os
import shutil
import subprocess
import sys

import pytest

import fuzzydist
from fuzzydist import FuzzydistError
from fuzzydist.execution.metrics import Metrics
from fuzzydist.tables.runs import RunRecord, read_records
from tests.support.collections import CHEAP, collection, picture, put, remove, rows
from tests.support.deployment import ROOT

pytestmark = pytest.mark.usefixtures("in_process")


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def trained(in_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    incoming = collection(folder / "incoming", 2, first=50)
    return fuzzydist.run(train=collection(folder / "examples", 6), input=incoming, out=folder / "out", **CHEAP)


@pytest.fixture
def night(trained, tmp_path):
    """The arguments of a job with a trained model, and a first few images."""
    return {"model": trained.train.location, "input": collection(tmp_path / "in", 1), "out": tmp_path / "out"}


def test_pruning_the_last_corrected_image_stops_no_later_night(tmp_path):
    job = {"train": collection(tmp_path / "examples", 3), "input": collection(tmp_path / "in", 1, first=20)}
    job |= {
        "out": tmp_path / "out",
        "prune": True,
        "labels": put(tmp_path / "fix.csv", "path,label\nin/red/20.png,red"),
    }
    assert fuzzydist.run(**job, **CHEAP).train.examples == 10
    shutil.rmtree(tmp_path / "in/red")
    assert [fuzzydist.run(**job).train.examples for _ in range(2)] == [10, 10]
    put(job["labels"], "path,label\nin/red/21.png,red")
    assert fuzzydist.run(**job).train.examples == 9


def test_a_dry_run_writes_nothing_and_foretells_the_run(tmp_path):
    examples, incoming = collection(tmp_path / "examples", 4), collection(tmp_path / "in", 1, first=20)
    job = put(tmp_path / "job.yaml", "train: examples\ninput: in\nout: out\ndescriptor: orb\nsize: 32\nprune: yes")

    def foretold(**more):
        before = files(tmp_path)
        plan = fuzzydist.run(job, dry_run=True, **more)
        assert files(tmp_path) == before
        done = fuzzydist.run(job, **more)
        assert {*plan.train.would_train} <= {*done.train.trained} <= {*plan.train.would_train, *plan.train.may_train}
        assert plan.index.new + plan.index.changed == done.index.processed
        assert plan.classify.new + plan.classify.rescored == done.classify.processed
        return plan.train.would_train, plan.index.new, plan.classify.rescored

    assert foretold() == (["blue", "green", "red"], 3, 0)
    os.utime(f"{examples}/red/0.png", (1, 1))  # the same picture: nothing to train
    put(f"{incoming}/new.png", picture("grey", 30))
    assert foretold() == ([], 1, 0)
    assert foretold(alpha_cut=0.1) == ([], 0, 4)
    collection(examples, 4, ["grey"])
    remove(f"{examples}/red/1.png")
    put(f"{incoming}/new.png", picture("grey", 31))
    assert foretold() == (["grey", "red"], 0, 4)

    labels = put(tmp_path / "labels.csv", "path,label\nin/later.png,red")
    put(f"{incoming}/later.png", picture("red", 40))
    plan = fuzzydist.run(job, dry_run=True, labels=labels).train
    assert (plan.would_train, plan.may_train) == (["red"], ["blue", "green", "grey"])


def test_every_run_appends_a_record(night, trained):
    put(f"{night['input']}/empty.png", b"")
    first = fuzzydist.run(**night)
    shutil.move(night["input"], f"{night['input']}-unmounted")
    with pytest.raises(FuzzydistError):
        fuzzydist.run(**night)
    done, failed = fuzzydist.status(night["out"] / "results").runs
    assert (done.outcome, done.seen, done.processed, done.failures) == ("done", 4, 3, {"empty": 1})
    assert (done.model, done.version) == (trained.train.model, first.classify.version)
    assert done.rate == pytest.approx(3 / done.seconds, rel=0.2, abs=0.1)
    assert done.started <= done.ended <= failed.started
    assert failed.outcome == "failed"
    assert "does not exist" in failed.error
    assert str(fuzzydist.status(night["out"])).count(failed.error) == 1
    stored = json.loads((night["out"] / "results" / "_fuzzydist" / "runs" / f"{done.id}.json").read_text())
    assert stored["format"] == 1
    assert stored["steps"]["index"]["processed"] == 3


def test_a_stopped_index_job_records_what_it_committed(place, monkeypatch):
    job = {"input": collection(f"{place}/in", 2), "out": f"{place}/out", **CHEAP}
    count, during = Metrics.count, []

    def interrupt(metrics, tally):
        count(metrics, tally)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Metrics, "count", interrupt)
        fuzzydist.run(**job)
    [stopped] = read_records(f"{place}/out/index")
    assert stopped.outcome == "stopped"
    assert 0 < stopped.processed <= len(rows(f"{place}/out/index"))

    collection(job["input"], 1, first=9)
    monkeypatch.setattr(Metrics, "count", lambda *_: during.append(next(read_records(f"{place}/out/index"))))
    fuzzydist.run(**job)
    assert during[0].outcome == "unfinished"  # what a run that is killed outright leaves
    assert [run.outcome for run in read_records(f"{place}/out/index")] == ["done", "stopped"]


def test_a_run_with_nothing_to_do_imports_no_heavy_library(trained, tmp_path):
    folder = trained.train.location.removesuffix("/out/model")
    job = put(tmp_path / "job.yaml", f"train: {folder}/examples\ninput: {folder}/incoming\nout: {folder}/out")
    code = f"import sys, fuzzydist; fuzzydist.run({job!r}); fuzzydist.run({job!r}, dry_run=True); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"ray", "onnxruntime", "sklearn"} & set(imported)


def test_a_bad_record_stops_nothing(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fuzzydist"), "propagate", True)
    for number, text in enumerate(["{", '{"format": 2}', '{"format": 1, "id": "a", "started": "b", "later": 1}']):
        put(tmp_path / "_fuzzydist" / "runs" / f"20260101T000000.00000{number}Z-01234567.json", text)
    assert list(read_records(str(tmp_path))) == [RunRecord("a", "b")]
    assert "Upgrade fuzzydist" in caplog.text


def test_max_unknown_fails_after_saving(tmp_path):
    def vectors(name, *groups):
        lines = [
            f"{label}{number},{centre + number % 10 / 10},{centre + number % 7 / 7},{label}"
            for label, centre in groups
            for number in range(30)
        ]
        return put(tmp_path / name, "\n".join(["id,x,y,label", *lines]))

    job = {"train": vectors("examples.csv", ("a", 0), ("b", 10)), "out": tmp_path / "out", "descriptor": "vectors"}
    usual = fuzzydist.run(**job, input=vectors("monday.csv", ("a", 0), ("b", 10)), max_unknown="20%").classify
    assert usual.unknown_share + sum(usual.class_shares.values()) == pytest.approx(1)
    with pytest.raises(FuzzydistError, match="30 of the 30 images scored are unknown") as failure:
        fuzzydist.run(**job, input=vectors("tuesday.csv", ("c", 500)), max_unknown=0)
    odd = failure.value.summary.classify
    assert odd.unknown_share == 1
    assert len(rows(odd.location)) == 90
    record = next(read_records(odd.location))
    assert (record.outcome, record.unknown) == ("failed", 30)


def test_the_shipped_jobs_run_as_they_are(tmp_path, monkeypatch):
    def run(name, **variables):
        for key, value in variables.items():
            monkeypatch.setenv(key, str(value))
        return fuzzydist.run(ROOT / "jobs" / f"{name}.yaml")

    assert len(list((ROOT / "jobs").glob("*.yaml"))) == 4
    examples = collection(tmp_path / "examples", 8, ["red", "blue"])
    test = collection(tmp_path / "test", 4, ["red", "blue"], first=100)
    assert run("index", IMAGES=test, OUT=tmp_path / "tags").index.processed == 8
    trial = run("train-and-evaluate", EXAMPLES=examples, TEST=test, OUT=tmp_path / "trial")
    seen, unseen = (
        {row["digest"] for row in rows(step.location).values()} for step in (trial.train_index, trial.index)
    )
    assert seen.isdisjoint(unseen)
    assert fuzzydist.evaluate(trial.classify.location).top1 >= 7 / 8
    nightly = run("nightly", MODEL=trial.train.location, MODEL_ID=trial.train.model, OUT=tmp_path / "tags")
    assert (nightly.index.skipped, nightly.classify.processed) == (8, 8)
    sift = run("papers-sift", OUT=tmp_path / "sift")
    assert sift.classify.processed == 8
    assert "rules as printed, on sift" in str(fuzzydist.status(sift.train.location))


def test_status_counts_every_byte_that_a_table_holds(night):
    fuzzydist.run(**night)
    put(f"{night['input']}/red/0.png", picture("red", 99))
    fuzzydist.run(**night)
    status, folder = fuzzydist.status(night["out"] / "index"), night["out"] / "index"
    assert status.bytes < status.held_bytes == sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    assert f"{status.held_bytes / 1e6:,.1f} MB held" in str(status)
