"""A result table's figures against true labels, or against people's votes."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.metrics import alpha_evaluation, vote_cosine, vote_error
from fuzzydist.report.accuracy import Accuracy
from fuzzydist.sources.labels.files import LabelFiles, require_distinct
from fuzzydist.sources.labels.votes import Votes
from fuzzydist.summary import Summary, grid
from fuzzydist.tables.results import per_class
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

UNKNOWN = "(unknown)"  # a column of the confusion matrix
NONE = "(none)"  # its row for images that are none of the classes
_WIDEST_MATRIX = 24


@dataclass(frozen=True, repr=False)
class Evaluation(Summary):
    """Figures over the scored images that have a truth. An unknown image is right only if it has no class."""

    images: int
    failed: int  # images with a truth that could not be read; they are in no other figure
    multi_label: bool
    top1: float
    unknown_rate: float
    ruled_out_rate: float  # of the true labels that the model has a class for
    mean_possible: float
    mean_average_precision: float
    micro_f1: float  # of `labels`
    alpha: float
    alpha_evaluation: float  # of `labels`
    # `images`, `precision`, `recall` and `average_precision`. With multi-label truth of `labels`, else of `label`.
    classes: dict[str, dict[str, Any]]
    confusion: dict[str, dict[str, int]]  # by true label, then by `label`
    votes: dict[str, float] | None

    def to_arrow(self) -> pa.Table:
        """Return one row per class."""
        return pa.Table.from_pylist([{"class": name} | figures for name, figures in self.classes.items()])

    def __str__(self) -> str:
        lines = [
            f"{self.images:,} images" + f" ({self.failed:,} more could not be read)" * bool(self.failed),
            f"top-1 {self.top1:.2%}, unknown {self.unknown_rate:.2%}, true class ruled out {self.ruled_out_rate:.2%}, "
            f"{self.mean_possible:.2f} classes possible on average",
        ]
        if self.multi_label:
            lines.append(
                f"mAP {self.mean_average_precision:.3f}, micro F1 {self.micro_f1:.3f}, "
                f"α-evaluation {self.alpha_evaluation:.3f} (α = {self.alpha:g})"
            )
        if self.votes:
            lines.append("against the votes: " + ", ".join(f"{name} {value:.3g}" for name, value in self.votes.items()))
        rows = [
            [
                name,
                f"{own['images']:,}",
                *(_figure(own[key]) for key in ("precision", "recall", "average_precision")),
            ]
            for name, own in self.classes.items()
        ]
        lines += ["", grid(["class", "images", "precision", "recall", "AP"], rows)]
        if len(self.classes) <= _WIDEST_MATRIX:
            names = [*self.classes, UNKNOWN]
            short = names if len(names) <= 10 else [name[:4] for name in names]
            cells = [[true, *(str(row.get(name, ".")) for name in names)] for true, row in self.confusion.items()]
            lines += ["", grid(["true \\ label", *short], cells)]
        return "\n".join(lines)


def evaluate_table(table: Table, files: LabelFiles, ballot: Votes | None, alpha: float) -> Evaluation:
    from sklearn.metrics import average_precision_score

    rows, truths, failed = _with_truth(table, files, ballot)
    classes = sorted({name for chunk in rows["scores"].chunks for name in pc.unique(chunk.keys).to_pylist()})
    true_names = set().union(*truths)
    require_distinct([*classes, *true_names])
    foreign = sorted(true_names.difference(classes))
    if foreign:
        message = f"The model has no class for the labels {', '.join(foreign[:5])}{', ...' * (len(foreign) > 5)}."
        if len(foreign) == len(true_names):
            log.warning("%s If those folders are not classes, give the truth with --labels.", message)
        else:
            log.warning("%s Their images count as wrong.", message)
    names = classes + foreign
    truth = _mask(truths, names)
    tagged = _mask(rows["labels"].to_pylist(), names)
    chosen = _mask([[label] if label else [] for label in rows["label"].to_pylist()], names)
    confidences = per_class(rows["confidences"], names)
    accuracy, scores = Accuracy(), per_class(rows["scores"], classes)
    label_numbers = _with_none(chosen).argmax(axis=1)
    images, true = accuracy.add(_with_none(truth), label_numbers, _with_none(tagged))
    figures = {name: accuracy.figures(number) for number, name in enumerate(classes, 1)}
    for each, positive, values in zip(figures.values(), truth.T, scores.T, strict=False):
        each["average_precision"] = float(average_precision_score(positive, values)) if each["images"] else None
    averages = [own["average_precision"] for own in figures.values() if own["images"]]
    known = truth[:, : len(classes)]
    return Evaluation(
        images=len(rows),
        failed=failed,
        multi_label=accuracy.multi_label,
        top1=float(np.mean((truth & chosen).any(axis=1) | ~(truth | chosen).any(axis=1))),
        unknown_rate=float(np.mean(~chosen.any(axis=1))),
        ruled_out_rate=float((known & (confidences[:, : len(classes)] == 0)).sum() / max(known.sum(), 1)),
        mean_possible=float((confidences > 0).sum(axis=1).mean()),
        mean_average_precision=float(np.mean(averages or [0])),
        micro_f1=float(2 * (truth & tagged).sum() / max(truth.sum() + tagged.sum(), 1)),
        alpha=alpha,
        alpha_evaluation=float(alpha_evaluation(truth, tagged, alpha).mean()),
        classes=figures,
        confusion=_confusion(names, true, label_numbers[images]),
        votes=_against_votes(ballot, rows["uri"].to_pylist(), confidences, names, alpha) if ballot else None,
    )


def _with_truth(table: Table, files: LabelFiles, ballot: Votes | None) -> tuple[pa.Table, list[frozenset[str]], int]:
    """Return the scored rows that have a truth, that truth, and how many more failed."""
    stating = files if files.files else ballot.files if ballot else None
    stated = pa.array(stating.uris() if stating else [], pa.string())
    parts = [table.schema.empty_table().select(["uri", "label", "labels", "scores", "confidences"])]
    truths: list[frozenset[str]] = []
    failed = 0
    for _, rows in table.scan(["source_labels", "error", *parts[0].column_names]):
        if stating:
            rows = rows.filter(pc.is_in(rows["uri"], stated))
            own = [statement.labels for uri in rows["uri"].to_pylist() if (statement := stating.about(uri))]
        else:
            rows = rows.filter(pc.greater(pc.list_value_length(rows["source_labels"]), 0))
            own = list(map(frozenset, rows["source_labels"].to_pylist()))
        good = pc.is_null(rows["error"])
        truths += [labels for labels, keep in zip(own, good.to_pylist(), strict=True) if keep]
        parts.append(rows.filter(good).select(parts[0].column_names))
        failed += len(rows) - len(parts[-1])
    if stating:
        stating.report_unmatched(table.location)
    if not truths:
        raise FuzzydistError(
            f"No scored image in {table.location} has a true label. Give --labels, or classify one folder per class."
        )
    return pa.concat_tables(parts), truths, failed


def _mask(sets: list[Any], names: list[str]) -> BoolArray:
    numbers = {name: number for number, name in enumerate(names)}
    mask = np.zeros((len(sets), len(names)), bool)
    for row, labels in zip(mask, sets, strict=True):
        row[[numbers[label] for label in labels]] = True
    return mask


def _with_none(mask: BoolArray) -> BoolArray:
    """Put first a column that marks the rows without any class."""
    return np.column_stack([~mask.any(axis=1), mask])


def _confusion(names: list[str], true: IntArray, labels: IntArray) -> dict[str, dict[str, int]]:
    rows, columns = [NONE, *names], [UNKNOWN, *names]
    cells = Counter((rows[row], columns[column]) for row, column in zip(true, labels, strict=True))
    matrix: dict[str, dict[str, int]] = {}
    for (row, column), count in sorted(cells.items()):
        matrix.setdefault(row, {})[column] = count
    return matrix


def _against_votes(
    ballot: Votes, uris: list[str], confidences: FloatArray, names: list[str], alpha: float
) -> dict[str, float]:
    """Lim et al., eqs. 31-35."""
    cast = [ballot.about(uri) for uri in uris]
    others = sorted(set().union(*cast).difference(names))
    votes = np.array([[own.get(name, 0) for name in names + others] for own in cast])
    voted = votes.any(axis=1)
    if not voted.any():
        raise FuzzydistError(f"{ballot.file} has no vote for any of these images. Check its paths.")
    votes, shares = votes[voted], np.pad(confidences[voted], ((0, 0), (0, len(others))))
    errors, deviations = vote_error(votes, shares)
    return {
        "images": int(voted.sum()),
        "alpha_evaluation": float(alpha_evaluation(votes > 0, shares > 0, alpha).mean()),
        "cosine": float(vote_cosine(votes, shares).mean()),
        "error": float(errors.mean()),
        "error_deviation": float(deviations.mean()),
    }


def _figure(value: float | None) -> str:
    return "." if value is None else f"{value:.3f}"
