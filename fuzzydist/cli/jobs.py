"""The commands that do work on Ray."""

from typing import Annotated

import typer

from fuzzydist.cli import options as flag
from fuzzydist.cli.execute import execute
from fuzzydist.cli.options import argument

app = typer.Typer()


@app.command()
def run(
    out: Annotated[str, typer.Option(help="Gets train-index, model, index and results.", metavar="DIR")],
    train: Annotated[str | None, typer.Option(help="The examples: one folder per class.", metavar="SOURCE")] = None,
    input: Annotated[str | None, typer.Option(help="The images to classify.", metavar="SOURCE")] = None,
    model: Annotated[
        str | None, typer.Option(help="An existing model, in place of --train.", metavar="MODEL[@ID]")
    ] = None,
    descriptor: flag.Descriptor = None,
    size: flag.Size = None,
    label_columns: flag.LabelColumns = None,
    prune: flag.Prune = False,
    retry_failed: flag.RetryFailed = False,
    max_failed: flag.MaxFailed = None,
    image_timeout: flag.ImageTimeout = 60,
    labels: flag.Labels = None,
    source_labels: flag.SourceLabels = None,
    classes: flag.Classes = None,
    drop: flag.Drop = None,
    refresh: flag.Refresh = False,
    method: flag.Method = None,
    miss_rate: flag.MissRate = None,
    seed: flag.Seed = None,
    paper: flag.Paper = None,
    attributes: flag.Attributes = None,
    t_norm: flag.TNorm = None,
    membership: flag.Membership = None,
    bins: flag.Bins = None,
    core_at_mean: flag.CoreAtMean = None,
    wide_support: flag.WideSupport = None,
    sum_memberships: flag.SumMemberships = None,
    alpha_cut: flag.AlphaCut = None,
    equal_within: flag.EqualWithin = None,
    much_higher: flag.MuchHigher = None,
    address: flag.Address = None,
    workers: flag.Workers = None,
    as_json: flag.Json = False,
) -> None:
    """Index, train and classify on one start of Ray."""
    execute("run", locals())


@app.command()
def index(
    source: Annotated[str, argument("A folder, S3 prefix, tar, or CSV or Parquet manifest.", "SOURCE")],
    index: Annotated[str, argument("The table to create or bring up to date.", "INDEX")],
    descriptor: flag.Descriptor = None,
    size: flag.Size = None,
    label_columns: flag.LabelColumns = None,
    prune: flag.Prune = False,
    retry_failed: flag.RetryFailed = False,
    max_failed: flag.MaxFailed = None,
    image_timeout: flag.ImageTimeout = 60,
    address: flag.Address = None,
    workers: flag.Workers = None,
    as_json: flag.Json = False,
) -> None:
    """Extract the descriptors of new and changed images."""
    execute("index", locals())


@app.command()
def train(
    indexes: Annotated[list[str], argument("The first gives its source labels; label files reach all.", "INDEX...")],
    model: Annotated[str, argument("The model's folder.", "MODEL")],
    labels: flag.Labels = None,
    source_labels: flag.SourceLabels = None,
    classes: flag.Classes = None,
    drop: flag.Drop = None,
    refresh: flag.Refresh = False,
    method: flag.Method = None,
    miss_rate: flag.MissRate = None,
    seed: flag.Seed = None,
    paper: flag.Paper = None,
    attributes: flag.Attributes = None,
    t_norm: flag.TNorm = None,
    membership: flag.Membership = None,
    bins: flag.Bins = None,
    core_at_mean: flag.CoreAtMean = None,
    wide_support: flag.WideSupport = None,
    sum_memberships: flag.SumMemberships = None,
    alpha_cut: flag.AlphaCut = None,
    equal_within: flag.EqualWithin = None,
    much_higher: flag.MuchHigher = None,
    address: flag.Address = None,
    workers: flag.Workers = None,
    as_json: flag.Json = False,
) -> None:
    """Train the classes that are new or have changed."""
    execute("train", locals())


@app.command()
def classify(
    model: Annotated[str, argument("A model, or MODEL@ID for one of its versions.", "MODEL")],
    input: Annotated[str, argument("An index, or a source (then no descriptors are stored).", "INPUT")],
    results: Annotated[str, argument("The table to create or bring up to date.", "RESULTS")],
    label_columns: flag.LabelColumns = None,
    prune: flag.Prune = False,
    retry_failed: flag.RetryFailed = False,
    max_failed: flag.MaxFailed = None,
    image_timeout: flag.ImageTimeout = 60,
    address: flag.Address = None,
    workers: flag.Workers = None,
    as_json: flag.Json = False,
) -> None:
    """Score what this model has not scored yet."""
    execute("classify", locals())


@app.command()
def compact(
    location: Annotated[str, argument("An index or a result table.", "LOCATION")],
    grace_hours: Annotated[float, typer.Option(help="Keep unused shards this long, for readers.")] = 168,
    address: flag.Address = None,
    workers: flag.Workers = None,
    as_json: flag.Json = False,
) -> None:
    """Merge small shards, and remove those that nothing refers to."""
    execute("compact", locals())


@app.command()
def demo(
    out: Annotated[str, typer.Option(help="Gets the pictures and the tables.", metavar="DIR")] = "fuzzydist-demo",
    address: flag.Address = None,
    workers: flag.Workers = None,
    as_json: flag.Json = False,
) -> None:
    """Run the main job on a small sample, with nothing to prepare."""
    execute("demo", locals())
