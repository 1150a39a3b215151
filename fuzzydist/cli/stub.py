"""The package's `__init__.pyi`, in which editors and type checkers see every keyword. Run this module to print it."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, get_args, get_overloads

import fuzzydist
from fuzzydist import option_kinds
from fuzzydist.cli import commands
from fuzzydist.options import OPTIONS_OF_VERB
from fuzzydist.tagging.inputs import ImageInput

_KINDS = (
    "Places",
    "PlaceOrSwitch",
    "Place",
    "Renames",
    "Names",
    "Channels",
    "Resources",
    "ClassScores",
    "Words",
    "Limit",
)


def stub() -> str:
    public = {name: getattr(fuzzydist, name) for name in fuzzydist.__all__}
    classes = sorted((each.__module__, name) for name, each in public.items() if inspect.isclass(each))
    lines = [
        "# Written by `python -m fuzzydist.cli.stub`. Do not edit.",
        "from collections.abc import Sequence",
        "from datetime import date",
        "from fuzzydist.tagging.inputs import ImageInput",
        "from typing import Literal, overload",
        f"from fuzzydist.option_kinds import {', '.join(sorted(_KINDS))}",
        *(f"from {module} import {name}" for module, name in classes),
        f"__all__ = {fuzzydist.__all__!r}",
    ]
    for name, verb in public.items():
        if not inspect.isclass(verb):
            forms = [] if name in OPTIONS_OF_VERB else get_overloads(verb)
            for form in forms or [verb]:
                lines += [*(["@overload"] if forms else []), *_declaration(name, form, inspect.unwrap(verb))]
    return "\n".join(lines)


def _declaration(name: str, form: Callable[..., Any], verb: Callable[..., Any]) -> Iterator[str]:
    signature, is_by_keyword = inspect.signature(form), False
    yield f"def {name}("
    for each in signature.parameters.values():
        if each.kind == each.KEYWORD_ONLY and not is_by_keyword:
            is_by_keyword = True
            yield "    *,"
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"    {each.name}: {_spelt(each.annotation)}{default},"
    yield f") -> {_spelt(signature.return_annotation)}:"
    described = (f"    {each}: {_description(name, each)}" for each in signature.parameters)
    for line in [*f'"""{inspect.getdoc(verb)}'.splitlines(), "", "Args:", *described, '"""']:
        yield textwrap.fill(line, 120, initial_indent="    ", subsequent_indent=" " * 12)


def _description(verb: str, name: str) -> str:
    if option := OPTIONS_OF_VERB.get(verb, {}).get(name):
        return option.description
    command = getattr(commands, verb, commands.classify)  # `load` is no command, and takes a model as that one does
    return str(get_args(inspect.signature(command).parameters[name].annotation)[1].help)


def _spelt(annotation: Any) -> str:
    if annotation == ImageInput:
        return "ImageInput"
    for name in _KINDS:
        if annotation in (kind := getattr(option_kinds, name), kind | None):
            return name if annotation == kind else f"{name} | None"
    text = re.sub(r"(\w+\.)+", "", inspect.formatannotation(annotation))
    return re.sub(r"Optional\[(.*)\]", r"\1 | None", text)


if __name__ == "__main__":
    print(stub())
