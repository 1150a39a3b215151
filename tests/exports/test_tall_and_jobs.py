"""A row for each image and tag, and the exports of a job."""

import csv
import json
import os

import pyarrow.parquet as pq
import pytest

import fuzzydist
from tests.support.collections import CHEAP, collection, picture, put, rows
from tests.support.commands import command_line
from tests.support.results import tagged_results

TAGS = {"/a.jpg": ["cat", "dog", "=sum(1)"], "/b.jpg": [], "/c.jpg": None, "/d.jpg": ["dog"]}


def tall(results, tmp_path, **options):
    summary = fuzzydist.export(results, tmp_path / "tall.parquet", tall=True, **options)
    found = pq.read_table(tmp_path / "tall.parquet")
    assert summary.rows == len(found)
    return found


def pairs(table):
    return [(row["uri"], row["tag"]) for row in table.to_pylist()]


def test_a_tall_file_has_each_tag_with_its_score(tmp_path):
    results = tagged_results(tmp_path, TAGS)
    assert tall(results, tmp_path).to_pylist() == [
        {"uri": uri, "tag": tag, "score": row["scores"][tag], "confidence": row["confidences"][tag]}
        | {"tagged_by": "model", "id": None}
        for uri, row in rows(results).items()
        for tag in row["labels"] or ()
    ]
    assert pairs(tall(results, tmp_path, top=1)) == [("/a.jpg", "=sum(1)"), ("/d.jpg", "dog")]
    assert pairs(tall(results, tmp_path, class_="cat,dog", top=1)) == [("/a.jpg", "cat"), ("/d.jpg", "dog")]
    assert tall(results, tmp_path, columns="tag,model", class_="cat").to_pylist() == [{"tag": "cat", "model": "one"}]
    assert not len(tall(results, tmp_path, unsure=True))
    assert sorted(pairs(tall(results, tmp_path, since=0)), key=str)[3:5] == [("/b.jpg", None), ("/c.jpg", None)]
    fuzzydist.export(results, tmp_path / "tall.csv", tall=True)
    with (tmp_path / "tall.csv").open(encoding="utf-8-sig") as file:
        assert [row["tag"] for row in csv.DictReader(file)] == ["'=sum(1)", "cat", "dog", "dog"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Nothing to export"),
        ("--tall --xmp", "--tall needs FILE"),
        ("a.csv --copy", "--copy needs --links"),
        ("a.csv --xmp-name NAME.xmp", "--xmp-name needs --xmp"),
        ("--xmp --since 0", "do not go with --xmp"),
        ("a.csv --tall --columns scores", "Did you mean 'score'"),
        ("--links s3://bucket/tags", "S3 has no links"),
        ("--xmp --class cow", "has no class 'cow'"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(tmp_path, flags, message):
    with command_line(tmp_path) as run:
        assert message in run(f"fuzzydist export {tagged_results(tmp_path, TAGS)} {flags}", 2)


def test_no_export_overwrites_the_manifest_that_its_table_was_made_from(tmp_path):
    manifest = put(tmp_path.resolve() / "photos.csv", "path\n/a.jpg\n")
    with pytest.raises(fuzzydist.UsageError, match="is the source of the images"):
        fuzzydist.export(tagged_results(tmp_path, TAGS, source=manifest), manifest)


def test_a_job_exports_after_each_run(in_process, tmp_path):
    collection(tmp_path / "examples", 6, ["red", "blue"])
    collection(tmp_path / "photos", 1, ["red", "blue"], first=100)
    keys = {
        "train": "examples",
        "input": "photos",
        "out": "out",
        "xmp": True,
        "links": "tags",
        "export": "tags.parquet",
    }
    job = put(tmp_path / "job.yaml", json.dumps(keys | {"tall": True} | CHEAP))
    for wrong, message in (({"links": tmp_path / "photos/tags"}, "new images"), ({"export": "a.txt"}, "the format")):
        with pytest.raises(fuzzydist.UsageError, match=message):
            fuzzydist.run(job, **wrong)
    fuzzydist.run(job, dry_run=True)
    assert sorted(os.listdir(tmp_path)) == ["examples", "job.yaml", "photos"]

    assert "Sidecars: 2 written" in str(fuzzydist.run(job))
    put(tmp_path / "photos/red/100.png", picture("blue", 101))
    second = fuzzydist.run(job)
    assert (second.index.seen, second.export.sidecars["written"], second.export.links["deleted"]) == (2, 1, 1)
    assert pq.read_table(tmp_path / "tags.parquet")["tag"].to_pylist() == ["blue", "blue"]
    assert len(os.listdir(tmp_path / "tags/blue")) == 2
    assert "<rdf:li>blue</rdf:li>" in (tmp_path / "photos/red/100.png.xmp").read_text()
    with pytest.raises(fuzzydist.UsageError, match="new images"):
        fuzzydist.export(tmp_path / "out/results", links=tmp_path / "examples")
    with pytest.raises(fuzzydist.UsageError, match="Leave out --xmp"):
        fuzzydist.run(input=tmp_path / "photos", out=tmp_path / "other", xmp=True)
