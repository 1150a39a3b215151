"""The `fuzzydist` command."""

import io
import sys
from typing import Annotated

import typer

from fuzzydist.cli import commands
from fuzzydist.cli.execute import exit_soon_after_signal

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"fuzzydist {version('fuzzydist')}")
        raise typer.Exit


@app.callback()
def fuzzydist(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    """Tag large image collections on Ray. Every location is a path or s3://bucket/prefix."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a scheduler's locale may lack the ranking's symbols
        sys.stdout.reconfigure(errors="backslashreplace")
    exit_soon_after_signal()
    app(prog_name="fuzzydist")
