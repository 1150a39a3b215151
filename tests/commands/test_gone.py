"""Results mirror the files, and what is only out of reach is not gone."""

import csv
import os
import shutil
from pathlib import Path

import polars
import pyarrow as pa
import pytest

import fuzzydist
from fuzzydist import FuzzydistError
from fuzzydist.storage.base import digest
from fuzzydist.tables.locations.settlement import Settlement
from fuzzydist.tables.table import Table
from tests.support.collections import CHEAP, collection, picture, put, remove, rows
from tests.support.deployment import ROOT
from tests.support.listings import parquet_of


def exported(table, file, **options):
    fuzzydist.export(table, file, **options)
    return {row["uri"]: row for row in csv.DictReader(file.read_text("utf-8-sig").splitlines())}


def test_moved_and_deleted_files_need_no_flag(small, tmp_path):
    results, before = small.out / "results", fuzzydist.status(small.out / "results").version
    moved = [f"{small.photos}/red/2{n}.png" for n in range(2)]
    deleted = [f"{small.photos}/{name}/20.png" for name in ("green", "blue")]
    for uri in moved:
        os.renames(uri, uri.replace("/red/", "/elsewhere/"))
    for uri in deleted:
        remove(uri)
    done = small.run()
    assert [(step.moved, step.gone, step.seen) for step in (done.index, done.classify)] == [(2, 2, 10)] * 2
    files = set(map(str, small.photos.rglob("*.png")))
    for table in (results, small.out / "index"):
        assert exported(table, tmp_path / "all.csv").keys() == files
        with_gone = exported(table, tmp_path / "gone.csv", gone=True)
        assert [uri for uri, row in with_gone.items() if row["gone_at"]] in (deleted, deleted[::-1])
        assert (fuzzydist.status(table).rows, fuzzydist.status(table).gone) == (10, 2)
        assert fuzzydist.report(table, tmp_path / "page.html").rows == 10
    changes = exported(results, tmp_path / "since.csv", since=before)
    assert {uri for uri, row in changes.items() if row["change"] == "removed"} == {*moved, *deleted}
    assert {match["uri"] for match in fuzzydist.search(small.out / "index", like=min(files)).matches} == files
    fuzzydist.audit(results, tmp_path / "audit.csv")
    assert {row["path"] for row in csv.DictReader((tmp_path / "audit.csv").read_text().splitlines())} == files
    assert fuzzydist.evaluate(results).images == len(done.to_arrow()) == 10
    assert polars.read_delta(str(results))["gone_at"].null_count() == 10


def test_a_gone_image_keeps_its_time_comes_back_for_free_and_leaves_with_a_prune(small):
    aside = shutil.move(small.photos / "red/20.png", small.folder / "aside.png")
    small.run()
    time = small.row("red/20.png")["gone_at"]
    assert small.run(much_higher=0.4).classify.processed == 11
    assert small.row("red/20.png")["gone_at"] == time
    shutil.move(aside, small.photos / "red/20.png")
    back = small.run()
    assert (back.index.processed, back.classify.processed, small.row("red/20.png")["gone_at"]) == (0, 1, None)
    remove(small.photos / "red/20.png")
    small.run()
    pruned = small.run(prune=True)
    assert (pruned.index.removed, pruned.classify.removed, len(rows(small.out / "results"))) == (1, 1, 11)


@pytest.mark.parametrize("fault", ["unmounted", "small folder unmounted", "manifest cut short", "mistyped include"])
def test_the_nightly_job_loses_nothing_to_a_fault(small, monkeypatch, caplog, fault):
    collection(small.photos / "disk", 1 if fault.startswith("small") else 5, first=30)
    source, paths = small.photos, [str(path) for path in sorted(small.photos.rglob("*.png"))]
    if fault.startswith("manifest"):
        source = small.file("list.csv", *paths, header="path")
    model = fuzzydist.status(small.out / "model")
    for name, value in {
        "MODEL": model.location,
        "MODEL_ID": model.id,
        "IMAGES": source,
        "OUT": small.folder / "night",
    }.items():
        monkeypatch.setenv(name, str(value))

    def night(**more):
        return fuzzydist.run(ROOT / "jobs/nightly.yaml", **more)

    night()
    new, more = put(small.photos / "red/new.png", picture("red", 99)), {}
    if fault.endswith("unmounted"):
        shutil.rmtree(small.photos / "disk")
        (small.photos / "disk").mkdir()
    elif fault.startswith("manifest"):
        small.file("list.csv", new, *paths[:2], header="path")
    else:
        more = {"include": "new.*"}
    assert night(**more, dry_run=True).index.removed == 0
    with pytest.raises(FuzzydistError, match=f"Nothing was pruned .*{small.photos}/disk"):
        night(**more)
    assert night(**more, prune=False).index.unreachable
    for table in ("index", "results"):
        assert exported(small.folder / "night" / table, small.folder / "rows.csv").keys() == {*paths, new}
    done = night(**more, max_gone="100%")
    assert len(rows(small.folder / "night/results")) == done.index.seen < len(paths)


@pytest.mark.parametrize(
    ("deleted", "max_gone", "marked"), [(10, None, 10), (11, None, 0), (11, "50%", 11), (3, 2, 0), (2, 2, 2)]
)
def test_the_limit_on_a_loss(in_process, place, deleted, max_gone, marked):
    source = collection(f"{place}/photos", 24, ["red"])
    fuzzydist.index(source, f"{place}/index", **CHEAP)
    for number in range(deleted):
        remove(f"{source}/red/{number}.png")
    assert fuzzydist.index(source, f"{place}/index", max_gone=max_gone).gone == marked


@pytest.mark.parametrize("meanwhile", ["nothing", "the originals are touched", "a run is interrupted"])
def test_an_unmounted_backup_inside_the_source_keeps_its_rows(small, meanwhile):
    shutil.copytree(small.photos / "red", small.photos / "backup")
    small.run()
    shutil.rmtree(small.photos / "backup")
    (small.photos / "backup").mkdir()
    for path in (small.photos / "red").iterdir() if "touched" in meanwhile else ():
        os.utime(path, (1e9, 1e9))
    put(small.photos / "new.png", picture("red", 99))
    if "interrupted" in meanwhile:
        small.run_until(Settlement, "_decide")
    assert small.run().index.unreachable == [f"{small.photos}/backup"]
    assert len(rows(small.out / "results")) == 17


def test_renamed_files_have_moved_in_a_dry_run_and_after_an_interruption(small):
    for path in list(small.photos.rglob("*.png")):
        path.rename(path.with_name(f"x{path.name}"))
    forecast = small.run(dry_run=True).index
    assert (forecast.removed, forecast.unreachable) == (12, [])
    small.run_until(Settlement, "_decide")
    assert (small.run().index.moved, len(rows(small.out / "results"))) == (12, 12)


@pytest.mark.parametrize("fault", ["damaged for a while", "swept away"])
def test_an_interrupted_move_whose_earlier_shards_cannot_be_read(small, fault):
    earlier = {Path(shard.uri): Path(shard.uri).read_bytes() for shard in Table.open(f"{small.out}/index").shards()}
    (small.photos / "red/20.png").rename(small.photos / "red/moved.png")
    put(small.photos / "red/21.png", picture("red", 99))  # so that its shard is rewritten
    small.run_until(Settlement, "_decide")
    replaced = earlier.keys() - {Path(shard.uri) for shard in Table.open(f"{small.out}/index").shards()}
    for path in replaced:
        path.unlink()
    if fault.startswith("damaged"):
        for path in replaced:
            path.write_bytes(bytes(len(earlier[path])))
        with pytest.raises(FuzzydistError, match="is damaged"):
            small.run()
        for path in replaced:
            path.write_bytes(earlier[path])
    done = small.run().index
    assert (done.moved, done.gone) == ((1, 0) if fault.startswith("damaged") else (0, 1))


def test_results_are_not_pruned_while_their_index_is_not(small):
    for path in [small.photos / "red/20.png", *(small.photos / "blue").iterdir()]:
        path.unlink()
    with pytest.raises(FuzzydistError, match="Nothing was pruned"):
        small.run(prune=True)
    assert len(rows(small.out / "results")) == 12


def test_a_file_that_a_parquet_row_names_is_tagged_again_when_it_is_replaced(small):
    linked = put(small.folder / "files/a.png", picture("red", 50))
    images = [{"bytes": None, "path": "files/a.png"}, {"bytes": picture("green", 50), "path": "b.png"}]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    job = {
        "input": put(small.folder / "rows.parquet", parquet_of({"image": pa.array(images, kind)})),
        "out": small.folder / "p",
    }
    assert [small.run(**job).classify.processed for _ in range(2)] == [2, 0]
    put(linked, picture("blue", 50))
    assert small.run(**job).classify.processed == 1
    assert rows(small.folder / "p/results")[f"{job['input']}#files/a.png"]["digest"] == digest(picture("blue", 50))
