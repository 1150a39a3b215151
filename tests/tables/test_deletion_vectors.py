"""Tables that allow deletion vectors hold the same rows as those that do not, for fuzzydist and for other readers."""

import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fuzzydist
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.execution import sync
from fuzzydist.sources.listing import LISTING, table_of
from fuzzydist.tables import revise as revising
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.delta.deletion_vectors import MOST_DELETED
from fuzzydist.tables.plan import Revision
from fuzzydist.tables.revise import revise
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.shards import read_shard_rows, write_shard
from fuzzydist.tables.sweep import held_bytes
from fuzzydist.tables.table import Table
from tests.release.recordings import exported, jobs
from tests.support.collections import CHEAP, assert_same_rows, collection, picture, put, rows
from tests.support.commands import command
from tests.support.days import pass_a_day

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def in_tiny_shards_too(monkeypatch):
    monkeypatch.setattr(revising, "_DELETED_SHARES", (0.6, 0.6))


def table_of_numbers(location, count, width=0, allowed=True):
    table = Table.create(str(location), "index", new_recipe())
    table.allow_deletion_vectors(allowed)
    uris, chance = list(map(str, range(count))), np.random.default_rng(0)
    errors = [None if number % 7 else "junk" for number in range(count)]
    content = table_of(INDEX, count, {"uri": uris, "error": errors, "local": [chance.bytes(width) for _ in uris]})
    Writer(table).commit([Change([write_shard(table.location, content)])])
    return table


def dropping(shard, *uris, deletion_vectors=True):
    revision = Revision(shard, drop=pa.table({"uri": list(map(str, uris))}))
    return Change(revise(revision, [], deletion_vectors)[0], [shard])


def outside(location):
    return pl.scan_delta(str(location), storage_options={"allow_http": "true"})


def has_deletion_vectors(location):
    return any(shard.deleted for shard in Table(str(location)).shards())


def test_the_longest_deletion_vector_is_read_by_deltalake_and_polars(tmp_path, in_tiny_shards_too):
    table = table_of_numbers(tmp_path, 1 << 16)
    deleted = np.array([0, *range(65535 - 2 * (MOST_DELETED - 2), 65536, 2)])
    Writer(table).commit([dropping(table.shards()[0], *deleted)])
    [shard], [mask] = table.shards(), pa.table(table.delta.deletion_vectors().read_all())["selection_vector"]
    assert (
        shard.deleted.rows(shard.table).tolist() == np.flatnonzero(~np.array(mask.as_py())).tolist() == deleted.tolist()
    )
    assert outside(tmp_path).select("uri").collect()["uri"].to_list() == table.to_arrow()["uri"].to_pylist()
    [rewritten] = dropping(shard, 1).add
    assert (rewritten.deleted, rewritten.rows) == (None, (1 << 16) - MOST_DELETED - 1)


ACTIONS = st.dictionaries(st.integers(0, 299).map(str), st.sampled_from(["redo", "edit", "drop"]), max_size=9)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(ACTIONS, min_size=2, max_size=5), st.sampled_from([0, 2000]))
def test_revisions_leave_what_a_dictionary_holds_at_every_commit(nights, width):
    with tempfile.TemporaryDirectory() as folder:
        table = table_of_numbers(folder, 300, width)
        expected, writer = rows(folder), Writer(table)
        for actions in nights:
            for shard, keys in list(table.scan(["uri"])):
                here = {uri: actions[uri] for uri in keys["uri"].to_pylist() if uri in actions}
                redo, edit, drop = ([uri for uri in here if here[uri] == each] for each in ("redo", "edit", "drop"))
                if not here:
                    continue
                redone, dropped = (table_of(LISTING, len(uris), {"uri": uris}) for uris in (redo, drop))
                marks = pa.table({"uri": pa.array(edit, pa.string()), "gone_at": pa.repeat(0, len(edit))})
                kept, apart = revise(Revision(shard, redone, marks, dropped), [redone] if redo else [], True)
                assert writer.commit([Change([*kept, *apart], [shard])]) == [True]
                assert sum(each.rows for each in apart) == len(redo)
                epoch = pa.scalar(0, INDEX.field("gone_at").type).as_py()
                expected |= {uri: expected[uri] | {"gone_at": epoch} for uri in edit}
                expected = {uri: row for uri, row in expected.items() if uri not in drop}
                assert rows(folder) == expected
        present = {uri for uri, row in expected.items() if not (row["error"] or row["gone_at"])}
        assert table.count_readable() == len(present)
        found = outside(folder).filter(pl.col("error").is_null(), pl.col("gone_at").is_null()).collect()
        assert sorted(found["uri"]) == sorted(present)
        for shard, whole in table.scan(["uri", "local"]):
            some = np.flatnonzero(np.arange(shard.rows) % 50 != 1)
            assert pa.concat_tables(read_shard_rows(shard, some, ["uri", "local"])) == whole.take(some)


def test_of_two_writers_that_delete_from_one_file_the_later_plans_again(place):
    table = table_of_numbers(f"{place}/t", 200)
    Writer(table).commit([dropping(table.shards()[0], 0)])
    first, second, [shard] = Writer(table), Writer(Table(table.location)), table.shards()
    assert first.commit([dropping(shard, 1)]) == [True]
    assert second.commit([dropping(shard, 2)]) == [False]
    assert second.commit([dropping(second.table.shards()[0], 2)]) == [True]
    assert [each.name for each in second.table.shards()] == [shard.name]
    assert rows(table.location).keys() == set(outside(table.location).collect()["uri"]) == set(map(str, range(3, 200)))


def test_no_table_has_a_deletion_vector_without_the_property_by_which_daft_refuses_it(tmp_path):
    table = table_of_numbers(tmp_path, 200)
    stale = Table(table.location)
    Writer(table).commit([dropping(table.shards()[0], 0)])
    stale.allow_deletion_vectors(False)
    assert (stale.allows_deletion_vectors, Table(table.location).format) == (True, 2)

    writer = Writer(table)
    assert not fuzzydist.compact(tmp_path, deletion_vectors=False).deletion_vectors
    assert (has_deletion_vectors(tmp_path), len(rows(tmp_path)), Table(table.location).format) == (False, 199, 1)
    assert writer.commit([dropping(Table(table.location).shards()[0], 1)]) == [False]


def test_checkpoints_are_written_and_keep_deletion_vectors(tmp_path):
    table = table_of_numbers(tmp_path, 1000)
    for number in range(20):
        Writer(table).commit([dropping(table.shards()[0], number)])
    for version in range(19):
        (tmp_path / f"_delta_log/{version:020}.json").unlink()
    assert rows(tmp_path).keys() == set(outside(tmp_path).collect()["uri"]) == set(map(str, range(20, 1000)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("changed", "this deletion vector of the table is damaged"),
        ("gone", "this deletion vector of the table is missing"),
        ("foreign", "files that another program wrote"),
    ],
)
def test_a_deletion_vector_that_cannot_be_read_is_never_ignored(tmp_path, damage, message):
    table = table_of_numbers(tmp_path, 200)
    Writer(table).commit([dropping(table.shards()[0], 77)])
    [file], entry = tmp_path.glob("*.bin"), tmp_path / f"_delta_log/{table.version:020}.json"
    match damage:
        case "changed":
            file.write_bytes(file.read_bytes().replace(bytes([77, 0]), bytes([78, 0])))
        case "gone":
            file.unlink()
        case "foreign":
            entry.write_text(entry.read_text().replace('"offset": 1', '"offset": 43'))
    with pytest.raises(fuzzydist.FuzzydistError, match=message):
        Table(str(tmp_path)).to_arrow()


def test_a_month_of_small_changes_writes_and_keeps_little(tmp_path):
    table = table_of_numbers(tmp_path, 1000, 8000)
    [shard] = table.shards()
    for night in range(30):
        pass_a_day(tmp_path)
        Writer(table).commit([dropping(table.shards()[0], night)])
        fuzzydist.compact(tmp_path)
    assert [path.name for path in tmp_path.glob("*.parquet")] == [shard.name]
    assert len(list(tmp_path.glob("*.bin"))) == 9
    assert len(outside(tmp_path).collect()) == len(rows(tmp_path, table.version - 8)) - 8 == 970
    assert shard.size < held_bytes(str(tmp_path)) < 1.05 * shard.size


def test_a_job_gives_the_same_with_them_as_without(tmp_path, in_tiny_shards_too):
    photos, examples = Path(collection(tmp_path / "photos", 20, first=50)), collection(tmp_path / "examples", 12)
    plain, marked = tmp_path / "plain", tmp_path / "marked"
    tables = ("train-index", "index", "results")

    def run_both(**options):
        summaries = [fuzzydist.run(train=examples, input=photos, out=out, **CHEAP | options) for out in (plain, marked)]
        assert len({(each.train.model, each.index.moved, each.index.reused) for each in summaries}) == 1
        for name in tables:
            found, expected = (rows(out / name) for out in (marked, plain))
            for row in (*found.values(), *expected.values()):
                row["gone_at"] = bool(row["gone_at"])
            assert_same_rows(found, expected)
            assert sorted(outside(marked / name).collect()["uri"]) == sorted(expected)
        return summaries

    first = run_both()
    for name in tables:
        fuzzydist.compact(marked / name, deletion_vectors=True)
    put(photos / "red/50.png", picture("blue", 900))
    (photos / "red/51.png").unlink()
    (photos / "red/52.png").rename(photos / "blue/moved.png")
    second = run_both()
    assert second[1].index.bytes_rewritten < second[0].index.bytes_rewritten / 3
    changes = [
        fuzzydist.export(out / "results", tmp_path / "changes.csv", since=each.classify.version).changes
        for out, each in zip((plain, marked), first, strict=True)
    ]
    assert changes[0] == changes[1]
    assert changes[1]["removed"] == 2
    hits = [fuzzydist.search(out / "index", like=photos / "green/60.png").matches for out in (plain, marked)]
    assert hits[0] == hits[1]
    # Known bytes, training and scoring all find rows by their numbers in shards that have lost some.
    shutil.copy(photos / "red/69.png", photos / "red/copy.png")
    put(f"{examples}/red/0.png", picture("red", 901))
    assert run_both(prune=True)[1].index.reused == 1
    assert has_deletion_vectors(marked / "train-index")
    assert has_deletion_vectors(marked / "index")
    run_both(size=48, reindex=True)
    assert Table(str(marked / "index")).allows_deletion_vectors


def test_new_labels_leave_the_other_rows_in_their_file(tmp_path):
    uris = [put(tmp_path / f"{number}.png", picture("red", number)) for number in range(60)]
    manifest, index = put(tmp_path / "list.csv", "path,label\n" + "".join(f"{uri},a\n" for uri in uris)), tmp_path / "i"
    fuzzydist.index(manifest, index, **CHEAP)
    fuzzydist.compact(index)
    assert "deletion vectors are on" in command("compact", index, "--deletion-vectors").stdout
    [shard] = Table(str(index)).shards()
    put(manifest, Path(manifest).read_text().replace("/7.png,a", "/7.png,b"))
    assert fuzzydist.index(manifest, index).bytes_rewritten < shard.size / 10
    assert {uri for uri, row in rows(index).items() if row["source_labels"] != ["a"]} == {uris[7]}


@pytest.mark.parametrize("job", jobs("vectors", "sift", "rounds"), ids=str)
def test_a_table_that_a_release_stored_can_have_them(job, tmp_path, in_tiny_shards_too):
    for name in ("index", "results"):
        location = job.copy(tmp_path / name) / name
        table, expected = Table(str(location)), exported(location, gone=True)
        table.allow_deletion_vectors(True)
        shard, keys = max(table.scan(["uri"]), key=lambda each: each[0].rows)
        Writer(table).commit([dropping(shard, uri := keys["uri"][0].as_py())])
        del expected[uri]
        assert has_deletion_vectors(location)
        assert exported(location, gone=True) == expected
        assert sorted(outside(location).collect()["uri"]) == sorted(expected)


def test_a_run_that_rewrites_much_for_little_names_the_remedy(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sync, "_MUCH_REWRITTEN", 1)
    fuzzydist.index(photos := collection(tmp_path / "photos", 20), tmp_path / "index", **CHEAP)
    put(f"{photos}/red/0.png", picture("red", 99))
    with caplog.at_level(logging.INFO, "fuzzydist"):
        fuzzydist.index(photos, tmp_path / "index")
    assert f"`fuzzydist compact {tmp_path.resolve()}/index --deletion-vectors`" in caplog.text
