"""Turning a verb's options into flags."""

import inspect
from collections.abc import Callable
from functools import wraps
from inspect import Parameter
from typing import Annotated, Any, Literal, cast

import typer

from fuzzydist.cli.execute import execute
from fuzzydist.options import OPTIONS_OF_VERB, Option, Places, Resources

_JSON = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]


def with_flags(declaration: Callable[..., None]) -> Callable[..., None]:
    """Return a command that calls the verb of this name, with the declared parameters and the verb's options."""
    verb = declaration.__name__

    @wraps(declaration)
    def command(as_json: bool, **arguments: Any) -> None:
        if arguments.get("resources"):
            arguments["resources"] = _amounts(arguments["resources"])
        execute(verb, arguments, as_json)

    parameters = [
        *inspect.signature(declaration).parameters.values(),
        *map(_flag, OPTIONS_OF_VERB.get(verb, {}).values()),
        Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=_JSON),
    ]
    cast(Any, command).__signature__ = inspect.Signature(parameters)
    return command


def _flag(option: Option) -> Parameter:
    kind: Any = cast(Any, Literal)[tuple(option.choices)] if option.choices else option.text_type
    kind = list[str] if option.is_a(Resources) else kind
    spelling = f"{option.flag}/--no-{option.flag[2:]}" if kind is bool and not option.switch else option.flag
    text = f"{option.description} Repeatable." if option.is_a(Places, Resources) else option.description
    flag = typer.Option(spelling, help=text, metavar=option.metavar, rich_help_panel=option.section, show_default=False)
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, flag])


def _amounts(pairs: list[str]) -> dict[str, float]:
    try:
        return {name: float(amount) for name, amount in (pair.rsplit("=", 1) for pair in pairs)}
    except ValueError:
        raise typer.BadParameter("write NAME=AMOUNT, such as spot=1.", param_hint="--resources") from None
