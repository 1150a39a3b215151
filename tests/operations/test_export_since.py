"""`export --since`, on result tables that are written row by row."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fuzzydist
from fuzzydist import FuzzydistError, UsageError
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.revise import merge
from fuzzydist.tables.schema import RESULTS
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table
from tests.support.collections import remove


def row(uri, *labels, model="one", **more):
    tags = {"label": labels[0] if labels else None, "labels": list(labels), "scores": [("cat", len(model) / 10)]}
    return {"uri": uri, "id": f"id-{uri}", "model": model} | tags | more


def commit(table, rows, replacing=()):
    shard = write_shard(table.location, pa.Table.from_pylist(rows, RESULTS))
    Writer(table).commit([Change([shard], replacing)])
    return shard


@pytest.fixture
def table(place):
    return Table.create(f"{place}/results", "results", None)


@pytest.fixture
def since(table, tmp_path):
    def changes(version):
        summary = fuzzydist.export(table.location, tmp_path / "changes.jsonl", since=version)
        found = [json.loads(line) for line in (tmp_path / "changes.jsonl").read_text().splitlines()]
        assert (summary.rows, summary.version) == (len(found), table.version)
        assert str(summary).endswith(f"Next time: --since {table.version}")
        return {each["uri"]: (each["change"], each["labels"]) for each in found}

    return changes


def test_only_new_changed_and_removed_tags_are_exported(table, since, tmp_path):
    commit(table, [row("untouched", "cat")])
    old = [row("same", "cat", "dog", "owl"), row("other", "cat"), row("more", "cat"), row("gone", "cat"), row("broke")]
    shard = commit(table, old)
    known = table.version
    brief = commit(table, [row("came and went", "cat")])
    later = [row("same", "cat", "owl", "dog", model="second"), row("other"), row("more", "cat", "dog"), row("new", "a")]
    commit(table, [*later, row("broke", error="empty", error_kind="empty")], [shard, brief])
    assert since(known) == {
        "other": ("changed", []),
        "more": ("changed", ["cat", "dog"]),
        "broke": ("changed", []),
        "new": ("new", ["a"]),
        "gone": ("removed", None),
    }
    assert since(table.version) == {}
    assert [change for change, _ in since(0).values()] == ["new"] * 6
    summary = fuzzydist.export(table.location, tmp_path / "changes.parquet", since=known)
    assert summary.changes == {"new": 1, "changed": 3, "removed": 1}
    assert pq.read_table(tmp_path / "changes.parquet").num_rows == 5
    fuzzydist.export(table.location, tmp_path / "changes.csv", since=known)
    *_, gone = csv.DictReader((tmp_path / "changes.csv").read_text("utf-8-sig").splitlines())
    assert (gone["change"], gone["id"]) == ("removed", "id-gone")


def test_compaction_adds_nothing_until_it_makes_a_version_too_old(table, since):
    shards = [commit(table, [row(name, "cat")]) for name in "abc"]
    known = table.version
    Writer(table).commit([Change([merge(shards)], shards, alters_rows=False)])
    assert since(known) == {}
    assert since(known - 1) == {"c": ("new", ["cat"])}
    remove(shards[0].uri)
    with pytest.raises(FuzzydistError, match=f"Version {known} of .* is too old .* --since 0"):
        since(known)
    assert len(since(0)) == 3


@pytest.mark.parametrize("place", ["disk"], indirect=True)
def test_a_version_that_the_log_has_forgotten_or_not_reached_is_refused(table, since, tmp_path):
    for name in "abc":
        commit(table, [row(name)])
    table.delta.create_checkpoint()
    for version in range(3):
        Path(table.location, "_delta_log", f"{version:020}.json").unlink()
    with pytest.raises(FuzzydistError, match=r"Version 1 of .* is too old"):
        since(1)
    with pytest.raises(UsageError, match="has no version 4; its latest is 3"):
        since(4)
    assert not (tmp_path / "changes.jsonl").exists()
    assert len(since(0)) == 3
