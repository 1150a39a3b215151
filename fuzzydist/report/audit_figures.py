"""What an answered audit says of a result table."""

import logging
from typing import Any

import numpy as np

from fuzzydist.audits.answers import answered, read_answers
from fuzzydist.audits.estimates import RISK, ClassAudit, Estimate
from fuzzydist.audits.population import Population
from fuzzydist.errors import FuzzydistError
from fuzzydist.report.curves import Curve, curve_of
from fuzzydist.report.provenance import Provenance
from fuzzydist.summary import PerClassSummary, abridged, grid
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)


class AuditEvaluation(PerClassSummary):
    """Estimates for the whole table. Each has a `_low` and a `_high` bound, which hold with the stated confidence."""

    answers: int
    confidence: float
    # Each class's `answers` and `tags`, the `precision` of its tags, and its `true_count` of images, tagged or not.
    classes: dict[str, dict[str, Any]]
    plot: str | None

    def __str__(self) -> str:
        rows = [
            [
                name,
                f"{row['answers']:,}",
                f"{row['tags']:,}",
                *_cells(row, "precision", ".3f"),
                *_cells(row, "true_count", ","),
            ]
            for name, row in self.classes.items()
        ]
        interval = f"{self.confidence:.0%} interval"
        table = grid(["class", "answers", "tags", "precision", interval, "true count", interval], rows)
        return "\n".join([f"{self.answers:,} answers", "", table, *([f"Picture: {self.plot}"] if self.plot else [])])


def evaluate_audit(table: Table, file: str, plot: str | None) -> tuple[AuditEvaluation, dict[str, Curve]]:
    model = Provenance(table).scoring_model()
    listed = read_answers(file, model.renamed if model else None)
    answers = answered(listed)
    if not answers:
        raise FuzzydistError(f"{file} has no answers yet. Write yes or no under `correct`.")
    audits = Population(table, model).match(listed, file)
    if unusable := [name for name in answers if name not in audits]:
        message = (
            f"No answer for {abridged(unusable, 5)} is about these results, as after a retraining. Run `audit` again."
        )
        if not audits:
            raise FuzzydistError(message)
        log.warning("%s", message)
    classes = {name: _figures(audit) for name, audit in sorted(audits.items())}
    curves = {
        name: curve_of(audit.correct, audit.scores, audit.tagged, audit.weights())
        for name, audit in sorted(audits.items())
        if plot and audit.correct.any()
    }
    return AuditEvaluation(sum(row["answers"] for row in classes.values()), 1 - RISK, classes, plot), curves


def _figures(audit: ClassAudit) -> dict[str, Any]:
    precision, count = audit.precision(), audit.true_count()
    whole = Estimate(round(count.value), int(np.floor(count.low + 1e-6)), int(np.ceil(count.high - 1e-6)))
    figures: dict[str, Any] = {"answers": len(audit.scores), "tags": int(audit.sizes[1].sum())}
    for name, estimate in (("precision", precision), ("true_count", whole)):
        values = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
        figures |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
    return figures


def _cells(row: dict[str, Any], name: str, form: str) -> list[str]:
    if row[name] is None:
        return [".", "."]
    return [f"{row[name]:{form}}", f"{row[f'{name}_low']:{form}} to {row[f'{name}_high']:{form}}"]
