"""Collections that move: known bytes, moved and retired sources, and results that follow."""

import logging
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import fuzzydist
from fuzzydist import UsageError
from fuzzydist.execution import dispatch, worker
from fuzzydist.storage.location import storage
from fuzzydist.storage.presence import vanished
from fuzzydist.tables.locations import known
from fuzzydist.tables.locations.settlement import Settlement
from tests.support.collections import CHEAP, assert_same_rows, collection, picture, put, remove, rows
from tests.support.listings import tar_of, zip_of


def move(old, new):
    """Move a folder as `aws s3 mv` or `mv` would."""
    if not old.startswith("s3://"):
        return str(Path(old).rename(new))
    for uri in [uri for found in storage(old).walk(old, ("",)) for uri in found.uris]:
        put(new + uri.removeprefix(old), storage(uri).read(uri))
        remove(uri)
    return new


def warnings(caplog):
    found = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    caplog.clear()
    return found


def forbid_the_network(monkeypatch):
    def without_network(*arguments):
        from unittest import mock

        with mock.patch.object(worker, "loaded_extractor", side_effect=AssertionError("The network was loaded.")):
            return worker.process_images(*arguments)

    monkeypatch.setattr(dispatch, "process_images", without_network)


@pytest.fixture(scope="module")
def model(in_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("moves")
    return fuzzydist.run(train=collection(folder / "examples", 3), out=folder / "out", **CHEAP).train.location


def test_touched_and_copied_files_get_their_descriptors_from_the_index(in_process, tmp_path, monkeypatch):
    source, index = collection(tmp_path / "photos", 3), tmp_path / "index"
    put(f"{source}/junk.png", "junk")
    monkeypatch.setattr(known, "_BLOCK_ROWS", 4)
    fuzzydist.index(source, index, **CHEAP)
    os.utime(f"{source}/red/0.png", (1, 1))
    shutil.copytree(f"{source}/blue", f"{source}/copies")
    with monkeypatch.context() as patch:
        forbid_the_network(patch)
        summary = fuzzydist.index(source, index)
    assert "4 processed (4 reused)" in str(summary)

    for seed in range(6):  # known and new images in one task
        put(f"{source}/mixed/{seed}.png", picture("green", seed))
    monkeypatch.setattr(dispatch.Dispatcher, "batch_size", lambda self: 6)
    mixed = fuzzydist.index(source, index)
    assert (mixed.processed, mixed.reused) == (6, 3)
    fuzzydist.index(source, tmp_path / "fresh", **CHEAP)
    assert_same_rows(rows(index), rows(tmp_path / "fresh"))
    redone = fuzzydist.index(source, index, redo="copies")
    assert (redone.processed, redone.reused) == (3, 0)


def test_a_digest_that_ends_in_zeros_is_told_from_its_neighbours(monkeypatch):
    digests = ["ab" + "00" * 15, None, "ab" + "00" * 14 + "01", "00" * 16]
    monkeypatch.setattr(
        known, "read_shard", lambda *_: pa.table({"digest": digests, "error": [None, "empty", None, None]})
    )
    block = known.DigestBlock.of([known.Shard("/index", "shard", 0, 4, 3)])
    assert [block.find(each)[1] for each in digests if each] == [0, 2, 3]
    assert block.find("ab" + "00" * 14 + "02") is None


@pytest.mark.parametrize("name", ["all.tar", "all.zip", "list.csv"])
def test_containers_and_manifests_move_with_their_images(in_process, tmp_path, name):
    members = {f"red/{seed}.png": picture("red", seed) for seed in range(3)} | {"red/junk.png": b"junk"}
    files = {"all.tar": tar_of(members), "all.zip": zip_of(members), "list.csv": "\n".join(["path", *members])}
    for file, content in (members | files).items():
        put(tmp_path / "old" / file, content)
    fuzzydist.index(tmp_path / "old" / name, tmp_path / "index", **CHEAP)
    source = (tmp_path / "old").rename(tmp_path / "new") / name
    summary = fuzzydist.index(source, tmp_path / "index")
    assert (summary.reused, summary.moved) == (3, 4)
    assert fuzzydist.status(tmp_path / "index").sources == {str(source): 4}


def test_a_run_that_stops_before_it_prunes_has_forgotten_nothing(in_process, tmp_path, monkeypatch):
    source, index = collection(tmp_path / "photos", 1), tmp_path / "index"
    fuzzydist.index(source, index, **CHEAP)
    move(f"{source}/red", f"{source}/crimson")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(dispatch, "process_images", None)
        fuzzydist.index(source, index, prune=True)
    summary = fuzzydist.index(source, index, prune=True)
    assert (summary.reused, summary.removed) == (1, 1)


def test_what_a_listing_cannot_see_is_neither_gone_nor_back(in_process, tmp_path):
    source, index = collection(tmp_path / "photos", 1), tmp_path / "index"
    drive = collection(tmp_path / "drive", 3, ["grey"])
    (tmp_path / "photos/mounted").symlink_to(drive)
    fuzzydist.index(source, index, **CHEAP)

    def gone():
        fuzzydist.index(source, index)
        return fuzzydist.status(index).gone

    aside = move(f"{drive}/grey/0.png", f"{tmp_path}/aside.png")
    assert gone() == 1
    move(drive, f"{drive}-unmounted")
    assert gone() == 1
    move(f"{drive}-unmounted", drive)
    move(aside, f"{drive}/grey/0.png")
    assert gone() == 0


def test_a_moved_folder_has_one_row_each(model, place, caplog):
    photos = collection(f"{place}/photos", 2)
    put(f"{photos}/junk.png", "junk")
    job = {"model": model, "out": f"{place}/out"}
    fuzzydist.run(input=photos, **job)
    job["input"] = move(photos, f"{place}/photos2")
    assert fuzzydist.run(**job, dry_run=True).index.removed == 7
    done = fuzzydist.run(**job)
    assert (done.index.reused, done.index.moved, done.classify.moved, warnings(caplog)) == (6, 7, 7, [])
    for table in ("index", "results"):
        assert {row["source"] for row in rows(f"{place}/out/{table}").values()} == {job["input"]}
    assert rows(f"{place}/out/index")[f"{job['input']}/red/0.png"]["earlier_uris"] == [f"{photos}/red/0.png"]


@pytest.mark.parametrize(
    ("moved", "to", "listed"), [("photos/red", "photos/crimson", "photos"), ("photos", "photos/2024", "photos/2024")]
)
@pytest.mark.parametrize("table", ["index", "results"])
def test_any_move_leaves_one_row_each(model, tmp_path, moved, to, listed, table):
    def night(source):
        if table == "index":
            return fuzzydist.index(source, tmp_path / table, **CHEAP)
        return fuzzydist.classify(model, source, tmp_path / table)

    night(collection(tmp_path / "photos", 1))
    os.renames((tmp_path / moved).rename(tmp_path / "on-the-way"), tmp_path / to)
    night(tmp_path / listed)
    assert rows(tmp_path / table).keys() == set(map(str, (tmp_path / listed).rglob("*.png")))


def test_an_image_that_did_not_move_along_is_gone(in_process, tmp_path):
    photos, index = collection(tmp_path / "photos", 2), tmp_path / "index"
    fuzzydist.index(photos, index, **CHEAP)
    remove(f"{move(photos, f'{photos}2')}/red/0.png")
    done = fuzzydist.index(f"{photos}2", index)
    assert (done.moved, done.gone) == (5, 1)
    assert [uri for uri, row in rows(index).items() if row["gone_at"]] == [f"{photos}/red/0.png"]


def test_a_deleted_source_keeps_its_rows_until_it_is_retired(model, tmp_path, caplog):
    monday, job = collection(tmp_path / "monday", 2), {"model": model, "out": tmp_path / "out", "prune": True}
    fuzzydist.run(input=monday, **job)
    shutil.rmtree(monday)
    job["input"] = collection(tmp_path / "tuesday", 1, first=2)
    put(f"{job['input']}/again.png", picture("red", 0))
    assert fuzzydist.run(**job).classify.removed == 1
    [warning] = warnings(caplog)
    assert "5 of its images have not" in warning and f"--retire {monday}." in warning
    assert fuzzydist.run(**job, retire=tmp_path / "mondai").index.removed == 0
    [warning] = warnings(caplog)
    assert f"mondai is no source of {tmp_path}/out/index. The sources are {monday}, " in warning
    with pytest.raises(UsageError, match="is being read, so it cannot be retired"):
        fuzzydist.run(**job, retire=job["input"])
    with pytest.raises(UsageError, match="index still has"):
        fuzzydist.classify(model, tmp_path / "out/index", tmp_path / "out/results", retire=job["input"])
    job |= {"retire": monday, "prune": False}
    assert fuzzydist.run(**job, dry_run=True).index.removed == 5
    assert [fuzzydist.run(**job).classify.removed for _ in range(2)] == [5, 0]
    assert (len(rows(tmp_path / "out/results")), warnings(caplog)) == (4, [])


def test_a_source_that_holds_nothing_has_vanished(tmp_path, bucket):
    put(tmp_path / "full/file", "")
    put(f"{bucket}/full/file", "")
    (tmp_path / "empty").mkdir()
    (tmp_path / "renamed").symlink_to("full")
    away = [f"{tmp_path}/{name}" for name in ("empty", "full/a/b", "renamed")] + [f"{bucket}/other"]
    there = [f"{tmp_path}/full", f"{tmp_path}/full/file", f"{bucket}/full", f"{bucket}-not/photos"]
    assert vanished([*away, *there]) == away


@pytest.mark.parametrize("first", ["disk/photos", "backup"])
def test_a_source_that_was_indexed_beside_its_copy_has_not_moved(in_process, tmp_path, first):
    photos, backup, index = collection(tmp_path / "disk/photos", 1), tmp_path / "backup", tmp_path / "index"
    shutil.copytree(photos, backup)
    for source in (tmp_path / first, photos, backup):
        fuzzydist.index(source, index, **CHEAP)
    shutil.rmtree(photos)
    put(backup / "new.png", picture("grey", 0))
    assert fuzzydist.index(backup, index, prune=True).removed == 0
    assert fuzzydist.status(index).rows == 7


@pytest.mark.parametrize("step", ["__init__", "departures"])
def test_a_move_is_finished_by_the_run_after_a_kill(model, tmp_path, monkeypatch, step):
    photos, job = collection(tmp_path / "photos", 4), {"model": model, "out": tmp_path / "out", "prune": True}
    fuzzydist.run(input=photos, **job)
    job["input"] = move(photos, f"{photos}2")
    Path(photos).mkdir()
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Settlement, step, None)
        fuzzydist.run(**job)
    assert fuzzydist.run(**job).index.moved == 12
    assert rows(tmp_path / "out/results").keys() == set(map(str, Path(job["input"]).rglob("*.png")))
