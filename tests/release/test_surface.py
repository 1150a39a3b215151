"""Every released name, parameter, flag, job key, column and JSON key is still there. More may be added."""

import json
import logging
import signal

import pytest
from typer.testing import CliRunner

import fuzzydist
from fuzzydist.cli.main import app
from tests.release import surface
from tests.release.recordings import RELEASES, Job
from tests.release.surface import losses


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def released(release):
    return json.loads((release / "surface.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def folder(release, tmp_path_factory):
    return tmp_path_factory.mktemp("answers")


@pytest.fixture(scope="module")
def answers(release, folder, in_process, s3):
    return surface.answers(Job(release, "corrections").upload(s3), folder)


@pytest.fixture
def printed(monkeypatch):
    """Run a command in this process, which is quicker, and undo what it does to the logger and to SIGTERM."""
    logger, handler = logging.getLogger("fuzzydist"), signal.getsignal(signal.SIGTERM)
    level = logger.level
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", logger.propagate)

    def invoke(*arguments):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    yield invoke
    logger.setLevel(level)
    signal.signal(signal.SIGTERM, signal.SIG_DFL if handler is None else handler)


def newly_required(released, found):
    return [name for name, facts in found.items() if name not in released and "default" not in facts]


def test_a_loss_is_named_and_an_addition_is_not():
    released = {"a": {"b": 1, "c": [1, 2]}, "d": None}
    assert losses(released, {"a": {"b": 1, "c": [3, 2, 1], "e": 0}, "d": None}) == []
    assert losses({"required": True}, {"required": False}) == []
    assert losses({"required": False}, {"required": True}) == ["/required was False, and is True"]
    assert losses(released, {"a": {"b": 2, "c": [1]}}) == [
        "/d is gone",
        "/a/b was 1, and is 2",
        "/a/c has lost 2, and has [1]",
    ]


def test_public_names_stay(released):
    assert losses(released["names"], list(surface.public())) == []


def test_exceptions_are_caught_as_before(released):
    assert losses(released["exceptions"], surface.exceptions()) == []


def test_functions_keep_their_parameters(released):
    found = surface.functions()
    assert losses(released["functions"], found) == []
    for name, parameters in released["functions"].items():
        assert newly_required(parameters, found[name]) == [], name


def test_keywords_behind_a_double_star_stay(released):
    for name, keywords in released["hidden_keywords"].items():
        function = getattr(fuzzydist, name)
        named = [key for key, facts in surface.parameters(function).items() if facts["keyword"]]
        assert surface.double_star(function) or losses(keywords, named) == [], name


def test_keywords_behind_a_double_star_are_accepted(release, released, in_process, s3):
    """A signature with `**` shows nothing, so each keyword is passed, as None, which is as good as leaving it out."""
    job = Job(release, "vectors").upload(s3)
    unset = {name: dict.fromkeys(released["hidden_keywords"].get(name, [])) for name in ("train", "run")}
    assert fuzzydist.train(f"{job.out}/train-index", f"{job.out}/model", **unset["train"]).model == job.model_id
    assert fuzzydist.run(**unset["run"] | job.keywords).train.model == job.model_id


def test_estimators_keep_their_parameters_and_methods(released):
    found = surface.estimators()
    assert losses(released["estimators"], found) == []
    for name, estimator in released["estimators"].items():
        assert getattr(fuzzydist, name)().get_params().keys() >= estimator["parameters"].keys()
        for method, parameters in estimator["methods"].items():
            assert newly_required(parameters, found[name]["methods"][method]) == [], (name, method)


def test_commands_keep_their_arguments_and_flags(released):
    found = surface.commands()
    assert losses(released["commands"], found) == []
    for name, entries in released["commands"].items():
        assert [key for key, facts in found[name].items() if key not in entries and facts["required"]] == [], name


def test_job_keys_take_the_values_that_they_took(released):
    validator = surface.job_validator()
    assert losses(list(released["job_keys"]), list(validator.schema["properties"])) == []
    pairs = [{key: value} for key, values in released["job_keys"].items() for value in values]
    assert [pair for pair in pairs if not validator.is_valid(pair)] == []


def test_new_tables_have_the_released_columns(released, answers, folder, in_process):
    assert losses(released["columns"], surface.columns(folder)) == []


def test_to_dict_keeps_its_keys(released, answers, in_process):
    found = {name: surface.json_keys(json.loads(json.dumps(each.to_dict()))) for name, each in answers.items()}
    assert losses(released["json_keys"], found) == []


def test_returned_objects_keep_their_attributes(released, answers, in_process):
    assert losses(released["attributes"], {name: surface.attributes(each) for name, each in answers.items()}) == []


def test_to_arrow_keeps_its_columns(released, answers, in_process):
    found = {name: each.to_arrow().column_names for name, each in answers.items()}
    assert losses(released["arrow_columns"], found) == []


def test_commands_print_the_released_json_keys(release, released, in_process, s3, printed, tmp_path):
    job = Job(release, "corrections").upload(s3)
    found = {}
    for name, (verb, arguments, keywords) in surface.calls(job, tmp_path).items():
        spelt = {"--" + key.rstrip("_").replace("_", "-"): value for key, value in keywords.items()}
        flags = [flag if value is True else f"{flag}={value}" for flag, value in spelt.items()]
        found[name] = surface.json_keys(json.loads(printed(verb, *arguments, *flags, "--json")))
    assert losses(released["json_keys"], found) == []
