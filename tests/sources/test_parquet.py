"""Parquet files of images, and folders of Parquet parts."""

import os
import time

import pyarrow as pa
import pytest

from fuzzydist import FuzzydistError
from fuzzydist.sources.labels.files import read_label_file
from fuzzydist.sources.reading import ImageReader
from fuzzydist.storage import spool
from tests.support.collections import put
from tests.support.listings import contents_of, labels_of, listed, opened, parquet_of, tar_of

CLASSES = {"names": ["sea", "town"], "_type": "ClassLabel"}


def images(*names):
    return [{"bytes": f"image {number}".encode(), "path": name} for number, name in enumerate(names)]


@pytest.fixture(autouse=True)
def spool_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv(spool.VARIABLE, str(folder := tmp_path_factory.mktemp("spool")))
    return folder


@pytest.mark.parametrize("rows_per_group", [1, 2, 100])
def test_rows_are_named_after_their_files_and_get_the_names_of_their_classes(place, rows_per_group):
    columns = {"image": images("a.jpg", "b.jpg", "c.jpg"), "label": [1, 0, -1]}
    data = parquet_of(columns, {"image": {"_type": "Image"}, "label": CLASSES}, row_group_size=rows_per_group)
    file = put(f"{place}/set/data/train-0.parquet", data)
    assert contents_of(file) == {"a.jpg": b"image 0", "b.jpg": b"image 1", "c.jpg": b"image 2"}
    assert labels_of(f"{place}/set", file) == {"a.jpg": ["town"], "b.jpg": ["sea"], "c.jpg": []}


@pytest.mark.parametrize("names", [(None, None), ("a.jpg", "a.jpg")])
def test_rows_without_distinct_names_are_numbered(tmp_path, names):
    file = put(tmp_path / "a.parquet", parquet_of({"img": images(*names), "id": [7, 8], "Label": ["x", " y"]}))
    assert [(row["uri"], row["id"], row["source_labels"]) for row in listed(opened(file))] == [
        (f"{file}#1", "7", ["x"]),
        (f"{file}#2", "8", ["y"]),
    ]


@pytest.mark.parametrize(
    ("column", "cells", "feature"),
    [
        ("labels", [[1, 0], []], {"feature": CLASSES, "_type": "Sequence"}),
        ("tags", [[1, 0], []], [CLASSES]),
        (
            "objects",
            [{"box": [[1], [2]], "kind": [1, 0]}, {"box": [], "kind": []}],
            {"feature": {"kind": CLASSES}, "_type": "Sequence"},
        ),
        (
            "objects",
            [[{"box": 1, "kind": 1}, {"box": 2, "kind": 0}], []],
            {"feature": {"kind": CLASSES}, "_type": "List"},
        ),
    ],
)
def test_lists_of_classes_and_of_objects(tmp_path, column, cells, feature):
    file = put(tmp_path / "a.parquet", parquet_of({"image": images("a", "b"), column: cells}, {column: feature}))
    assert labels_of(file) == {"a": ["sea", "town"], "b": None}


def test_plain_bytes_are_images_unless_the_table_is_a_manifest(tmp_path):
    file = put(tmp_path / "a.parquet", parquet_of({"path": ["x/1.jpg"], "content": [b"inside"]}))
    assert contents_of(file) == {"x/1.jpg": b"inside"}
    photo = put(tmp_path / "x/1.jpg", b"outside")
    assert [row["uri"] for row in listed(opened(file))] == [photo]


def test_a_row_without_bytes_is_read_from_its_path(tmp_path):
    rows = [{"bytes": None, "path": put(tmp_path / "1.jpg", b"photo")}, {"bytes": None, "path": "gone.jpg"}, None]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    found = contents_of(put(tmp_path / "a.parquet", parquet_of({"image": pa.array(rows, kind)})))
    assert (found["1"], found["2"].kind, found["3"].kind) == (b"photo", "missing", "empty")


def test_damage_and_a_change_during_the_run_give_errors(tmp_path):
    data = parquet_of({"image": images("a", "b")})
    rows = listed(opened(file := put(tmp_path / "set/a.parquet", data)))
    put(file, data[:-30])
    assert {content.kind for content in ImageReader().read_listed(rows)} == {"unavailable"}
    assert [(row["uri"], row["error_kind"]) for row in listed(opened(tmp_path / "set"))] == [(file, "damaged")]
    put(file, data[:4] + b"\xff" * 20 + data[24:])
    assert {content.kind for content in contents_of(file).values()} == {"damaged"}


def test_the_spool_survives_a_killed_writer_and_stays_small(spool_folder, monkeypatch):
    schema = pa.schema({"value": pa.binary()})

    def batches(value, fails=False):
        yield pa.record_batch([[value * 1000]], schema=schema)
        if fails:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        spool.spooled("a", schema, batches(b"x", fails=True))
    for offered in (b"y", b"z"):
        assert spool.spooled("a", schema, batches(offered))["value"].to_pylist() == [b"y" * 1000]
    monkeypatch.setattr(spool, "KEPT_BYTES", 3000)
    for name in "bcdefghij":
        spool.spooled(name, schema, batches(b"x"))
    assert len(os.listdir(spool_folder)) <= 4


def test_what_a_killed_worker_has_spooled_goes_after_a_day(spool_folder):
    for name, hours in {"old.spooled": 25, "recent.spooled": 23, "other": 25}.items():
        os.utime(put(spool_folder / name, "x"), (time.time() - hours * 3600,) * 2)
    spool.trim_spool()
    assert sorted(os.listdir(spool_folder)) == ["other", "recent.spooled"]


def test_tables_without_images_are_passed_over(tmp_path):
    urls = parquet_of({"url": ["https://example.org/1.jpg"]})
    put(tmp_path / "00000.tar", tar_of({"0.jpg": b"a"}))
    for name in ("00000", "to-download"):
        put(tmp_path / f"{name}.parquet", urls)
    put(tmp_path / "sounds.parquet", parquet_of({"audio": images("a.wav")}, {"audio": {"_type": "Audio"}}))
    source = opened(tmp_path)
    assert (len(listed(source)), source.passed_over) == (1, {".parquet": 2, "URL lists": 1})


def test_a_folder_of_parts_is_one_manifest_and_one_label_file(place):
    for name in ("1", "2"):
        put(f"{place}/photos/{name}.jpg", "image")
    put(f"{place}/list/label=sea/part-0.parquet", parquet_of({"path": ["photos/1.jpg", "photos/2.jpg"], "id": [1, 2]}))
    put(f"{place}/list/label=old%20town/part-0.parquet", parquet_of({"id": [1], "path": ["photos/1.jpg"]}))
    put(f"{place}/list/_temporary/part-1.parquet", "unfinished")
    put(f"{place}/list/_SUCCESS", "")
    expected = {"1.jpg": ["old town", "sea"], "2.jpg": ["sea"]}
    assert labels_of(f"{place}/list", f"{place}/photos") == expected
    assert {each.path: sorted(each.labels) for each in read_label_file(f"{place}/list")} == {
        f"{place}/photos/{name}": labels for name, labels in expected.items()
    }


def test_a_folder_of_parts_is_one_set_of_vectors(place):
    parts = [put(f"{place}/v/{n}.parquet", parquet_of({"embedding": [[n, 0.5], [n, 1.5]]})) for n in range(2)]
    assert {row["uri"]: row["vector"] for row in listed(opened(f"{place}/v", vectors=True))} == {
        f"{part}#{row + 1}": [number, row + 0.5] for number, part in enumerate(parts) for row in range(2)
    }
    assert len(listed(opened(f"{place}/v", vectors=True, exclude="0.*"))) == 2
    put(parts[1], parquet_of({"embedding": [[1, 2]], "id": ["b"]}))
    with pytest.raises(FuzzydistError, match="has the column id"):
        opened(f"{place}/v", vectors=True)
    put(parts[0], parquet_of({"id": ["a"], "embedding": [[3, 4]]}))
    assert [row["uri"] for row in listed(opened(f"{place}/v", vectors=True))] == [f"{place}/v#a", f"{place}/v#b"]
    put(f"{place}/v/_delta_log/0.json", "{}")
    with pytest.raises(FuzzydistError, match="is a Delta table"):
        opened(f"{place}/v", vectors=True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([[0.0, 1.0, 0.0], [1.0, 0.0, 1.0]], [["1"], ["0", "2"]]),
        (['["sea", "town"]', "sea"], [["sea", "town"], ["sea"]]),
        (images("a.png", "b.png"), [[], []]),
    ],
    ids=["a place for each class", "lists as text", "masks"],
)
def test_other_forms_of_the_label_column(tmp_path, cells, expected):
    file = put(tmp_path / "a.parquet", parquet_of({"label": cells, "image": images("a", "b")}))
    assert list(labels_of(file).values()) == expected


def test_sparks_partitions_and_files_of_any_kind(tmp_path):
    data = parquet_of({"path": ["file:/1.jpg", "file:/2.html"], "content": [b"photo", b"page"]})
    for folder in ("label=sea", "_temporary/0/label=sea"):
        put(tmp_path / folder / "0.parquet", data)
    assert labels_of(tmp_path) == {"label=sea/0.parquet#file:/1.jpg": ["sea"]}
    put(tmp_path / "v/year=2023/0.parquet", parquet_of({"x": [1], "y": [2]}))
    assert [row["vector"] for row in listed(opened(tmp_path / "v", vectors=True))] == [[1, 2]]


def test_the_photos_are_taken_and_not_their_masks(tmp_path):
    masks = [{"bytes": b"mask", "path": "a.png"}]
    file = put(tmp_path / "a.parquet", parquet_of({"mask": masks, "photo": images("a.jpg")}))
    assert contents_of(file) == {"a.jpg": b"image 0"}
