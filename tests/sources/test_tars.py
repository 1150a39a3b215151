import pytest

import fuzzydist
from fuzzydist.execution.cluster import Cluster
from fuzzydist.sources.reading import read_image
from tests.support.collections import CHEAP, collection, counts, picture, put, rows
from tests.support.listings import tar_of

pytestmark = pytest.mark.usefixtures("in_process")


def test_tar_members_are_indexed_like_files(place, monkeypatch):
    members = {
        "000.png": picture("red", 0),
        "000.json": b'{"url": "x", "label": "007"}',
        "000.txt": b"a caption",
        "001.cls": b"3\n",
        "001.png": picture("blue", 0),
        "002.jpg": b"junk",
    }
    tar = put(f"{place}/shards/00000.tar", tar_of(members))
    put(f"{place}/shards/00000_stats.json", "{}")
    loose = put(f"{place}/shards/loose.png", picture("red", 0))
    index = f"{place}/index"
    summary = fuzzydist.index(f"{place}/shards", index, **CHEAP)
    assert (counts(summary), summary.passed_over) == ((3, 1, 0), 4)
    found = rows(index)
    assert found[f"{tar}#000.png"]["vector"] == found[loose]["vector"]
    assert [found[f"{tar}#{name}"]["source_labels"] for name in ("000.png", "001.png")] == [["007"], ["3"]]
    assert found[f"{tar}#001.png"]["id"] == "001"
    assert read_image(f"{tar}#001.png") == picture("blue", 0)

    put(tar, tar_of({"new.png": picture("grey", 0)} | members | {"001.png": picture("blue", 1)}))
    assert counts(fuzzydist.index(f"{place}/shards", index)) == (2, 0, 3)
    monkeypatch.setattr(Cluster, "map", None)  # a finished tar is not read again
    assert counts(fuzzydist.index(f"{place}/shards", index)) == (0, 0, 5)


@pytest.mark.parametrize("into_second_member", [0, 100, 600])
def test_a_truncated_tar_keeps_its_whole_members_and_prunes_nothing(tmp_path, into_second_member):
    first = picture("red", 0)
    whole = tar_of({"red/0.png": first, "blue/1.png": picture("blue", 0)})
    cut = whole[: 512 + -(-len(first) // 512) * 512 + into_second_member]
    tar, index = put(tmp_path / "photos.tar", cut), tmp_path / "index"
    assert fuzzydist.index(tar, index, **CHEAP).failures == {"damaged": 1}
    assert set(rows(index)) == {tar, f"{tar}#red/0.png"}
    put(tar, whole)
    assert counts(fuzzydist.index(tar, index)) == (1, 0, 1)
    assert sorted(row["source_labels"] for row in rows(index).values()) == [["blue"], ["red"]]
    put(tar, cut)
    assert fuzzydist.index(tar, index, prune=True).removed == 0


def test_a_mended_tar_leaves_no_error_row_in_the_results(tmp_path):
    whole = tar_of({"0.png": picture("red", 20), "1.png": picture("blue", 20)})
    tar = put(tmp_path / "photos/0.tar", whole[:600])
    loose = put(tmp_path / "photos/loose.png", picture("red", 21))
    job = {"train": collection(tmp_path / "examples", 3), "input": tmp_path / "photos", "out": tmp_path / "out"}
    fuzzydist.run(**job, **CHEAP)
    assert tar in rows(tmp_path / "out/results")
    put(tar, whole)
    fuzzydist.run(**job)
    assert rows(tmp_path / "out/results").keys() == {loose, f"{tar}#0.png", f"{tar}#1.png"}
