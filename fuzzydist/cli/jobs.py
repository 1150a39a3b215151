"""The commands that do work on Ray."""

from typing import Annotated

import typer

from fuzzydist.cli import flags as flag
from fuzzydist.cli.execute import execute
from fuzzydist.cli.flags import argument

app = typer.Typer()


@app.command()
def run(
    job: Annotated[
        str | None, argument("A job file, with these flags as keys. Flags win over it.", "[JOB.yaml]")
    ] = None,
    out: Annotated[str | None, typer.Option(help="Gets train-index, model, index and results.", metavar="DIR")] = None,
    train: Annotated[str | None, typer.Option(help="The examples: one folder per class.", metavar="SOURCE")] = None,
    input: Annotated[str | None, typer.Option(help="The images to classify.", metavar="SOURCE")] = None,
    model: Annotated[
        str | None, typer.Option(help="An existing model, in place of --train.", metavar="MODEL[@ID]")
    ] = None,
    overrides: flag.Overrides = None,
    dry_run: Annotated[bool | None, typer.Option("--dry-run", help="Say what would be done; write nothing.")] = None,
    descriptor: flag.Descriptor = None,
    size: flag.Size = None,
    label_columns: flag.LabelColumns = None,
    prune: flag.Prune = None,
    retry_failed: flag.RetryFailed = None,
    max_failed: flag.MaxFailed = None,
    max_unknown: flag.MaxUnknown = None,
    image_timeout: flag.ImageTimeout = None,
    labels: flag.Labels = None,
    source_labels: flag.SourceLabels = None,
    classes: flag.Classes = None,
    drop: flag.Drop = None,
    refresh: flag.Refresh = None,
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
    resources: flag.Resources = None,
    worker_wait: flag.WorkerWait = None,
    as_json: flag.Json = False,
) -> None:
    """Index, train and classify on one start of Ray."""
    execute("run", locals() | {"resources": _amounts(resources) if resources else None})


def _amounts(pairs: list[str]) -> dict[str, float]:
    try:
        return {name: float(amount) for name, amount in (pair.rsplit("=", 1) for pair in pairs)}
    except ValueError:
        raise typer.BadParameter("write NAME=AMOUNT, such as spot=1.", param_hint="--resources") from None


@app.command()
def submit(
    job: Annotated[str, argument("A job file.", "JOB.yaml")],
    address: Annotated[
        str | None, typer.Option(help="The cluster's dashboard. Default: RAY_API_SERVER_ADDRESS.", metavar="URL")
    ] = None,
    overrides: flag.Overrides = None,
    wait: Annotated[bool, typer.Option(help="Stream the log, and exit with the job's status; or print its id.")] = True,
    install_deps: Annotated[bool, typer.Option("--install-deps", help="Have Ray install the dependencies.")] = False,
    as_json: flag.Json = False,
) -> None:
    """Run a job on a cluster through the Ray Jobs API. The token is RAY_AUTH_TOKEN."""
    execute("submit", locals())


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
