"""`index` on collections that change."""

import os
import shutil

import pytest

import fuzzydist
from fuzzydist import FuzzydistError
from fuzzydist.descriptors.keypoints import OrbRecipe
from fuzzydist.descriptors.registry import DESCRIPTORS
from fuzzydist.storage.location import storage
from fuzzydist.tables.table import Table
from tests.support.collections import CHEAP, assert_same_rows, collection, counts, picture, put, remove, rows

pytestmark = pytest.mark.usefixtures("in_process")


def test_rerun_processes_only_new_and_changed_images(place):
    source, index = collection(f"{place}/photos"), f"{place}/index"
    assert counts(fuzzydist.index(source, index, **CHEAP)) == (18, 0, 0)
    first = rows(index)
    assert first[f"{source}/red/3.png"]["source_labels"] == ["red"]
    again = fuzzydist.index(f"{source}/", index)
    assert counts(again) == (0, 0, 18)

    put(f"{source}/red/3.png", picture("blue", 50))
    put(f"{source}/loose.PNG", picture("grey", 0))
    last = fuzzydist.index(source, index)
    assert counts(last) == (2, 0, 17)
    fuzzydist.index(source, f"{place}/fresh", **CHEAP)
    assert_same_rows(rows(index), rows(f"{place}/fresh"))
    assert rows(index)[f"{source}/red/3.png"]["vector"] != first[f"{source}/red/3.png"]["vector"]
    assert rows(index)[f"{source}/loose.PNG"]["source_labels"] == []
    for version in range(again.version, last.version + 1):
        assert rows(index, version).keys() >= first.keys()


def test_prune_removes_only_what_is_gone_from_that_source(place):
    one, other, index = collection(f"{place}/one", 2), collection(f"{place}/other", 1), f"{place}/index"
    fuzzydist.index(one, index, **CHEAP)
    fuzzydist.index(other, index)
    remove(f"{one}/red/0.png")
    remove(f"{other}/red/0.png")
    before = rows(index).keys()
    assert fuzzydist.index(one, index).removed == 0
    assert fuzzydist.index(one, index, prune=True).removed == 1
    assert before - rows(index).keys() == {f"{one}/red/0.png"}


def test_prune_never_acts_on_an_empty_listing(place):
    source, index = collection(f"{place}/photos", 1, ["red"]), f"{place}/index"
    fuzzydist.index(source, index, **CHEAP)
    remove(f"{source}/red/0.png")
    with pytest.raises(FuzzydistError, match="holds no images"):
        fuzzydist.index(source, index, prune=True)
    assert len(rows(index)) == 1


def test_prune_spares_what_lies_behind_a_broken_link(tmp_path, caplog):
    source, index = collection(tmp_path / "photos", 1), tmp_path / "index"
    collection(tmp_path / "drive", 2, ["grey"])
    (tmp_path / "photos/mounted").symlink_to(tmp_path / "drive")
    fuzzydist.index(source, index, **CHEAP)
    (tmp_path / "drive").rename(tmp_path / "unmounted")
    put(f"{source}/junk.tar", "")
    shutil.rmtree(f"{source}/red")
    before = rows(index).keys()
    assert fuzzydist.index(source, index, prune=True).removed == 1
    assert before - rows(index).keys() == {f"{source}/red/0.png"}
    assert f"such as '{source}/mounted'. Their images keep their rows" in caplog.text


def test_prune_never_acts_on_a_listing_that_failed_in_part(tmp_path, caplog, monkeypatch):
    source, index, opened = collection(tmp_path / "photos", 1), tmp_path / "index", os.open
    fuzzydist.index(source, index, **CHEAP)
    remove(f"{source}/red/0.png")

    def forbidding(path, *arguments, **more):  # permissions would not hold back root
        if path == f"{source}/blue":
            raise PermissionError
        return opened(path, *arguments, **more)

    monkeypatch.setattr(os, "open", forbidding)
    assert fuzzydist.index(source, index, prune=True).removed == 0
    assert "Nothing is pruned" in caplog.text


def test_a_link_that_loops_is_listed_whichever_comes_first(tmp_path):
    (tmp_path / "self").symlink_to("self")
    assert list(storage(str(tmp_path)).children(str(tmp_path))) == [("self", None)]


def test_wrong_paths_are_named_also_where_a_manifest_gives_versions(tmp_path, caplog):
    collection(tmp_path, 1, ["red"])
    manifest = put(tmp_path / "list.csv", "path,version\nred/0.png,1\ntypo.png,1\n")
    assert fuzzydist.index(manifest, tmp_path / "index", **CHEAP).failures == {"missing": 1}
    assert f"match no image, such as {tmp_path}/typo.png" in caplog.text


def test_a_link_to_each_nights_manifest_is_one_source(tmp_path):
    collection(tmp_path / "photos", 3, ["red"])
    link = tmp_path / "latest.csv"
    for night, names in (("1", "01"), ("2", "12")):
        link.unlink(missing_ok=True)
        link.symlink_to(put(tmp_path / "lists" / night, "path\n" + "".join(f"photos/red/{n}.png\n" for n in names)))
        summary = fuzzydist.index(link, tmp_path / "index", prune=True, **CHEAP)
    assert (counts(summary), summary.updated, summary.removed) == ((1, 0, 1), 0, 1)


@pytest.mark.parametrize("address", ["s3://KEY:hidden@photos/a", "s3://KEY:hid/den@photos"])
def test_credentials_in_an_address_are_refused_and_not_repeated(tmp_path, address):
    for source in (address, put(tmp_path / "list.csv", f"path\n{address}")):
        with pytest.raises(FuzzydistError, match="holds credentials") as refusal:
            fuzzydist.index(source, tmp_path / "index")
        assert "KEY" not in str(refusal.value)


def test_a_column_of_file_names_or_dates_is_no_feature(tmp_path):
    table = put(tmp_path / "v.csv", "file,day,f1,f2\n001.jpg,2026-01-02,1,2\n./b.jpg,2026-01-03,3,4\n")
    fuzzydist.index(table, tmp_path / "index", descriptor="vectors")
    assert sorted(row["vector"] for row in rows(tmp_path / "index").values()) == [[1, 2], [3, 4]]


def test_label_columns_may_be_an_iterator(tmp_path):
    table = put(tmp_path / "v.csv", "x,y,cat,dog\n1,2,1,0\n")
    fuzzydist.index(table, tmp_path / "index", descriptor="vectors", label_columns=iter(["cat", "dog"]))
    assert [(row["vector"], row["source_labels"]) for row in rows(tmp_path / "index").values()] == [([1, 2], ["cat"])]


def test_junk_gets_a_row_and_is_retried_only_when_asked_or_changed(place):
    source, index = collection(f"{place}/photos", 1), f"{place}/index"
    fuzzydist.index(source, index, **CHEAP)
    put(f"{source}/red/page.jpg", "<html>404</html>")
    put(f"{source}/red/empty.jpg", "")
    put(f"{source}/red/half.png", picture("red", 9)[:120])
    night = fuzzydist.index(source, index)
    assert counts(night) == (0, 3, 3)
    assert night.failures == fuzzydist.status(index).failures == {"not_image": 1, "empty": 1, "damaged": 1}
    assert rows(index)[f"{source}/red/half.png"]["vector"] is None
    assert counts(fuzzydist.index(source, index)) == (0, 0, 6)
    assert counts(fuzzydist.index(source, index, retry_failed=True)) == (0, 3, 3)
    put(f"{source}/red/half.png", picture("red", 9))
    assert counts(fuzzydist.index(source, index)) == (1, 0, 5)
    assert rows(index)[f"{source}/red/half.png"]["error"] is None


@pytest.mark.parametrize(("limit", "fails"), [(0, True), ("1", False), ("24%", True), ("25%", False)])
def test_too_many_failures_fail_the_job_after_it_is_saved(tmp_path, limit, fails):
    source = collection(tmp_path / "photos", 1)
    put(f"{source}/junk.jpg", "junk")
    if fails:
        with pytest.raises(FuzzydistError, match="above --max-failed"):
            fuzzydist.index(source, tmp_path / "index", max_failed=limit, **CHEAP)
    else:
        fuzzydist.index(source, tmp_path / "index", max_failed=limit, **CHEAP)
    assert len(rows(tmp_path / "index")) == 4


def test_a_table_with_no_good_row_is_a_failure(tmp_path):
    put(tmp_path / "photos/junk.jpg", "junk")
    with pytest.raises(FuzzydistError, match="None of the 1 images") as failure:
        fuzzydist.index(tmp_path / "photos", tmp_path / "index", **CHEAP)
    assert failure.value.summary.failed == 1


def test_a_label_changed_in_a_manifest_costs_no_extraction(place):
    collection(f"{place}/photos", 1)
    manifest = put(f"{place}/list.csv", "path,label,id\nphotos/red/0.png,007,a\nphotos/blue/0.png,NA,b\n")
    fuzzydist.index(manifest, f"{place}/index", **CHEAP)
    before = rows(f"{place}/index")
    put(manifest, "path,label,id\nphotos/red/0.png,1.10,a\nphotos/blue/0.png,NA,b\nphotos/red/0.png,007,a\n")
    summary = fuzzydist.index(manifest, f"{place}/index")
    assert (counts(summary), summary.updated) == ((0, 0, 2), 1)
    before[f"{place}/photos/red/0.png"]["source_labels"] = ["007", "1.10"]
    assert rows(f"{place}/index") == before


def test_a_missing_file_is_tried_again_and_never_costs_a_good_row(tmp_path, caplog):
    collection(tmp_path, 1, ["red", "green"])
    manifest = put(tmp_path / "list.csv", "path\nred/0.png\ngreen/0.png\nlate.png\n")
    index = tmp_path / "index"
    assert fuzzydist.index(manifest, index, **CHEAP).failures == {"missing": 1}
    assert f"1 of the 3 paths in {manifest} match no image, such as {tmp_path}/late.png" in caplog.text
    assert counts(fuzzydist.index(manifest, index)) == (0, 1, 2)
    put(tmp_path / "late.png", picture("blue", 0))
    remove(tmp_path / "green/0.png")
    assert counts(fuzzydist.index(manifest, index)) == (1, 0, 2)
    assert [row["error"] for row in rows(index).values()] == [None] * 3


def test_odd_names_work_and_litter_is_counted(place):
    source = f"{place}/mes photos; 100% + #1?"
    names = ["côte d'azur/a b+c.png", "海/50%20 #1?.png", "a;b/x=1&y.png"]
    for seed, name in enumerate(names):
        put(f"{source}/{name}", picture("red", seed))
    for litter in (".DS_Store", "海/._a.png", "海/Thumbs.db", ".thumbnails/a.png", "海/a.png.xmp"):
        put(f"{source}/{litter}", "litter")
    summary = fuzzydist.index(source, f"{place}/été index", **CHEAP)
    assert (counts(summary), summary.passed_over) == ((3, 0, 0), 5)
    found = {uri: row["source_labels"] for uri, row in rows(f"{place}/été index").items()}
    assert found == {f"{source}/{name}": [name.split("/")[0]] for name in names}


def test_links_are_followed_and_loops_end(tmp_path, monkeypatch):
    source = collection(tmp_path / "photos", 1, ["red"])
    collection(tmp_path / "elsewhere", 1, ["blue"])
    (tmp_path / "photos/sea").symlink_to(tmp_path / "elsewhere/blue")
    (tmp_path / "photos/red/up").symlink_to(tmp_path)
    (tmp_path / "photos/red/again").symlink_to(source)
    (tmp_path / "photos/self").symlink_to("self")
    os.mkfifo(tmp_path / "photos/pipe.jpg")
    put(tmp_path / os.fsdecode(b"photos/caf\xe9.png"), picture("red", 1))
    assert fuzzydist.index(source, tmp_path / "index", **CHEAP).failures == {"bad_name": 1}
    assert set(rows(tmp_path / "index")) == {f"{source}/{name}" for name in ("red/0.png", "sea/0.png", r"caf\xe9.png")}
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert counts(fuzzydist.index("../photos/./", "../index/")) == (0, 0, 3)


def test_an_index_keeps_its_recipe(tmp_path):
    source, index = collection(tmp_path / "photos", 1), tmp_path / "index"
    fuzzydist.index(source, index, **CHEAP)
    with pytest.raises(FuzzydistError, match="was built with orb at 32 px, and cannot take --size 64"):
        fuzzydist.index(source, index, size=64)
    assert Table(str(index)).version == fuzzydist.index(source, index).version


@pytest.mark.parametrize(
    ("source", "message"),
    [("nowhere", "does not exist"), ("notes", "holds no images"), ("wrong.csv", "1 of the 1 paths")],
)
def test_a_bad_source_writes_nothing(place, source, message):
    put(f"{place}/notes/readme.txt", "no images")
    put(f"{place}/wrong.csv", "path\nnowhere.png\n")
    with pytest.raises(FuzzydistError, match=message):
        fuzzydist.index(f"{place}/{source}", f"{place}/index", **CHEAP)
    assert {name for name, _ in storage(place).children(place)} == {"notes", "wrong.csv"}


def test_a_missing_bucket_is_named(bucket, tmp_path):
    source = collection(tmp_path / "photos", 1)
    for arguments in ((f"{bucket}-not/photos", tmp_path / "index"), (source, f"{bucket}-not/index")):
        with pytest.raises(FuzzydistError, match=f"{bucket}-not/.*no such bucket"):
            fuzzydist.index(*arguments, **CHEAP)
    assert not (tmp_path / "index").exists()


def test_a_location_with_other_files_is_left_alone(place):
    source = collection(f"{place}/photos", 1)
    put(f"{place}/mine/thesis.parquet", "years of work")
    with pytest.raises(FuzzydistError, match=r"holds other files \(thesis.parquet\)"):
        fuzzydist.index(source, f"{place}/mine", **CHEAP)
    assert [name for name, _ in storage(place).children(f"{place}/mine")] == ["thesis.parquet"]


def test_a_location_that_delta_cannot_use_is_refused(place):
    with pytest.raises(fuzzydist.UsageError, match="cannot have %"):
        fuzzydist.index(collection(f"{place}/photos", 1), f"{place}/my%20index", **CHEAP)


def test_a_worker_makes_its_extractor_once(tmp_path, monkeypatch):
    class Watched(OrbRecipe):
        def extractor(self, weights):
            with (tmp_path / "loads").open("a") as file:
                print(os.getpid(), file=file)
            return super().extractor(weights)

    monkeypatch.setitem(globals(), "Watched", Watched)
    monkeypatch.setitem(DESCRIPTORS, "watched", f"{__name__}:Watched")
    monkeypatch.setattr("fuzzydist.execution.dispatch.Dispatcher.batch_size", lambda self: 1)
    fuzzydist.index(collection(tmp_path / "photos", 4), tmp_path / "index", descriptor="watched", size=32)
    loads = (tmp_path / "loads").read_text().split()
    assert len(Table(str(tmp_path / "index")).shards()) == 12 > len(loads) == len(set(loads))
