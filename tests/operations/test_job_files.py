"""Reading job files. Nothing here starts Ray."""

import inspect
import json

import jsonschema
import pytest
import yaml
from typer.main import get_command

import fuzzydist
from fuzzydist import UsageError
from fuzzydist.cli.main import app
from fuzzydist.commands.jobs.schema import json_schema
from fuzzydist.commands.jobs.settings import gather_settings
from fuzzydist.options import JOB_KEYS
from fuzzydist.settings import Settings
from tests.support.collections import collection, put
from tests.support.commands import command
from tests.support.deployment import DEPLOY, ROOT

SHORTEST = "train: s3://photos/examples\ninput: s3://photos/incoming\nout: s3://photos/tags\n"


@pytest.fixture
def read(tmp_path):
    return lambda text, *overrides, **given: gather_settings(
        put(tmp_path / "jobs" / "job.yaml", text), overrides, Settings.of(**given)
    ).values()


def test_every_option_of_run_has_a_key():
    flags = {each.name for each in get_command(app).commands["run"].params} - {"job", "overrides", "as_json"}
    flags.remove("no_background")  # its key is `background: false`
    keywords = inspect.signature(fuzzydist.run).parameters.keys() - {"job", "overrides"}
    assert flags == keywords == json_schema()["properties"].keys()


@pytest.mark.parametrize(
    ("key", "least", "most"), [("miss_rate", 0.0001, 0.5), ("seed", 0, 2**31), ("bins", 1, 1000), ("alpha_cut", 0, 1)]
)
def test_a_key_and_its_keyword_have_one_range(read, tmp_path, key, least, most):
    bounds = json_schema()["properties"][key]["anyOf"][0]
    assert (bounds["minimum"], bounds["maximum"]) == (least, most)
    for edge, beyond in ((least, least - 1), (most, most + 1)):
        assert read(f"{SHORTEST}{key}: {edge}")[key] == edge
        with pytest.raises(UsageError, match=f"line 4: {key} must be at least {least} and at most {most}"):
            read(f"{SHORTEST}{key}: {beyond}")
        with pytest.raises(UsageError, match=f"--{key.replace('_', '-')} must be at least {least} and at most {most}"):
            fuzzydist.train(tmp_path / "index", tmp_path / "model", **{key: beyond})


def test_an_unknown_keyword_is_a_type_error(tmp_path):
    with pytest.raises(TypeError, match="unexpected keyword argument 'miss_rate'"):
        fuzzydist.index(tmp_path, tmp_path / "index", miss_rate=0.1)


def test_relative_paths_start_at_the_file_and_those_of_set_here(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "train: ../examples\ninput: in\\coming\nout: out\nlabels: [a.csv, s3://b/c.csv]"
    assert read(text, "out=here") == {
        "train": f"{tmp_path}/examples",
        "input": f"{tmp_path}/jobs/in/coming",
        "out": f"{tmp_path}/here",
        "labels": [f"{tmp_path}/jobs/a.csv", "s3://b/c.csv"],
    }


def test_class_names_stay_text_and_zero_and_false_are_settings(read):
    found = read(SHORTEST + "classes: [007, no, 1.10, null]\nseed: 0\nmax_failed: 0\nsource_labels: no\nsize:\n")
    assert found["classes"] == ["007", "no", "1.10", "null"]
    assert (found["seed"], found["max_failed"], found["source_labels"]) == (0, "0", False)
    assert "size" not in found


def test_keywords_win_over_set_and_set_over_the_file(read):
    text = SHORTEST + "seed: 5\nprune: true\nalpha_cut: 0.5\nworkers: ${NEVER_SET}\nsize: 56"
    found = read(text, "seed=3", "prune=false", "workers=2", "alpha_cut=0", "drop=[007, b]", "size=", seed=0)
    assert (found["seed"], found["workers"], found["alpha_cut"], found["drop"]) == (0, 2, 0, ["007", "b"])
    assert not {"prune", "size"} & found.keys()


def test_what_a_variable_holds_stays_text(read, monkeypatch):
    monkeypatch.setenv("NAME", "a: b # ${HOME}\\1\nseed: 3")
    monkeypatch.setenv("CORES", "4")
    found = read(SHORTEST + "drop:\n  - ${NAME}\n  - $${NAME}\n  - ${NEVER_SET:-x}$$\nworkers: ${CORES}")
    assert found["drop"] == ["a: b # ${HOME}\\1\nseed: 3", "${NAME}", "x$$"]
    assert found["workers"] == 4
    assert "seed" not in found


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    text = SHORTEST + "classes:\n  - café\n  - forêt\n"
    assert read(text.replace("\n", "\r\n").encode(encoding)) == read(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mis_rate: 0.1", "no key 'mis_rate'. Did you mean 'miss_rate'"),
        ("max-failed: 3", "Did you mean 'max_failed'"),
        ("output: x", "Did you mean 'out'"),
        ("out: again", "out is set twice, also at .*line 3"),
        ("miss_rate: 0", "miss_rate must be at least 0.0001 and at most 0.5, found 0.0"),
        ("workers: many", "workers must be a valid integer, found 'many'"),
        ("method: fqr", "method must be merged, rules or fqrc, found 'fqr'"),
        ("max_unknown: lots", "max_unknown takes a count or a percentage"),
        ("size: 100\ndescriptor: dinov2", "Use size 98"),
        ("model: ${NEVER_SET}", "the variable NEVER_SET is not set"),
        ("model: s3://models/${EMPTY}", "the variable EMPTY is not set"),
        ("model: ${OPEN", "a variable is written"),
        ("model: ${AWS_SECRET_ACCESS_KEY}", "names a secret"),
        ("model: gs://models/a", "cannot be a gs:// address"),
        ("classes: &a [*a]", "cannot be nested"),
        ("resources: {a: 1, a: 2}", "given twice"),
        ("\tprune: true", "not valid YAML"),
        ("classes: [café]".encode("latin-1"), "Save the file as UTF-8"),
    ],
)
def test_a_mistake_is_refused_with_its_line(read, monkeypatch, line, message):
    monkeypatch.setenv("EMPTY", "")
    with pytest.raises(UsageError, match=f"job.yaml, line 4: .*{message}"):
        read(SHORTEST.encode() + (line.encode() if isinstance(line, str) else line))


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "is not a job file"), ("input: a", "Give the key out"), (SHORTEST + "model: m", "not both")],
)
def test_an_incomplete_job_is_refused(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def test_a_training_option_of_zero_is_not_ignored(tmp_path):
    with pytest.raises(UsageError, match="--seed is an option of training"):
        fuzzydist.run(input=tmp_path, out=tmp_path / "out", seed=0)


def test_the_command_reads_a_job_file_and_refuses_a_wrong_override(tmp_path):
    collection(tmp_path / "photos", 2)
    job = put(tmp_path / "job.yaml", "input: photos\nout: out\ndry_run: true")
    assert json.loads(command("run", job, "--json").stdout)["index"]["new"] == 6
    done = command("run", job, "--set", "worker=2", status=2)
    assert done.stderr == "error: --set worker: there is no key 'worker'. Did you mean 'workers'?\n"
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "address", "message"),
    [
        (SHORTEST.replace("//photos/tags", "//key:hush@photos"), "http://127.0.0.1:1", "holds credentials"),
        (SHORTEST, "http://me:hush@127.0.0.1:1", "plain URL"),
        (SHORTEST, "127.0.0.1:6379", "plain URL"),
    ],
)
def test_submit_neither_sends_nor_repeats_credentials_in_an_address(tmp_path, text, address, message):
    with pytest.raises(UsageError, match=message) as refusal:
        fuzzydist.submit(put(tmp_path / "job.yaml", text), address=address)
    assert "hush" not in str(refusal.value)


def test_the_published_schema_is_current_and_takes_the_shipped_jobs():
    published = json.loads((ROOT / "jobs" / "job.schema.json").read_text())
    assert published == json_schema(), "run: python -m fuzzydist.commands.jobs.schema > jobs/job.schema.json"
    validator = jsonschema.Draft7Validator(published)
    for job in [*(ROOT / "jobs").glob("*.yaml"), DEPLOY / "kubernetes" / "job.yaml"]:
        validator.validate(yaml.safe_load(job.read_text()))
    assert validator.is_valid({"classes": [7, False], "workers": "${N}"})
    assert not any(map(validator.is_valid, [{"worker": 1}, {"workers": "many"}, {"method": "other"}]))


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert [key for key in JOB_KEYS if f"`{key}`" not in manual] == []


def test_a_deeply_nested_file_is_refused(read):
    with pytest.raises(UsageError, match="nested too deeply"):
        read("classes:\n" + "".join(f"{' ' * depth}-\n" for depth in range(1200)))
