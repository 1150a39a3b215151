"""Folders of links and of copies."""

import io
import os
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fuzzydist
from fuzzydist.exports import links
from fuzzydist.storage.location import storage
from tests.support.collections import picture, put
from tests.support.results import tagged_results


@pytest.fixture
def photos(tmp_path):
    names = ("one/a.png", "two/A.png", "two/b.png")
    return [put(tmp_path.resolve() / "photos" / name, picture("red", seed)) for seed, name in enumerate(names)]


@pytest.fixture
def export(tmp_path):
    def run(tags, folder=tmp_path / "tags", version="1", **options):
        results = tagged_results(tmp_path, tags, source=f"{tmp_path.resolve()}/photos", version=version)
        return {what: n for what, n in fuzzydist.export(results, links=folder, **options).links.items() if n}

    return run


def entries(folder):
    """Return what each entry links to, or its bytes."""
    found = (path for path in folder.glob("*/*") if path.parent.name != links.RECORDS)
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes() for path in found
    }


def test_the_folders_follow_the_tags_and_names_stay(export, photos, tmp_path):
    a, other_a, b = photos
    assert export({a: ["coast", "city"], other_a: ["coast"], b: [], "/nowhere/c.png": ["dog"]}) == {
        "made": 3,
        "no_file": 1,
    }
    [second] = (name for name, target in entries(tmp_path / "tags").items() if target == other_a)
    assert entries(tmp_path / "tags") == {"coast/a.png": a, "city/a.png": a, second: other_a}
    assert second.startswith("coast/A-")
    os.remove(a)
    assert export({other_a: ["coast"], b: ["dog"]}) == {"made": 1, "deleted": 2, "unchanged": 1}
    assert entries(tmp_path / "tags") == {second: other_a, "dog/b.png": b}
    assert not (tmp_path / "tags/city").exists()
    export({other_a: ["dog"], b: ["cat"]}, class_="dog")
    assert entries(tmp_path / "tags") == {second: other_a, "dog/A.png": other_a}


@pytest.mark.parametrize("copy", [False, True])
def test_only_what_it_made_is_deleted(export, photos, tmp_path, copy):
    a, _, b = photos
    put(tmp_path / "tags/coast/a.png", "mine")
    (tmp_path / "tags/city").mkdir()
    os.symlink(b, tmp_path / "tags/coast/my link.png")
    export({a: ["coast", "city"], b: ["coast"]}, copy=copy)
    os.remove(tmp_path / "tags/coast/b.png")
    put(tmp_path / "tags/coast/b.png", "edited")
    assert export({a: [], b: []}, copy=copy) == {"deleted": 2, "left_alone": 1}
    assert entries(tmp_path / "tags") == {"coast/a.png": b"mine", "coast/b.png": b"edited", "coast/my link.png": b}
    assert (tmp_path / "tags/city").is_dir()
    assert Path(a).read_bytes() == picture("red", 0)


def test_no_class_leads_outside_the_folder(export, photos, tmp_path):
    names = ["..", ".", "../../up", "/abs", "a/b", "a_b", "a\\b", links.RECORDS, "猫" * 200, "猫" * 201, "nul\0", " "]
    assert export({photos[0]: names}, tmp_path / "in/tags") == {"made": len(names)}
    made = [path for path in tmp_path.rglob("*") if path.is_symlink()]
    assert [path.parent.parent for path in made] == [tmp_path / "in/tags"] * len(names)
    assert export({photos[0]: []}, tmp_path / "in/tags") == {"deleted": len(names)}

    (tmp_path / "elsewhere").mkdir()
    os.symlink(tmp_path / "elsewhere", tmp_path / "in/tags/coast")
    with pytest.raises(fuzzydist.FuzzydistError, match="is a link or a file"):
        export({photos[0]: ["coast"]}, tmp_path / "in/tags")
    for folder, tag in ((tmp_path / "photos/tags", "coast"), (tmp_path, "photos")):
        with pytest.raises(fuzzydist.UsageError, match="would take its links for new images"):
            export({photos[0]: [tag]}, folder)


def test_copies_come_from_anywhere_and_follow_their_images(export, photos, place, tmp_path):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("deep/z.png", picture("blue", 0))
    pq.write_table(pa.table({"image": [{"bytes": picture("green", 0), "path": None}]}), table := io.BytesIO())
    inside = [
        put(f"{place}/a.zip", archive.getvalue()) + "#deep/z.png",
        put(f"{place}/b.parquet", table.getvalue()) + "#1",
    ]
    tags, folder, store = dict.fromkeys([photos[0], *inside], ("coast",)), f"{place}/copies", storage(place)

    def copies():
        return {name: store.read(f"{folder}/coast/{name}") for name, _ in store.children(f"{folder}/coast")}

    with pytest.raises(fuzzydist.FuzzydistError, match="dd --copy"):
        export(dict.fromkeys(inside, ("coast",)), folder)
    assert export(tags, folder, copy=True) == {"made": 3}
    assert copies() == {"a.png": picture("red", 0), "z.png": picture("blue", 0), "1.png": picture("green", 0)}
    assert export(tags, folder, copy=True) == {"unchanged": 3}
    put(photos[0], picture("red", 9))
    export({photos[0]: ["coast"]}, folder, version="2", copy=True)
    assert copies() == {"a.png": picture("red", 9)}


def test_a_copy_outlasts_its_images_failure_and_keeps_its_permissions(export, photos, tmp_path):
    a, _, b = photos
    os.chmod(a, 0o600)
    export({a: ["coast"], b: ["coast"]}, copy=True)
    assert (tmp_path / "tags/coast/a.png").stat().st_mode & 0o777 == 0o600
    os.remove(b)
    for copy in (True, False):
        assert export({a: None, b: ["coast"]}, version="2", copy=copy) == {"unchanged": 1, "no_file": 1}
    assert entries(tmp_path / "tags") == {"coast/a.png": picture("red", 0), "coast/b.png": picture("red", 2)}


def test_an_export_that_was_stopped_leaves_nothing_behind(export, photos, tmp_path, monkeypatch):
    def stop_at_the_last(target, path, real=os.symlink):
        if target == photos[2]:
            raise KeyboardInterrupt
        real(target, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "symlink", stop_at_the_last)
        export(dict.fromkeys(photos, ("coast",)))
    assert export({photos[0]: ["coast"], photos[2]: ["coast"]}, copy=True) == {"made": 2, "deleted": 2}
    assert entries(tmp_path / "tags") == {"coast/a.png": picture("red", 0), "coast/b.png": picture("red", 2)}
