"""Which members of a tar are images, and which labels they get."""

import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fuzzydist.sources.listing import LISTING
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from tests.support.collections import put
from tests.support.listings import contents_of, labels_of, listed, opened, tar_of

SAMPLES = {
    "each dotted name has its own sidecar": (
        [("cam.0.jpg", b"a"), ("cam.0.cls", b"sea"), ("cam.1.jpg", b"b"), ("cam.1.cls", b"town"), ("cam.2.jpg", b"c")],
        {"cam.0.jpg": ["sea"], "cam.1.jpg": ["town"], "cam.2.jpg": []},
    ),
    "a sidecar is named after the whole file": (
        [("a.1.jpg", b"a"), ("a.1.jpg.json", b'{"label": "sea"}'), ("a.2.jpg", b"b"), ("a.2.jpg.cls", b"town")],
        {"a.1.jpg": ["sea"], "a.2.jpg": ["town"]},
    ),
    "two views share one sidecar": (
        [("0.left.jpg", b"a"), ("0.right.jpg", b"b"), ("0.meta.json", b'{"label": "sea"}')],
        {"0.left.jpg": ["sea"], "0.right.jpg": ["sea"]},
    ),
    "masks are no examples": (
        [
            ("0.jpg", b"a"),
            ("0.seg.png", b"b"),
            ("0.x.png", b"c"),
            ("0.cls", b"sea"),
            ("1.rgb.jpg", b"d"),
            ("1.depth.png", b"e"),
        ],
        {"0.jpg": ["sea"], "1.rgb.jpg": []},
    ),
    "plain photos keep their dots": (
        [("p.jpg", b"a"), ("p.edited.jpg", b"b"), ("face.mask.jpg", b"c")],
        {"p.jpg": [], "p.edited.jpg": [], "face.mask.jpg": []},
    ),
    "joined shards repeat their keys": (
        [
            ("0.jpg", b"a"),
            ("0.cls", b"sea"),
            ("0.jpg", b"b"),
            ("0.cls", b"town"),
            ("1.jpg", b"c"),
            ("0.cls", b"hill"),
            ("0.png", b"d"),
        ],
        {"0.jpg#1": ["sea"], "0.jpg": ["town"], "1.jpg": [], "0.png": ["hill"]},
    ),
    "an appended copy and an appended correction": (
        [("0.jpg", b"a"), ("0.cls", b"sea"), ("1.jpg", b"b"), ("1.jpg", b"b"), ("0.cls", b"town")],
        {"0.jpg": ["town"], "1.jpg": []},
    ),
    "a number and a name are one class": (
        [
            ("0.jpg", b"a"),
            ("0.cls", b"3"),
            ("0.json", b'{"label": "sea"}'),
            ("1.jpg", b"b"),
            ("1.cls", b"town"),
            ("1.json", b'{"label": 4}'),
        ],
        {"0.jpg": ["sea"], "1.jpg": ["town"]},
    ),
}


@pytest.mark.parametrize("case", SAMPLES)
def test_each_image_gets_the_labels_of_its_own_sample(tmp_path, case):
    members, expected = SAMPLES[case]
    assert labels_of(put(tmp_path / "shard.tar", tar_of(members))) == expected


def test_both_images_of_a_repeated_name_are_read(tmp_path):
    tar = put(tmp_path / "shard.tar", tar_of([("0.jpg", b"first"), ("0.jpg", b"second")]))
    assert contents_of(tar) == {"0.jpg#1": b"first", "0.jpg": b"second"}


def test_a_link_is_read_as_its_target_or_else_counted(tmp_path):
    members = {
        "sea/early.jpg": (tarfile.SYMTYPE, "../all/1.jpg"),
        "all/1.jpg": b"photo",
        "town/1.jpg": (tarfile.LNKTYPE, "./all/1.jpg"),
        "town/outside.jpg": (tarfile.SYMTYPE, "/photos/2.jpg"),
        "town/loop.jpg": (tarfile.SYMTYPE, "loop.jpg"),
        "0.cls": b"sea",
    }
    tar = put(tmp_path / "shard.tar", tar_of(members))
    assert contents_of(tar) == dict.fromkeys(("sea/early.jpg", "all/1.jpg", "town/1.jpg"), b"photo")
    listed(source := opened(tar))
    assert source.passed_over == {"links": 2, ".cls": 1}


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.DIRTYPE])
@pytest.mark.parametrize("size", [10**12, 2**70, -1024])
def test_a_header_that_claims_too_much_gives_an_error_row(tmp_path, kind, size):
    header = tarfile.TarInfo("huge.jpg")
    header.type, header.size = kind, size
    tar = put(tmp_path / "a.tar", tar_of({"0.jpg": b"a"})[:1024] + header.tobuf(tarfile.GNU_FORMAT) + b"x" * 4096)
    assert {row["uri"]: row["error_kind"] for row in listed(opened(tar))} == {f"{tar}#0.jpg": None, tar: "damaged"}


def test_a_deeply_nested_sidecar_fails_only_its_image(tmp_path):
    members = {"0.jpg": b"a", "0.json": b"[" * 500_000, "1.jpg": b"b", "1.json": b" " * 2_000_000}
    source = opened(put(tmp_path / "shard.tar", tar_of(members)))
    assert [(row["id"], row["error_kind"]) for row in listed(source)] == [("0", "too_large"), ("1", None)]
    assert source.passed_over == {".json": 1, "sidecars above 1 MB": 1}


@pytest.mark.parametrize(("name", "is_kept"), [("0.jpg", True), ("cam.0.jpg", False)])
def test_the_first_releases_listing_is_kept_unless_it_may_be_wrong(tmp_path, name, is_kept):
    source = opened(tar := put(tmp_path / "a.tar", tar_of({f"sea/{name}": b"a"})))
    [row] = listed(source)
    notes = json.dumps([storage(tar).stat(tar).version, 2, True])
    earlier = pa.Table.from_pylist([row | {"source_labels": [], "id": "cached"}], LISTING).drop(["none_of_these"])
    pq.write_table(earlier.replace_schema_metadata({"tar": notes}), tmp_path / digest(tar.encode()))
    source.cache = MemberCache(str(tmp_path))
    [row] = listed(source)
    assert (row["id"] == "cached", row["source_labels"]) == (is_kept, ["sea"])
