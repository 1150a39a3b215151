"""The commands that draw pictures and look images up."""

from typing import Annotated

import typer

from fuzzydist.cli import flags as flag
from fuzzydist.cli.execute import execute
from fuzzydist.cli.flags import argument

app = typer.Typer()


@app.command()
def explain(
    model: Annotated[str, argument("A model, or MODEL@ID.", "MODEL")],
    image: Annotated[str, argument("An image file, or the `uri` of a tar member or a vector.", "IMAGE")],
    out: Annotated[str | None, typer.Option(help="Draw the explanation here.", metavar="FILE.png")] = None,
    top: Annotated[int, typer.Option(help="Explain this many leading classes.", metavar="N")] = 3,
    class_: Annotated[
        list[str] | None, typer.Option("--class", help="Explain these classes instead.", metavar="A,B")
    ] = None,
    index: Annotated[
        str | None,
        typer.Option("--index", help="Where a vector is stored. Default: the model's own indexes.", metavar="INDEX"),
    ] = None,
    as_json: flag.Json = False,
) -> None:
    """Show why one image gets its scores."""
    execute("explain", locals())


@app.command()
def search(
    index: Annotated[str, argument("An index.", "INDEX")],
    like: Annotated[str | None, typer.Option(help="Find the images most like this one.", metavar="IMAGE")] = None,
    model: Annotated[
        str | None, typer.Option("--model", help="The model whose classes the query names.", metavar="MODEL")
    ] = None,
    class_: Annotated[list[str] | None, typer.Option("--class", help="Find this class.", metavar="A")] = None,
    and_: Annotated[list[str] | None, typer.Option("--and", help="With this one too. Repeatable.", metavar="B")] = None,
    not_: Annotated[list[str] | None, typer.Option("--not", help="Without this one. Repeatable.", metavar="C")] = None,
    top: Annotated[int, typer.Option(help="Show this many images.", metavar="N")] = 20,
    out: Annotated[str | None, typer.Option(help="Draw a contact sheet here.", metavar="FILE.png")] = None,
    address: flag.Address = None,
    workers: flag.Workers = None,
    as_json: flag.Json = False,
) -> None:
    """Find the images that are most like one, or that best fit a fuzzy query."""
    execute("search", locals())
