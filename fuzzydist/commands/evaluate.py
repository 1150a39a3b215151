"""`evaluate`: how well a result table agrees with true labels, with people's votes, or with an audit."""

from typing import overload

from fuzzydist.errors import UsageError
from fuzzydist.option_kinds import Place, Places, check_range
from fuzzydist.report.audit_figures import AuditEvaluation, evaluate_audit
from fuzzydist.report.curves import MOST_CURVES
from fuzzydist.report.evaluation import Evaluation, evaluate_truth
from fuzzydist.report.queries import png_target
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.sources.labels.votes import Votes
from fuzzydist.storage.location import locate, locations, storage
from fuzzydist.tables.table import Table


@overload
def evaluate(results: Place, *, audit: Place, plot: Place | None = None) -> AuditEvaluation: ...
@overload
def evaluate(
    results: Place,
    *,
    labels: Places | None = None,
    votes: Place | None = None,
    alpha: float = 1,
    plot: Place | None = None,
) -> Evaluation: ...
def evaluate(
    results: Place,
    *,
    labels: Places | None = None,
    votes: Place | None = None,
    alpha: float = 1,
    audit: Place | None = None,
    plot: Place | None = None,
) -> Evaluation | AuditEvaluation:
    """Compare results with their `source_labels`, or with label files, a file of `votes`, or an answered `audit`.

    With label files, only the images that they name are counted. `alpha` is the harshness of the α-evaluation.
    `plot` is a PNG file for the classes' precision-recall curves.
    """
    check_range("--alpha", alpha, ge=0)
    if audit is not None and (labels or votes is not None):
        raise UsageError("An audit takes the place of other truths. Give --audit without --labels and --votes.")
    picture = None if plot is None else png_target(plot, None, "--plot")
    table = Table.open(locate(results), "results")
    if picture:
        table.require_outside(picture)
    summary: Evaluation | AuditEvaluation
    if audit is None:
        files = TruthFiles(locations(labels))
        summary, curves = evaluate_truth(table, files, None if votes is None else Votes(locate(votes)), alpha, picture)
        count = sum(bool(figures["images"]) for figures in summary.classes.values())
        note = f"The {MOST_CURVES} of {count:,} classes with the lowest average precision."
    else:
        summary, curves = evaluate_audit(table, locate(audit), picture)
        count, curves = len(curves), dict(list(curves.items())[:MOST_CURVES])
        note = f"The first {MOST_CURVES} of {count:,} classes."
    if picture:
        from fuzzydist.report.figures.precision_recall import curves_figure

        caption = table.location if audit is None else f"{table.location}, estimated from an audit"
        storage(picture).write(picture, curves_figure(caption, curves, note if count > MOST_CURVES else ""))
    return summary
