"""`export`: its formats, and the choice of rows, classes and columns."""

import csv
import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest

import fuzzydist
from fuzzydist import UsageError
from fuzzydist.commands import export
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.tables import shards
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.table import Table
from tests.support.collections import rows
from tests.support.commands import command
from tests.support.results import results_of, scored_rows

ODD = "=x > y, z"
CLASSES = [ODD, "ant", "bee", "cat", "dog"]


def scored(by_uri, classes=CLASSES, model="one"):
    """A negative score rules its class out. None makes the row a failed one."""
    scores = np.array([each for each in by_uri.values() if each])
    errors = [None if each else "empty" for each in by_uri.values()]
    keys = {"uri": list(by_uri), "error": errors, "error_kind": errors}
    return scored_rows(keys, classes, np.abs(scores), scores > 0, model)


@pytest.fixture
def results(tmp_path):
    first = {
        "many": [0.875, 0.125, 0.5, 0.875, 0.25],
        "failed": None,
        "one": [-0.01, -0.03, 0.75, -0.02, -0.5],
    }
    older = scored({"none": [-0.125, -0.25], "old": [0.5, -0.125]}, ["cat", "dog"], "older")
    return results_of(tmp_path, scored(first), older)


@pytest.fixture
def exported(results, tmp_path):
    """Export in all three formats, check that they agree, and return the rows by `uri`."""

    def export(**options):
        summaries = [fuzzydist.export(results, tmp_path / f"a.{end}", **options) for end in ("jsonl", "csv", "parquet")]
        found = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
        assert [summary.rows for summary in summaries] == [len(found)] * 3
        assert pq.read_table(tmp_path / "a.parquet").to_pylist(maps_as_pydicts="strict") == found
        with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
            for cells, row in zip(csv.DictReader(file), found, strict=True):
                assert list(cells) == list(row)
                assert json.loads(cells.get("scores") or "null") == row.get("scores")
                assert not any(cell.startswith("=") for cell in cells.values())
        return {row["uri"]: row for row in found}

    return export


def test_every_format_holds_the_tables_rows(results, exported):
    assert exported() == exported(top=5) == rows(results)


def test_no_csv_cell_is_a_formula(tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'plain, "é" ≫\nx']
    results = results_of(tmp_path, [{"uri": text, "label": text, "labels": [text]} for text in texts])
    fuzzydist.export(results, tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        exported = list(csv.DictReader(file))
    assert [row["label"] for row in exported] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "'\t'=1", "' =1", texts[-1]]
    assert [json.loads(row["labels"]) for row in exported] == [[text] for text in texts]


def test_top_keeps_the_best_classes_and_every_tag(results, exported):
    found, whole = exported(top=2), rows(results)
    assert {uri: (row["ranking"], row["possible"], list(row["scores"] or ())) for uri, row in found.items()} == {
        "many": (f"{ODD} ≡ cat", [ODD, "cat"], [ODD, "cat"]),
        "failed": (None, None, []),
        "one": ("bee, × dog", ["bee"], ["bee", "dog"]),
        "none": ("× cat, dog", [], ["dog", "cat"]),
        "old": ("cat, × dog", ["cat"], ["cat", "dog"]),
    }
    assert found["many"]["labels"] == [ODD, "cat", "bee", "dog"]
    assert found["failed"] == whole["failed"]
    for column in ("scores", "confidences"):
        assert found["one"][column] == {name: whole["one"][column][name] for name in ("bee", "dog")}


def test_class_keeps_the_tagged_images_and_narrows_them_to_these_classes(exported):
    found = exported(class_="cat, dog")
    assert {uri: (row["ranking"], row["scores"]) for uri, row in found.items()} == {
        "many": ("cat > dog", {"cat": 0.875, "dog": 0.25}),
        "old": ("cat, × dog", {"cat": 0.5, "dog": 0.125}),
    }
    assert (found["many"]["label"], found["many"]["possible"]) == (ODD, ["cat", "dog"])
    assert exported(class_=[ODD, "bee"])["many"]["ranking"] == f"{ODD} > bee"
    assert list(exported(class_=ODD)) == ["many"]
    assert exported(class_="ant") == {}
    assert exported(class_="ant,bee,dog", top=1, columns="uri,scores") == {
        "many": {"uri": "many", "scores": {"bee": 0.5}},
        "one": {"uri": "one", "scores": {"bee": 0.75}},
    }


def test_columns_come_in_the_given_order_and_no_others_are_read(exported, monkeypatch):
    read, conformed = set(), shards._conformed
    monkeypatch.setattr(shards, "_conformed", lambda rows, columns: read.update(columns) or conformed(rows, columns))
    assert list(exported(columns=["possible", "uri"], top=1)["many"].items()) == [("possible", [ODD]), ("uri", "many")]
    assert read == {"uri", "possible", "error"}  # the last tells which rows are of videos
    assert exported(columns="uri,ranking", top=1)["one"] == {"uri": "one", "ranking": "bee"}


def test_since_reports_the_images_that_lose_a_chosen_class(results, exported):
    table = Table(results)
    known = table.version
    later = {"many": [0.875, -0.125, -0.125], "one": [-0.125, 0.5, -0.125], "new": [0.5, 0.125, 0.125], "none": None}
    Writer(table).commit(
        [Change([shards.write_shard(results, scored(later, ["ant", "bee", "dog"], "two"))], table.shards())]
    )

    def changes(**options):
        return {uri: tuple(row.values()) for uri, row in exported(since=known, columns="uri,scores", **options).items()}

    assert changes(class_="cat") == {"many": ("changed", "many", {}), "old": ("removed", "old", None)}
    assert changes(class_="ant,dog", top=1) == {
        "many": ("changed", "many", {"ant": 0.875}),
        "new": ("new", "new", {"ant": 0.5}),
    }
    assert set(changes(top=1)) == {"many", "new", "none", "old", "failed"}
    summary = fuzzydist.export(results, f"{results}.csv", since=known, class_="cat")
    assert summary.changes == {"new": 0, "changed": 1, "removed": 1}
    assert list(exported(since=0, class_="bee")) == ["one"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_": "cat,DOG"}, "has no class 'DOG'. Did you mean 'dog'?"),
        ({"columns": "uri,score"}, "has no column 'score'. Did you mean 'scores'?"),
        ({"class_": ","}, "--class is empty"),
        ({"top": 0}, "--top"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(results, tmp_path, options, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        fuzzydist.export(results, tmp_path / "a.csv", **options)
    assert not (tmp_path / "a.csv").exists()


def test_an_index_has_columns_and_no_classes(tmp_path):
    index = Table.create(f"{tmp_path}/index", "index", new_recipe()).location
    fuzzydist.export(index, tmp_path / "a.csv", columns="uri,width")
    assert (tmp_path / "a.csv").read_text("utf-8-sig") == "uri,width\n"
    with pytest.raises(UsageError, match="is an index, which has no classes"):
        fuzzydist.export(index, tmp_path / "a.csv", top=1)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_a_file_that_would_be_huge_gets_a_hint(tmp_path, monkeypatch, caplog, ending):
    scores, names = np.random.default_rng(0).random((400, 60)), [f"class-{number:02}" for number in range(60)]
    results = results_of(tmp_path, scored_rows({"uri": list(map(str, range(400)))}, names, scores, scores > 0.9))
    file = tmp_path / f"a.{ending}"
    fuzzydist.export(results, file)
    size = file.stat().st_size
    for limit, options, is_hinted in ((2, {}, False), (0.6, {}, True), (0.6, {"top": 2}, False)):
        caplog.clear()
        monkeypatch.setattr(export, "HUGE_BYTES", limit * size)
        fuzzydist.export(results, file, **options)
        assert ("To make it smaller, give --top N" in caplog.text) == is_hinted


def test_the_command_takes_all_three_flags(results, tmp_path):
    command("export", results, tmp_path / "a.csv", "--top=1", "--class", ODD, "--class=bee", "--columns=uri,ranking")
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines() == ["uri,ranking", f'many,"\'{ODD}"', "one,bee"]
