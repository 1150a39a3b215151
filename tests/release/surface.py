"""Describing what users rely on. `record.py` stores a release's description, and the tests compare today's with it.

In a description a list is a set that may grow, a dictionary may gain keys, and any other value must stay.
"""

import inspect
import json
import typing
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import jsonschema
import pyarrow.parquet as pq
import typer
from deltalake import DeltaTable

import fuzzydist
from fuzzydist.cli.main import app
from fuzzydist.descriptors.registry import DESCRIPTORS, checked_descriptor
from tests.release.recordings import BY_NAME

JOB_SCHEMA = Path(__file__).parents[2] / "jobs" / "job.schema.json"

JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
SAMPLE_VALUES = [None, True, 1, 0.25, "text", "5%", "${NAME}", ["a", 7], {"spot": 1}]


def losses(released, found, path=""):
    """Return a line for each thing in a released description that is gone or has changed."""
    if isinstance(released, dict) and isinstance(found, dict):
        gone = [f"{path}/{key} is gone" for key in released if key not in found]
        kept = (key for key in released if key in found)
        return gone + [line for key in kept for line in losses(released[key], found[key], f"{path}/{key}")]
    if isinstance(released, list) and isinstance(found, list):
        return [f"{path} has lost {each!r}, and has {found!r}" for each in released if each not in found]
    if path.endswith("/required") and found is False:
        return []
    return [] if released == found else [f"{path} was {released!r}, and is {found!r}"]


def public():
    return {name: getattr(fuzzydist, name) for name in fuzzydist.__all__}


def exceptions():
    """Return what each public exception can be caught as, and what it cannot."""
    errors = {name: each for name, each in public().items() if inspect.isclass(each) and issubclass(each, Exception)}
    bases = errors | {"Exception": Exception}
    return {name: {base: issubclass(error, bases[base]) for base in bases} for name, error in errors.items()}


def parameters(function):
    """Return the named parameters. One that is keyword-only has no `position`, and a required one no `default`."""
    described = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts = described[each.name] = {"keyword": each.kind != each.POSITIONAL_ONLY}
            if each.kind != each.KEYWORD_ONLY:
                facts["position"] = position
            if each.default is not each.empty:
                facts["default"] = each.default
    return described


def double_star(function):
    return next(
        (each for each in inspect.signature(function).parameters.values() if each.kind == each.VAR_KEYWORD), None
    )


def functions():
    return {name: parameters(each) for name, each in public().items() if callable(each) and not inspect.isclass(each)}


def hidden_keywords():
    """Return the keywords that each function takes as `**keywords: Unpack[...]`."""
    starred = {name: parameter for name in functions() if (parameter := double_star(public()[name]))}
    return {name: list(typing.get_type_hints(typing.get_args(each.annotation)[0])) for name, each in starred.items()}


def estimators():
    """The parameters of the methods that scikit-learn supplies are left to scikit-learn."""
    described = {}
    for name, estimator in public().items():
        if hasattr(estimator, "fit"):
            methods = {
                key: parameters(method) if method.__module__.startswith("fuzzydist") else {}
                for key, method in inspect.getmembers(estimator(), inspect.ismethod)
                if not key.startswith("_")
            }
            described[name] = {"parameters": parameters(estimator), "methods": methods}
    return described


def commands():
    """Return each command's arguments by position, and its flags by spelling."""
    main = typer.main.get_command(app)
    described = {}
    for name, command in {"fuzzydist": main, **main.commands}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        entries = described[name] = {
            f"argument {position}": {"required": each.required, "repeats": each.nargs == -1}
            for position, each in enumerate(arguments, 1)
        }
        for option in (each for each in command.params if each.param_type_name == "option"):
            facts = {"required": option.required, "takes_value": not option.is_flag, "repeats": option.multiple}
            # Typer has kept the choices in either place.
            kind = getattr(option, "type_descriptor", None) or option.type
            if choices := getattr(kind, "choices", None):
                facts["choices"] = [getattr(choice, "value", choice) for choice in choices]
            elif option.name == "descriptor":  # it takes networks by name too, and so is checked by the registry
                facts["choices"] = [checked_descriptor(kind, "") for kind in DESCRIPTORS if not kind.endswith(":")]
            entries |= dict.fromkeys(option.opts, facts | {"negates": False})
            entries |= dict.fromkeys(option.secondary_opts, facts | {"negates": True})
    return described


def job_validator():
    schema = json.loads(JOB_SCHEMA.read_text(encoding="utf-8"))
    return jsonschema.validators.validator_for(schema)(schema)


def job_keys():
    """Return values that each key takes: a sample of each type, every choice, and both ends of its range."""
    validator = job_validator()
    described = {}
    for key, entry in validator.schema["properties"].items():
        forms = entry.get("anyOf", [entry])
        choices = [choice for form in forms for choice in form.get("enum", [])]
        ends = [form[end] for form in forms for end in ("minimum", "maximum") if end in form]
        described[key] = [value for value in (*SAMPLE_VALUES, *choices, *ends) if validator.is_valid({key: value})]
    return described


def calls(job, folder):
    """Return the calls whose answers are described, in order, as the verb, its arguments and its keywords.

    They read a fresh upload of the job with corrections, and write into `folder`.
    """
    model, index, results = (f"{job.out}/{part}" for part in ("model", "index", "results"))
    photos, labels, image = job.keywords["input"], job.keywords["labels"], job.expected["image"]
    recipe = {key: job.keywords[key] for key in ("descriptor", "size")}
    return {
        "status of a run": ("status", [job.out], {}),
        "status of a model": ("status", [model], {}),
        "status of an index": ("status", [index], {}),
        "status of results": ("status", [results], {}),
        "evaluate": ("evaluate", [results], {"votes": labels}),
        "explain": ("explain", [model, image], {}),
        "search": ("search", [index], {"model": model, "class_": "red", "not_": "blue"}),
        "report": ("report", [results], {"out": f"{folder}/report.html"}),
        "export": ("export", [results, f"{folder}/changes.parquet"], {"since": 0}),
        "dry run": ("run", [], job.keywords | {"dry_run": True}),
        "index": ("index", [photos, f"{folder}/index"], recipe),
        "train": ("train", [f"{job.out}/train-index", f"{folder}/model"], {}),
        "classify": ("classify", [model, index, f"{folder}/results"], {}),
        "run": ("run", [], job.keywords | {"much_higher": 0.4}),  # this rescores, and trains nothing
        "compact": ("compact", [results], {}),
    }


def answers(job, folder):
    return {
        name: getattr(fuzzydist, verb)(*arguments, **keywords)
        for name, (verb, arguments, keywords) in calls(job, folder).items()
    }


def json_keys(plain):
    """Return the types, other than null, at each path. In a path, `[]` is any item of a list and `*` any name."""
    types = defaultdict(set)

    def visit(value, path, levels_by_name):
        # Whether a newly trained class is confused with another may differ between processors.
        typed = value is not None and not path.endswith(".confused_with")
        types[path].update([JSON_TYPES[type(value)]] if typed else [])
        if isinstance(value, list):
            for item in value:
                visit(item, f"{path}[]", 0)
        elif isinstance(value, dict):
            for key, item in value.items():
                if levels_by_name:
                    visit(item, f"{path}.*", levels_by_name - 1)
                else:
                    visit(item, f"{path}.{key}", 2 if key == "confusion" else key in BY_NAME)

    visit(plain, "", 0)
    return {path[1:]: sorted(kinds) for path, kinds in types.items() if path}


def attributes(answer):
    """Return how Python reaches each key of `to_dict()`, where that gives the same value."""
    ways = {}

    def visit(value, plain, path):
        if isinstance(plain, list) and plain and isinstance(plain[0], dict):
            return all(visit(*pair, f"{path}[]") for pair in zip(value, plain, strict=True))
        if not isinstance(plain, dict):
            return value == plain
        is_mapping = isinstance(value, Mapping)
        if is_mapping and value == plain:
            return True
        for key, item in plain.items():
            step = f"{path}[{key}]" if is_mapping else f"{path}.{key}"
            inner = value.get(key, ...) if is_mapping else getattr(value, key, ...)
            if inner is not ... and visit(inner, item, step):
                ways[step.lstrip(".")] = True
        return True

    visit(answer, answer.to_dict(), "")
    return list(ways)


def columns(folder):
    """Return the columns of what `answers` wrote into `folder`, with their types."""
    described = {}
    for kind in ("index", "results"):
        fields = json.loads(DeltaTable(f"{folder}/{kind}").schema().to_json())["fields"]
        described[kind] = {field["name"]: field["type"] for field in fields}
        fuzzydist.export(f"{folder}/{kind}", f"{folder}/{kind}.parquet")
    for kind in ("index", "results", "changes"):
        described[f"export of {kind}"] = {
            each.name: str(each.type) for each in pq.read_schema(f"{folder}/{kind}.parquet")
        }
    return described


def describe(job, folder):
    """Return the whole description. `job` is the one with corrections, freshly uploaded."""
    found = answers(job, folder)
    return {
        "names": list(fuzzydist.__all__),
        "exceptions": exceptions(),
        "functions": functions(),
        "hidden_keywords": hidden_keywords(),
        "estimators": estimators(),
        "commands": commands(),
        "job_keys": job_keys(),
        "columns": columns(folder),
        "json_keys": {name: json_keys(json.loads(json.dumps(each.to_dict()))) for name, each in found.items()},
        "attributes": {name: attributes(each) for name, each in found.items()},
        "arrow_columns": {name: each.to_arrow().column_names for name, each in found.items()},
    }
