"""A job's settings, from its file, its overrides and the arguments of `run` or `submit`."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

import yaml

from fuzzydist.descriptors.names import located
from fuzzydist.descriptors.registry import recipe_class
from fuzzydist.errors import StorageError, UsageError
from fuzzydist.option_kinds import ClassScores, Option, Place, PlaceOrSwitch, Places, Renames, Resources, Words
from fuzzydist.options import JOB_KEYS
from fuzzydist.settings import Settings
from fuzzydist.sources.labels.words import is_words_file
from fuzzydist.storage.location import locate, parent, resolve, storage

_MOST_BYTES = 1 << 20
_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\}|\$\{")
_SECRET = re.compile(r"(^|_)(SECRET|TOKEN|PASSWORD)(_|$)", re.IGNORECASE)
# Other tools' words for our keys. They are too different to be found as misspellings.
_SYNONYMS = {"output": "out", "results": "out", "source": "input", "images": "input", "examples": "train"}
_SWITCH_WORDS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)


@dataclass(frozen=True)
class _Entry:
    node: yaml.Node
    where: str
    folder: str  # where its relative paths start
    expand: Callable[[str], str]


def gather_settings(job: Place | None, overrides: Sequence[str] | None, given: Settings) -> Settings:
    """The options that are `given` win over the `KEY=VALUE` overrides, and these over the job file."""
    settings = _read_job(job, overrides or (), given) if job is not None or overrides else given

    def named(key: str) -> str:
        return JOB_KEYS[key].flag if job is None else f"the key {key}"

    if "out" not in settings.given:
        raise UsageError(f"Give {named('out')}, the folder for the tables{'' if job else ', or a job file'}.")
    for key in ("train", "words"):
        if {key, "model"} <= settings.given:
            raise UsageError(f"Give either {named(key)} or {named('model')}, not both.")
    if not {"train", "input"} & settings.given:
        raise UsageError(f"Give {named('input')}, the images to classify, or {named('train')}, the examples, or both.")
    return settings


def _read_job(job: Place | None, overrides: Sequence[str], given: Settings) -> Settings:
    entries = _read_file(job) if job is not None else {}
    entries |= map(_override, [overrides] if isinstance(overrides, str) else overrides)
    settings = {}
    for key, entry in entries.items():
        if key not in given.passed:
            try:
                settings[key] = _value(JOB_KEYS[key], entry)
            except UsageError as error:
                raise UsageError(f"{entry.where}: {error}") from None
    if settings.get("descriptor") and settings.get("size"):
        try:
            recipe_class(settings["descriptor"]).check_size(settings["descriptor"], settings["size"])
        except UsageError as error:
            raise UsageError(f"{entries['size'].where}: {str(error).replace('--', '')}") from None
    return Settings.of(**settings | given.values())


def _read_file(job: Place) -> dict[str, _Entry]:
    uri = locate(job)
    try:
        data = storage(uri).read(uri, limit=_MOST_BYTES)
    except StorageError as error:
        raise UsageError(f"Cannot read the job file {uri}: {error.cause}. {error.remedy}.") from error
    name = os.fspath(job)
    root = _parse(data, lambda line: f"{name}, line {line + 1}")
    if not isinstance(root, yaml.MappingNode):
        raise UsageError(f"{name} is not a job file. Write lines such as `input: s3://photos/incoming`.")
    entries: dict[str, _Entry] = {}
    for key, node in root.value:
        where = f"{name}, line {key.start_mark.line + 1}"
        _require_key(key.value if isinstance(key, yaml.ScalarNode) else "", where)
        if key.value in entries:
            raise UsageError(f"{where}: {key.value} is set twice, also at {entries[key.value].where}. Keep one.")
        entries[key.value] = _Entry(node, where, parent(uri), partial(_VARIABLE.sub, _variable))
    return entries


def _override(override: str) -> tuple[str, _Entry]:
    key, equals, value = override.partition("=")
    key, where = key.strip(), f"--set {key}"
    if not equals:
        raise UsageError(f"{where} has no value. Write --set KEY=VALUE.")
    _require_key(key, where)
    nested = (JOB_KEYS[key].is_list or JOB_KEYS[key].is_a(Resources, ClassScores)) and value.startswith(("[", "{"))
    node = _parse(value, lambda _: where) if nested else yaml.ScalarNode("", value)
    return key, _Entry(node, where, os.getcwd(), str)


def _parse(text: bytes | str, where: Callable[[int], str]) -> Any:
    """Return YAML's nodes, whose scalars are still text: `007`, `no` and `1.10` may be the names of classes."""
    try:
        return yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
        raise UsageError(
            f"{where(mark.line if mark else 0)}: this is not valid YAML ({error.problem}). "
            "Write `key: value`, indent with spaces, and put a value with signs such as \\ { or : in 'single quotes'."
        ) from error
    except RecursionError:
        raise UsageError(f"{where(0)}: this is nested too deeply. A value is at most one list or mapping.") from None
    except yaml.reader.ReaderError as error:
        line = text[: error.position].count(b"\n") if isinstance(text, bytes) else 0
        raise UsageError(f"{where(line)}: this is not UTF-8 text. Save the file as UTF-8.") from error


def _require_key(key: str, where: str) -> None:
    if key not in JOB_KEYS:
        near = _SYNONYMS.get(key.lower()) or get_close_matches(key.lower(), JOB_KEYS, 1, 0)[0]
        raise UsageError(f"{where}: there is no key {key!r}. Did you mean {near!r}?")


def _value(option: Option, entry: _Entry) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError  # slow to import

    node = entry.node
    if isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("~", "null"):
        return None
    written = _plain(node, entry.expand)
    if written == "":
        return None
    if option.is_a(PlaceOrSwitch) and isinstance(written, str) and written.lower() in _SWITCH_WORDS:
        return _SWITCH_WORDS[written.lower()]
    if option.is_a(Renames) and isinstance(written, dict):
        return option.check(written, option.name)
    if option.is_list and isinstance(written, str):
        written = [written]
    try:
        value = TypeAdapter(option.text_type, config=ConfigDict(allow_inf_nan=False)).validate_python(written)
    except ValidationError as error:
        problem = error.errors()[0]
        expected = problem["msg"].partition(", unable")[0].replace("Input should", "must")
        raise UsageError(f"{option.name} {expected}, found {problem['input']!r}.") from None
    if option.name in ("descriptor", "teacher"):
        return located(option.check(value, option.name), entry.folder)
    if option.is_a(Words):
        return [_located(each, entry.folder) if is_words_file(each) else each for each in value]
    if option.is_a(Places):
        return [_located(each, entry.folder) for each in value]
    return _located(value, entry.folder) if option.is_a(Place, PlaceOrSwitch) else option.check(value, option.name)


def _plain(node: yaml.Node, expand: Callable[[str], str], *, nested: bool = False) -> Any:
    """Variables are expanded after parsing, so that what they hold is never taken for YAML."""
    if isinstance(node, yaml.ScalarNode):
        return expand(node.value)
    if nested:
        raise UsageError("lists and mappings cannot be nested. Put an item with : or brackets in 'single quotes'.")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, expand, nested=True) for item in node.value]
    pairs = {_plain(key, expand, nested=True): _plain(value, expand, nested=True) for key, value in node.value}
    if len(pairs) < len(node.value):
        raise UsageError("a name is given twice. Keep one.")
    return pairs


def _variable(found: re.Match[str]) -> str:
    if found[0] == "$$":
        return "$"
    if (name := found["name"]) is None:
        raise UsageError("a variable is written ${NAME} or ${NAME:-default}. For the characters ${, write $${.")
    if _SECRET.search(name):
        raise UsageError(f"{name} names a secret, and a job's settings are recorded. Leave it in the environment.")
    # An empty variable counts as unset, or it would turn s3://photos/${DAY} into the whole bucket.
    if (value := os.environ.get(name) or found["default"]) is None:
        raise UsageError(f"the variable {name} is not set. Export it, or write ${{{name}:-default}}.")
    return value


def _located(written: str, folder: str) -> str:
    if written and not (written.startswith(("~", "s3:/")) or "://" in written):
        written = resolve(folder, written)
    return locate(written)
