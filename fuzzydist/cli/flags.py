"""Turning a verb's options into flags."""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from inspect import Parameter
from typing import Annotated, Any, Literal, cast

import typer

from fuzzydist.cli.execute import execute
from fuzzydist.option_kinds import ClassScores, Option, PlaceOrSwitch, Places, Renames, Resources, Words
from fuzzydist.options import OPTIONS_OF_VERB

_JSON = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]


def with_flags(declaration: Callable[..., None]) -> Callable[..., None]:
    """Return a command that calls the verb of this name, with the declared parameters and the verb's options."""
    verb = declaration.__name__
    options = OPTIONS_OF_VERB.get(verb, {}).values()

    @wraps(declaration)
    def command(as_json: bool, **arguments: Any) -> None:
        for option in options:
            if option.is_a(Resources, ClassScores) and arguments[option.name]:
                arguments[option.name] = _numbers_by_name(option, arguments[option.name])
            if option.is_a(PlaceOrSwitch) and arguments.pop(f"no_{option.name}"):
                if arguments[option.name] is not None:
                    raise typer.BadParameter("it cannot be given and turned off at once.", param_hint=option.flag)
                arguments[option.name] = False
        execute(verb, arguments, as_json)

    parameters = [
        *inspect.signature(declaration).parameters.values(),
        *(flag for option in options for flag in _flags(option)),
        Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=_JSON),
    ]
    cast(Any, command).__signature__ = inspect.Signature(parameters)
    return command


def _flags(option: Option) -> Iterator[Parameter]:
    kind: Any = cast(Any, Literal)[tuple(option.choices)] if option.choices else option.text_type
    kind = list[str] if option.is_a(Resources, ClassScores) else kind
    spelling = f"{option.flag}/--no-{option.flag[2:]}" if kind is bool and not option.switch else option.flag
    text = (
        f"{option.description} Repeatable."
        if option.is_a(Places, Words, Renames, Resources, ClassScores)
        else option.description
    )
    flag = typer.Option(spelling, help=text, metavar=option.metavar, rich_help_panel=option.section, show_default=False)
    yield Parameter(option.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, flag])
    if option.is_a(PlaceOrSwitch):
        off = typer.Option(f"--no-{option.flag[2:]}", help=f"Use no {option.name}.", rich_help_panel=option.section)
        yield Parameter(f"no_{option.name}", Parameter.KEYWORD_ONLY, default=False, annotation=Annotated[bool, off])


def _numbers_by_name(option: Option, pairs: list[str]) -> dict[str, float]:
    try:
        return {name: float(amount) for name, amount in (pair.rsplit("=", 1) for pair in pairs)}
    except ValueError:
        raise typer.BadParameter(
            f"write {option.metavar}, with a number after the =.", param_hint=option.flag
        ) from None
