"""A copy of the package, with more options, recipe fields and columns, stands for a later release."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars
import pyarrow.parquet as pq
import pytest

import fuzzydist
from fuzzydist.sources.labels.files import read_label_file
from tests.release.recordings import jobs
from tests.support.collections import CHEAP_FLAGS, collection, picture, put, rows
from tests.support.commands import command

# Each is a file, the start of one of its lines, and the line that is put before that one.
ADDITIONS = [
    (
        "options.py",
        "    core_at_mean: bool",
        '    warmth: float = option(0.25, "How warm a class is.", "R", ge=0, le=2)',
    ),
    ("options.py", "    size: int", '    gamma: float | None = option(None, "Applied to the pixels.", "R")'),
    ("descriptors/recipe.py", "    format_1_fields", "    gamma: float = 1"),
    ("descriptors/recipe.py", "    format_1_fields", "    seed: int = 0"),  # the method has an option of this name
    ("sources/listing.py", '        "error": ', '        "camera": pa.string(),'),
]


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Run a command of the later release, and return what it prints as JSON."""
    root = tmp_path_factory.mktemp("later")
    package = shutil.copytree(Path(fuzzydist.__file__).parent, root / "fuzzydist")
    for name, line, addition in ADDITIONS:
        text = (package / name).read_text()
        assert text.count(line) == 1
        (package / name).write_text(text.replace(line, f"{addition}\n{line}"))

    def run(*arguments, status=0):
        done = command(*arguments, "--json", status=status, cwd=root, env={"PYTHONPATH": str(root)})
        return json.loads(done.stdout) if status == 0 else done.stderr

    run.root = root
    return run


@pytest.mark.parametrize("job", jobs("default", "corrections"), ids=str)
def test_a_new_option_or_recipe_field_changes_no_stored_model(later, job, tmp_path):
    model = later("status", job.copy(tmp_path) / "model")
    assert (model["id"], model["options"]["warmth"], model["recipe"]["gamma"]) == (job.model_id, 0.25, 1)


@pytest.mark.parametrize("table", ["index", "results"])
@pytest.mark.parametrize("job", jobs("corrections"), ids=str)
def test_a_new_column_is_null_in_a_stored_table(later, job, table, tmp_path):
    stored = job.copy(tmp_path) / table
    later("export", stored, tmp_path / "rows.parquet")
    exported = pq.read_table(tmp_path / "rows.parquet").to_pylist(maps_as_pydicts="strict")
    assert {row["uri"]: row for row in exported} == {uri: row | {"camera": None} for uri, row in rows(stored).items()}


def test_one_line_gives_an_option_its_flag_keyword_key_schema_and_range(later, tmp_path):
    assert "--warmth must be at least 0 and at most 2, found 3" in later("train", "a", "b", "--warmth", 3, status=2)
    job = put(tmp_path / "job.yaml", "train: a\nout: b\nwarmth: -1")
    assert "line 3: warmth must be at least 0 and at most 2" in later("run", job, status=2)
    printed = subprocess.check_output([sys.executable, "-m", "fuzzydist.commands.jobs.schema"], cwd=later.root)
    assert json.loads(printed)["properties"]["warmth"]["anyOf"][0] == {"type": "number", "minimum": 0, "maximum": 2}


@pytest.mark.ray
@pytest.mark.parametrize("job", jobs("corrections"), ids=str)
@pytest.mark.stress
def test_a_later_release_goes_on_with_stored_tables_and_models(later, job, s3, tmp_path):
    """Old and new shards meet in one table: rows are added, edited, replaced and merged."""
    job.upload(s3)
    model_id = fuzzydist.run(**job.keywords).train.model  # its labels move into the log, which gives it a new id
    tables = {name: f"{job.out}/{name}" for name in ("index", "results")}
    before = rows(tables["results"])
    corrected = {statement.path for statement in read_label_file(job.keywords["labels"])}
    changed, *kept = (uri for uri, row in before.items() if not (row["error"] or "#" in uri or uri in corrected))
    put(changed, picture("red", 900))
    added = put(f"{job.keywords['input']}/new.png", picture("blue", 900))
    summary = later("run", put(tmp_path / "job.yaml", json.dumps(job.keywords)))
    assert (summary["train"]["model"], summary["classify"]["processed"]) == (model_id, 2)
    manifest = put(tmp_path / "list.csv", f"path,id\n{kept[0]},renamed\n")
    assert later("index", manifest, tables["index"])["updated"] == 1
    for location in tables.values():
        assert later("compact", location)["shards_after"] == 1
        found = polars.read_delta(location, storage_options={"aws_allow_http": "true"})
        assert (set(found["uri"]), found["camera"].null_count()) == ({*before, added}, len(before) + 1)
    assert {uri: rows(tables["results"])[uri] for uri in kept} == {uri: before[uri] for uri in kept}
    retrained = later("run", tmp_path / "job.yaml", "--warmth", 1)["train"]
    assert (retrained["kept"], later("status", retrained["location"])["options"]["warmth"]) == ([], 1)


@pytest.mark.ray
@pytest.mark.stress
def test_a_new_option_of_a_recipe_is_stored_and_enforced(later, tmp_path):
    photos, index = collection(tmp_path / "photos", 1), tmp_path / "index"
    later("index", photos, index, *CHEAP_FLAGS, "--gamma", 2)
    assert later("status", index)["recipe"]["gamma"] == 2
    assert "cannot take --gamma 3" in later("index", photos, index, "--gamma", 3, status=1)
