"""The command that writes the web page in which results are reviewed and corrected."""

from typing import Annotated

import typer

from fuzzydist.cli import flags as flag
from fuzzydist.cli.execute import execute
from fuzzydist.cli.flags import argument

app = typer.Typer()


@app.command()
def report(
    results: Annotated[str, argument("A result table.", "RESULTS")],
    out: Annotated[str, typer.Option(help="The page to write.", metavar="FILE.html", show_default=False)],
    labels: Annotated[
        list[str] | None, typer.Option(help="The truth for the confusion matrix. Default: folders.", metavar="FILE")
    ] = None,
    images: Annotated[int, typer.Option(help="Show at most this many images.", metavar="N")] = 1500,
    model: Annotated[str | None, typer.Option(help="The model, if it has moved.", metavar="LOCATION")] = None,
    index: Annotated[str | None, typer.Option(help="The input's index, if it has moved.", metavar="LOCATION")] = None,
    as_json: flag.Json = False,
) -> None:
    """Write a page for reviewing results and correcting labels."""
    execute("report", locals())
