"""The tables and models that a release stored open whole, take more, and score as they did."""

import json
import re

import numpy as np
import polars as pl
import pytest

import fuzzydist
from tests.release.recordings import (
    BUCKET,
    RELEASES,
    ROOT,
    TABLES,
    add,
    as_released,
    digested,
    etags,
    exported,
    jobs,
    key_of,
    read,
)
from tests.support.review import page_data

every_job = pytest.mark.parametrize("job", jobs(), ids=str)
# The job `rounds` has rows of gone images, which the release counted. It has tests of its own.
PLAIN = [job for job in jobs() if job.name != "rounds"]
plain_jobs = pytest.mark.parametrize("job", PLAIN, ids=str)
without_labels = pytest.mark.parametrize("job", [job for job in PLAIN if "labels" not in job.keywords], ids=str)
with_corrections = pytest.mark.parametrize("job", jobs("corrections"), ids=str)

# The least cosine between a stored descriptor and a fresh one: of the global vector, and of each local one.
# The 8-bit network rounds differently on other processors. One changed bit in one pixel, which also changes its
# rounding, leaves cosines above 0.99, while the global vectors of two of these pictures have less than 0.9.
LEAST_COSINES = {"dinov2": (0.98, 0.95), "sift": (0.9999, 0.999), "orb": (0.9999, 0.9)}


def assert_rows(found, released):
    assert found.keys() == released.keys()
    for uri, row in released.items():
        assert as_released(found[uri], row) == row


def assert_scored(found, released):
    """Scores may differ by 1e-5; everything else is equal."""
    assert found.keys() == released.keys()
    for uri, row in released.items():
        close = {name: pytest.approx(row[name], abs=1e-5) for name in ("scores", "confidences") if row[name]}
        assert as_released(found[uri], row) == row | close


def assert_status(job, copy, part, released):
    """The copy's status is the recorded one, but for its location."""
    text = json.dumps(fuzzydist.status(f"{copy}{part}").to_dict())
    assert as_released(json.loads(text.replace(str(copy.resolve()), job.out)), released) == released


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 9))


def classes_of(s3, job):
    return json.loads(read(s3, f"{job.out}/model/model.json"))["classes"]


def test_every_release_has_all_its_jobs():
    assert RELEASES
    for release in RELEASES:
        assert {job.name for job in jobs() if job.release == release} >= {"default", "sift", "vectors", "corrections"}


@plain_jobs
def test_status_and_run_records_are_as_recorded(job, tmp_path):
    copy, released = job.copy(tmp_path), job.expected["status"]
    assert released["runs"]
    assert_status(job, copy, "", released)
    for name, part in released["parts"].items():
        assert_status(job, copy, f"/{name}", part)


@every_job
def test_every_version_of_the_model_opens(job, tmp_path):
    copy = job.copy(tmp_path)
    for version, released in job.expected["versions"].items():
        assert_status(job, copy, f"/model@{version}", released)


@every_job
@pytest.mark.parametrize("table", TABLES)
def test_export_gives_every_recorded_row(job, table, tmp_path):
    assert_rows(digested(exported(job.copy(tmp_path) / table, gone=True)), job.expected["rows"][table])


@every_job
def test_evaluation_is_as_recorded(job, s3, tmp_path):
    found, released = fuzzydist.evaluate(job.copy(tmp_path) / "results").to_dict(), job.expected["evaluation"]
    assert rounded(as_released(found, released)) == rounded(released)


@every_job
def test_reading_changes_no_file(job, tmp_path):
    copy = job.copy(tmp_path)

    def files():
        return {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}

    before = files()
    fuzzydist.status(copy)
    for table in TABLES:
        exported(copy / table)
    assert files() == before


@without_labels
def test_a_rerun_does_nothing(job, in_process, s3):
    job.upload(s3)
    before = etags(s3)
    summary = fuzzydist.run(**job.keywords)
    assert (summary.train.model, summary.train.trained) == (job.model_id, [])
    for table, step in zip(TABLES, (summary.train_index, summary.index, summary.classify), strict=True):
        released = job.expected["status"]["parts"][table]
        assert (step.processed, step.failed, step.updated, step.removed) == (0, 0, 0, 0)
        assert (step.skipped, step.version) == (released["rows"], released["version"])
    assert all("/_fuzzydist/" in key or "/label-log/" in key for key, _ in etags(s3).items() ^ before.items())
    *earlier, latest = fuzzydist.status(job.out).runs
    assert [run.id for run in earlier] == [run["id"] for run in job.expected["status"]["runs"]]
    assert latest.outcome == "done"


@without_labels
def test_new_pictures_are_added_and_old_rows_stay(job, in_process, s3):
    job.upload(s3)
    new = add(s3, job.keywords["input"], "red", [200, 201])
    summary = fuzzydist.run(**job.keywords)
    assert (summary.index.processed, summary.classify.processed, summary.train.model) == (2, 2, job.model_id)
    for table in ("index", "results"):
        found = digested(exported(f"{job.out}/{table}"))
        assert [found.pop(uri)["error"] for uri in new] == [None, None]
        assert_rows(found, job.expected["rows"][table])
        # Other readers of Delta Lake see the old and the new rows as one table.
        outside = pl.read_delta(f"{job.out}/{table}", columns=["uri"], storage_options={"allow_http": "true"})
        assert sorted(outside["uri"]) == sorted([*found, *new])


@pytest.mark.parametrize("job", jobs("default", "sift", "vectors", "corrections"), ids=str)
def test_a_class_is_added_and_the_files_of_the_others_stay(job, in_process, s3):
    job.upload(s3)
    before = classes_of(s3, job)
    files = {key: etag for key, etag in etags(s3).items() if "/model/" in key and not key.endswith("/model.json")}
    add(s3, job.keywords["train"], "grey", range(5))
    summary = fuzzydist.run(**job.keywords, freeze="all")
    assert (summary.train.trained, summary.train.kept) == (["grey"], sorted(before))
    assert {name: classes_of(s3, job)[name]["file"] for name in before} == {
        name: before[name]["file"] for name in before
    }
    assert files.items() <= etags(s3).items()
    versions = [version["id"] for version in fuzzydist.status(f"{job.out}/model").versions]
    assert versions == [*job.expected["versions"], summary.train.model]
    results = exported(f"{job.out}/results")
    assert results.keys() == job.expected["rows"]["results"].keys()
    assert all(row["scores"].keys() == {*before, "grey"} for row in results.values() if not row["error"])


@plain_jobs
def test_rescoring_the_index_gives_the_recorded_results(job, in_process, s3, tmp_path):
    job.upload(s3)
    fuzzydist.classify(f"{job.out}/model", f"{job.out}/index", tmp_path / "results")
    assert_scored(exported(tmp_path / "results"), job.expected["rows"]["results"])


@pytest.mark.parametrize("job", jobs("vectors"), ids=str)
def test_what_is_unsure_is_not_known_until_the_rows_are_scored_again(job, in_process, s3):
    job.upload(s3)
    results = f"{job.out}/results"
    before = fuzzydist.status(results)
    assert (before.unsure, before.none_of_these, before.runs[-1].unsure) == (None, None, None)
    assert before.unsure_unrecorded == before.rows - before.failed > 0
    assert "none of these" not in str(before)
    fuzzydist.classify(f"{job.out}/model", f"{job.out}/index", results, redo="*")
    after = fuzzydist.status(results)
    assert (after.unsure_unrecorded, after.unknown_unsure + after.none_of_these) == (0, before.unknown)
    outside = pl.read_delta(results, columns=["unsure"], storage_options={"allow_http": "true"})
    assert outside["unsure"].null_count() == after.failed


@with_corrections
def test_an_earlier_version_scores_as_it_did(job, in_process, s3, tmp_path):
    job.upload(s3)
    assert job.expected["earlier_results"]
    for version, released in job.expected["earlier_results"].items():
        fuzzydist.classify(f"{job.out}/model@{version}", f"{job.out}/index", tmp_path / version)
        assert_scored(exported(tmp_path / version), released)


def cosines(first, second):
    first, second = (np.asarray(each, float) for each in (first, second))
    return (first * second).sum(axis=-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)


def local_values(descriptor, data):
    if descriptor == "dinov2":
        return np.frombuffer(data, np.int8).reshape(-1, 384)
    values = np.frombuffer(data, np.uint8)
    return values.reshape(-1, 128) if descriptor == "sift" else np.unpackbits(values).reshape(-1, 256) - 0.5


@plain_jobs
def test_fresh_descriptors_agree_with_the_stored_ones(job, in_process, s3, tmp_path):
    job.upload(s3)
    recipe = job.expected["status"]["parts"]["index"]["recipe"]
    descriptor, edition = recipe["descriptor"], recipe["edition"]
    size = None if descriptor == "vectors" else recipe["size"]
    fuzzydist.index(job.keywords["input"], tmp_path / "index", descriptor=descriptor, size=size, edition=edition)
    assert fuzzydist.status(tmp_path / "index").recipe == recipe
    fresh, stored = exported(tmp_path / "index"), exported(f"{job.out}/index")
    assert fresh.keys() == stored.keys()
    for uri, row in stored.items():
        # An error's wording may change, but not its kind.
        inexact = ["error"]
        if descriptor != "vectors" and not row["error"]:
            inexact += ["vector", "local"]
            least_global, least_local = LEAST_COSINES[descriptor]
            assert cosines(fresh[uri]["vector"], row["vector"]) > least_global, uri
            assert np.linalg.norm(fresh[uri]["vector"]) == pytest.approx(np.linalg.norm(row["vector"]), abs=1e-3)
            assert len(fresh[uri]["local"]) == len(row["local"]), uri
            local = cosines(*(local_values(descriptor, each["local"]) for each in (fresh[uri], row)))
            assert local.min(initial=1) > least_local, uri
        exact = {name: value for name, value in row.items() if name not in inexact}
        assert as_released(fresh[uri], exact) == exact


@with_corrections
def test_corrections_hold_when_every_class_retrains(job, in_process, s3):
    job.upload(s3)
    before = classes_of(s3, job)
    assert any(entry["corrections"] for entry in before.values())
    for colour in before:
        add(s3, job.keywords["train"], colour, [200])
    assert fuzzydist.run(**job.keywords).train.trained == sorted(before)
    results, after = exported(f"{job.out}/results"), classes_of(s3, job)
    assert {uri: results[uri]["label"] for uri in job.expected["corrections"]} == job.expected["corrections"]
    assert all(set(before[name]["corrections"]) <= set(after[name]["corrections"]) for name in before)


@every_job
def test_explain_splits_the_recorded_scores(job, s3):
    job.upload(s3)
    image = job.expected["image"]
    index = f"{job.out}/index" if job.keywords.get("descriptor") == "vectors" else None
    why, row = fuzzydist.explain(f"{job.out}/model", image, index=index), job.expected["rows"]["results"][image]
    assert (why.model, why.label) == (job.model_id, row["label"])
    # A picture is described afresh, which may give slightly other values on another processor.
    assert why.scores == pytest.approx(
        row["scores"], abs={"vectors": 1e-5, "default": 0.1, "words": 0.1}.get(job.name, 0.01)
    )
    assert {entry["name"] for entry in why.classes} == row["scores"].keys()
    for entry in why.classes:
        parts = [part["contribution"] for part in (*entry["attributes"], *entry["rules"])]
        assert entry["constant"] + sum(parts) == pytest.approx(why.scores[entry["name"]], abs=1e-5)


@with_corrections
def test_explain_finds_the_training_patches_and_draws(job, s3, tmp_path, caplog):
    job.upload(s3)
    why = fuzzydist.explain(f"{job.out}/model", job.expected["image"], tmp_path / "why.png")
    patches = {patch["digest"] for entry in why.classes for rule in entry["strong_rules"] for patch in rule["patches"]}
    stored = {row["digest"] for table in ("train-index", "index") for row in job.expected["rows"][table].values()}
    assert patches and patches <= stored
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")
    assert not [
        record for record in caplog.records if record.name.startswith("fuzzydist") and record.levelname == "WARNING"
    ]


@pytest.mark.parametrize("named_again", [False, True])
@pytest.mark.parametrize("job", jobs("corrections", "rounds"), ids=str)
def test_labels_move_into_the_log_and_nothing_is_described_or_trained_again(job, in_process, s3, named_again):
    job.upload(s3)
    listed = fuzzydist.labels(job.out).labels
    assert job.expected["corrections"].items() <= {row["path"]: row["label"] or None for row in listed}.items()
    done = fuzzydist.run(**job.keywords | ({} if named_again else {"labels": None}))
    assert (done.train_index.processed, done.index.processed, done.train.trained) == (0, 0, [])
    decided = {uri: row["label"] for uri, row in exported(f"{job.out}/results").items() if row["tagged_by"] == "person"}
    assert decided == job.expected["corrections"]
    assert fuzzydist.labels(job.out).labels == listed
    assert fuzzydist.run(**job.keywords | {"labels": None}).classify.processed == 0


@pytest.mark.parametrize("job", jobs("rounds"), ids=str)
def test_side_files_move_into_the_rows(job, in_process, s3, tmp_path):
    job.upload(s3)
    parts = job.expected["status"]["parts"]

    def check():
        for table in ("train-index", "index"):
            found = fuzzydist.status(f"{job.out}/{table}")
            assert (found.rows + found.gone, found.gone) == (parts[table]["rows"], parts[table]["gone"])
            assert len(exported(f"{job.out}/{table}")) == found.rows
        moved = exported(f"{job.out}/index")[f"{job.keywords['input']}/green/renamed.png"]
        assert moved["earlier_uris"] == [f"{ROOT}/rounds/photos/green/100.png"]
        fuzzydist.report(f"{job.out}/results", tmp_path / "page.html")
        assert [each["kinds"] for each in page_data(tmp_path / "page.html")["passedOver"]] == [[[".txt", 1]]]

    check()
    fuzzydist.run(**job.keywords)
    check()
    assert not [key for key in etags(s3) if re.search("_fuzzydist/(sources|moved|pruned)", key)]
    assert exported(f"{job.out}/results").keys() == exported(f"{job.out}/index").keys()


@pytest.mark.parametrize("job", jobs("rounds"), ids=str)
def test_a_withdrawal_and_an_overruled_label_are_carried_over(job, in_process, s3):
    job.upload(s3)
    photos = job.keywords["input"]
    fuzzydist.labels(job.out, withdraw=f"{photos}/red/100.png")
    done = fuzzydist.run(**job.keywords | {"labels": f"{ROOT}/rounds/download-1.csv"}, refresh=True)
    results = exported(f"{job.out}/results")
    assert [results[f"{photos}/{name}"]["tagged_by"] for name in ("red/100.png", "blue/101.png")] == ["person", "model"]
    # Its examples, the first file's label, a correction, and a correction whose image was pruned.
    assert (results[f"{photos}/red/100.png"]["labels"], done.train.examples) == (["red"], 17 + 3)


@pytest.mark.parametrize("job", jobs("corrections", "rounds"), ids=str)
def test_a_released_job_is_reindexed_with_its_labels_and_its_history(job, in_process, s3):
    job.upload(s3)

    def kept():
        found = exported(f"{job.out}/index", gone=True).items()
        places = {uri: (row["digest"], row["earlier_uris"], row["gone_at"] is None) for uri, row in found}
        return places, fuzzydist.labels(job.out).labels

    before = kept()
    done = fuzzydist.run(**job.keywords | {"size": 56}, reindex=True)
    assert kept() == before
    assert {part.recipe["size"] for part in fuzzydist.status(job.out).parts.values() if part.recipe} == {56}
    assert {row["model"] for row in exported(f"{job.out}/results").values()} == {done.train.model}


@pytest.mark.parametrize("job", [job for job in jobs("default") if job.release.name in ("v1", "v2")], ids=str)
def test_a_job_of_edition_1_keeps_its_grid_until_it_is_reindexed(job, in_process, s3):
    def editions():
        return [part.recipe["edition"] for part in fuzzydist.status(job.out).parts.values() if part.recipe]

    job.upload(s3)
    add(s3, job.keywords["input"], "red", [200])
    done = fuzzydist.run(**job.keywords)
    before = {uri: row for uri, row in exported(f"{job.out}/index").items() if not row["error"]}
    assert (done.index.processed, done.train.model, editions()) == (1, job.model_id, [1] * 3)
    assert len({row["positions"] for row in before.values()}) == 1

    done = fuzzydist.run(**job.keywords, reindex=True)
    after = exported(f"{job.out}/index")
    assert (done.index.reindexed, done.train.trained, editions()) == (len(before), ["blue", "green", "red"], [2] * 3)
    for uri, row in before.items():
        assert cosines(after[uri]["vector"], row["vector"]) > LEAST_COSINES["dinov2"][0]
        assert after[uri]["positions"] != row["positions"] and len(after[uri]["local"]) == len(row["local"])
    assert {row["model"] for row in exported(f"{job.out}/results").values()} == {done.train.model} != {job.model_id}


@pytest.mark.parametrize("job", jobs("corrections"), ids=str)
def test_labels_that_are_damaged_are_never_passed_over(job, in_process, s3):
    job.upload(s3)
    statements = json.loads(read(s3, f"{job.out}/model/model.json"))["statements"]
    s3.delete_object(Bucket=BUCKET, Key=key_of(f"{job.out}/model/{statements}"))
    with pytest.raises(fuzzydist.FuzzydistError, match=r"has the model's labels.* give all label files again"):
        fuzzydist.run(**job.keywords, refresh=True)
