"""The commands that draw pictures and look images up."""

import typer

app = typer.Typer()
