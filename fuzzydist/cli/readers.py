"""The commands that only read what the jobs have stored."""

from typing import Annotated

import typer

from fuzzydist.cli import flags as flag
from fuzzydist.cli.execute import execute
from fuzzydist.cli.flags import argument

app = typer.Typer()


@app.command()
def evaluate(
    results: Annotated[str, argument("A result table.", "RESULTS")],
    labels: Annotated[
        list[str] | None, typer.Option(help="The truth, in place of the source labels.", metavar="FILE")
    ] = None,
    votes: Annotated[
        str | None, typer.Option(help="People's votes: path, label and optionally votes.", metavar="FILE")
    ] = None,
    alpha: Annotated[float, typer.Option(help="The harshness of the α-evaluation.")] = 1,
    as_json: flag.Json = False,
) -> None:
    """Compare results with the truth."""
    execute("evaluate", locals())


@app.command()
def export(
    results: Annotated[str, argument("A result table, or an index.", "RESULTS")],
    file: Annotated[str, argument("Ends in .csv, .jsonl or .parquet.", "FILE")],
    since: Annotated[
        int | None, typer.Option(help="Only images whose tags changed after this table version.", metavar="VERSION")
    ] = None,
    as_json: flag.Json = False,
) -> None:
    """Write a table as one file."""
    execute("export", locals())


@app.command()
def status(
    location: Annotated[str, argument("An index, a model, a result table, or the output of `run`.", "LOCATION")],
    as_json: flag.Json = False,
) -> None:
    """Show what is stored, the failures by cause, and the latest runs."""
    execute("status", locals())
