"""`classify` and `run`, and what other programs read of their tables."""

import shutil
from pathlib import Path

import polars
import pyarrow.parquet as pq
import pytest

import fuzzydist
from fuzzydist import BusyError, FuzzydistError
from fuzzydist.models.model import Model
from tests.support.collections import CHEAP, assert_same_rows, collection, counts, picture, put, remove, rows

SCORED = ("label", "labels", "possible", "scores", "confidences", "model", "error_kind")


def inputs(folder):
    collection(f"{folder}/train", 12)
    collection(f"{folder}/input", 4, first=100)
    put(f"{folder}/input/red/junk.jpg", "junk")
    return {"train": f"{folder}/train", "input": f"{folder}/input", "out": f"{folder}/out"}


def scored(results):
    return {uri.partition("/input/")[2]: {name: row[name] for name in SCORED} for uri, row in rows(results).items()}


@pytest.fixture(scope="module")
def job(in_process, tmp_path_factory):
    places = inputs(tmp_path_factory.mktemp("job"))
    fuzzydist.run(**places, **CHEAP)
    return places


def test_results_have_every_column_of_the_contract(job):
    found = rows(f"{job['out']}/results")
    junk = found.pop(f"{job['input']}/red/junk.jpg")
    assert (junk["error_kind"], junk["label"], junk["scores"]) == ("not_image", None, None)
    assert sum([row["label"]] == row["source_labels"] for row in found.values()) >= 11
    for row in found.values():
        confidences = row["confidences"]
        assert row["scores"].keys() == confidences.keys() == {"red", "green", "blue"}
        assert all(0 <= score <= 1 for score in row["scores"].values())
        assert row["possible"] == sorted(filter(confidences.get, confidences), key=confidences.get, reverse=True)
        assert sum(confidences.values()) == pytest.approx(1 if row["possible"] else 0, abs=1e-6)
        assert row["label"] == next(iter(row["possible"]), None)
        assert set(row["labels"]) <= set(row["possible"])
        assert row["ranking"].startswith(row["label"] or "×")
        assert row["model"] == Model.open(f"{job['out']}/model").id


def test_s3_and_one_worker_give_the_results_of_disk_and_two(job, bucket):
    fuzzydist.run(**inputs(bucket), workers=1, **CHEAP)
    assert_same_rows(scored(f"{bucket}/out/results"), scored(f"{job['out']}/results"))
    assert fuzzydist.export(f"{bucket}/out/results", f"{bucket}/tags.csv").rows == 13


def test_raw_images_give_the_results_of_their_index(job, tmp_path):
    assert counts(fuzzydist.classify(f"{job['out']}/model", job["input"], tmp_path / "results")) == (12, 1, 0)
    assert_same_rows(rows(tmp_path / "results"), rows(f"{job['out']}/results"))
    assert counts(fuzzydist.classify(f"{job['out']}/model", job["input"], tmp_path / "results")) == (0, 0, 13)


@pytest.mark.parametrize("table", ["index", "results"])
def test_polars_reads_the_rows_of_export(job, tmp_path, table):
    fuzzydist.export(f"{job['out']}/{table}", tmp_path / "rows.parquet")
    delta = polars.read_delta(f"{job['out']}/{table}").sort("uri")
    assert len(delta) == 13
    assert delta.to_dicts() == polars.read_parquet(tmp_path / "rows.parquet").sort("uri").to_dicts()
    assert (
        len(
            polars.scan_delta(f"{job['out']}/{table}")
            .filter(polars.col("uri").is_in(delta["uri"][:2].to_list()))
            .collect()
        )
        == 2
    )


def test_no_cell_of_an_export_is_a_formula_where_semicolons_part_the_cells(in_process, tmp_path):
    names = ["a;=1+1;.png", "b;-cmd|x.png", "c\n@SUM(1).png", "d; + # ? %.png"]
    for name in names:
        put(tmp_path / "photos/x;=2" / name, picture("red", 0))
    fuzzydist.index(tmp_path / "photos", tmp_path / "index", **CHEAP)
    text = Path(fuzzydist.export(tmp_path / "index", tmp_path / "rows.csv").file).read_text()
    starts = [cell[:4] for line in text.splitlines() for cell in line.split(";")]
    assert [start for start in starts if start.lstrip().startswith(tuple("=+-@"))] == [" + #"]  # it calls nothing
    assert names[3] in text


def test_what_each_verb_returns_prints_and_gives_a_table(ray, job, tmp_path):
    out, image = Path(job["out"]), f"{job['input']}/red/100.png"
    returned = [
        fuzzydist.run(**job),
        fuzzydist.run(**job, dry_run=True),
        fuzzydist.index(job["input"], out / "index"),
        fuzzydist.train(out / "train-index", out / "model"),
        fuzzydist.classify(out / "model", out / "index", out / "results"),
        fuzzydist.compact(out / "train-index"),
        fuzzydist.evaluate(out / "results"),
        fuzzydist.export(out / "results", tmp_path / "tags.csv"),
        fuzzydist.report(out / "results", tmp_path / "page.html"),
        fuzzydist.explain(out / "model", image),
        fuzzydist.search(out / "index", like=image, workers=1),
        *(fuzzydist.status(out / part) for part in ("", "train-index", "model", "results")),
    ]
    for summary in returned:
        assert repr(summary) == str(summary) and type(summary).__name__ + "(" not in str(summary)
        pq.write_table(summary.to_arrow(), tmp_path / "summary.parquet")
        assert len(pq.read_table(tmp_path / "summary.parquet"))
    assert ray.is_initialized()


def test_a_new_model_rescores_without_reading_an_image(job, tmp_path):
    source = shutil.copytree(job["input"], tmp_path / "input")
    model = shutil.copytree(f"{job['out']}/model", tmp_path / "model")
    index, results = fuzzydist.index(source, tmp_path / "index", **CHEAP).location, tmp_path / "results"
    first = fuzzydist.classify(model, index, results)
    shutil.rmtree(source)
    new = fuzzydist.train(f"{job['out']}/train-index", model, drop="blue").model
    assert counts(fuzzydist.classify(f"{model}@{first.model}", index, results)) == (0, 0, 13)
    last = fuzzydist.classify(model, index, results)
    assert counts(last) == (12, 0, 1)
    assert {row["model"] for row in rows(results).values()} == {new}
    assert {len(rows(results, version)) for version in range(first.version, last.version + 1)} == {13}


def test_a_run_whose_model_is_superseded_stops(job, tmp_path, monkeypatch):
    model = shutil.copytree(f"{job['out']}/model", tmp_path / "model")

    def retrain(_):
        monkeypatch.undo()
        fuzzydist.train(f"{job['out']}/train-index", model, drop="blue")

    monkeypatch.setattr(Model, "verify", retrain)
    with pytest.raises(BusyError, match="has been superseded"):
        fuzzydist.classify(model, f"{job['out']}/index", tmp_path / "results")
    assert rows(tmp_path / "results") == {}


def test_changes_to_the_index_reach_the_results(job, tmp_path):
    source, model = shutil.copytree(job["input"], tmp_path / "input"), f"{job['out']}/model"
    fuzzydist.run(input=source, model=model, out=tmp_path / "out")
    remove(source / "red/100.png")
    put(source / "red/junk.jpg", picture("red", 7))
    put(source / "blue/100.png", picture("green", 200))
    fuzzydist.index(source, tmp_path / "out/index", prune=True)
    summary = fuzzydist.classify(model, tmp_path / "out/index", tmp_path / "out/results")
    assert (counts(summary), summary.removed) == ((2, 0, 10), 1)
    fuzzydist.classify(model, source, tmp_path / "fresh")
    assert_same_rows(rows(tmp_path / "out/results"), rows(tmp_path / "fresh"))


def test_an_index_of_another_recipe_is_refused(job, tmp_path):
    fuzzydist.index(job["input"], tmp_path / "index", descriptor="orb", size=64)
    with pytest.raises(FuzzydistError, match=r"built with orb at 64 px, but the model needs orb at 32 px.*--size 32"):
        fuzzydist.classify(f"{job['out']}/model", tmp_path / "index", tmp_path / "results")
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(("wrong", "message"), [("train", "only one class"), ("input", "does not exist")])
def test_a_run_that_cannot_work_writes_nothing(job, tmp_path, wrong, message):
    collection(tmp_path / "train", 2, ["red"])
    with pytest.raises(FuzzydistError, match=message):
        fuzzydist.run(**job | {wrong: tmp_path / wrong, "out": tmp_path / "out"}, background=False, **CHEAP)
    assert not (tmp_path / "out").exists()


def test_compaction_changes_no_row_and_run_does_it_when_due(job, tmp_path, monkeypatch):
    monkeypatch.setattr("fuzzydist.execution.dispatch.Dispatcher.batch_size", lambda self: 1)
    source = collection(tmp_path / "photos", 7)
    fuzzydist.index(source, tmp_path / "index", **CHEAP)
    before = rows(tmp_path / "index")
    summary = fuzzydist.compact(tmp_path / "index")
    assert (summary.shards_before, summary.shards_after, summary.files_deleted) == (21, 1, 0)
    assert rows(tmp_path / "index") == before == rows(tmp_path / "index", summary.version - 1)
    fuzzydist.run(input=source, out=tmp_path / "out", **CHEAP)
    assert fuzzydist.status(Path(tmp_path, "out/index")).shards == 1


def test_a_job_that_only_indexed_keeps_its_recipe_when_it_starts_to_train(in_process, tmp_path):
    photos, out = collection(tmp_path / "photos", 4), tmp_path / "out"
    fuzzydist.run(input=photos, out=out, **CHEAP)
    with pytest.raises(FuzzydistError, match="was built with orb at 32 px, but the model needs orb at 64 px"):
        fuzzydist.run(train=photos, input=photos, out=out, descriptor="orb", size=64)
    summary = fuzzydist.run(train=photos, input=photos, out=out)
    assert (summary.index.skipped, summary.classify.processed) == (12, 12)
