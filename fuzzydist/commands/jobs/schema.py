"""The JSON Schema of a job file, for editors. Run this module to print it."""

import json
from typing import Annotated, Any, cast

from pydantic import Field, TypeAdapter

from fuzzydist.descriptors.registry import DESCRIPTORS
from fuzzydist.option_kinds import Limit, Option, PlaceOrSwitch, Renames
from fuzzydist.options import JOB_KEYS

# An editor takes the class `007` for a number and sees `${VAR}` unexpanded, so the schema allows both.
_TEXT = {"type": ["string", "number", "boolean"]}
_VARIABLE_OR_NULL = [{"type": "string", "pattern": r"\$\{.+\}"}, {"type": "null"}]


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "additionalProperties": False,
        "description": "A job for `fuzzydist run` and `fuzzydist submit`. Each key is a flag of `run`.",
        "properties": {
            name: {"description": option.description, "anyOf": [*_forms(option), *_VARIABLE_OR_NULL]}
            for name, option in JOB_KEYS.items()
        },
        "title": "fuzzydist job",
        "type": "object",
    }


def _forms(option: Option) -> list[dict[str, Any]]:
    if option.is_a(Renames):
        return [_TEXT, {"type": "array", "items": _TEXT}, {"type": "object", "additionalProperties": _TEXT}]
    if option.is_list:
        return [_TEXT, {"type": "array", "items": _TEXT}]
    if option.is_a(PlaceOrSwitch):
        return [{"type": ["string", "boolean"]}]
    if option.is_a(Limit):
        return [{"type": "number", "minimum": 0}, {"type": "string", "pattern": r"^\d+(\.\d+)? ?%?$"}]
    if option.name == "descriptor":
        kinds = "|".join(kind for kind in DESCRIPTORS if kind.endswith(":"))
        built_in = [kind for kind in DESCRIPTORS if not kind.endswith(":")]
        return [{"enum": built_in, "type": "string"}, {"pattern": f"^({kinds}).", "type": "string"}]
    if option.choices:
        return [{"enum": list(option.choices), "type": "string"}]
    bounded: Any = Annotated[option.text_type, cast(Any, Field)(**option.bounds)]
    return [TypeAdapter(bounded).json_schema()]


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1, ensure_ascii=False))
