"""`evaluate`: results against the truth."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.metrics import alpha_evaluation, vote_cosine, vote_error
from fuzzydist.sources.labels.files import LabelFiles, require_distinct
from fuzzydist.sources.labels.votes import Votes
from fuzzydist.storage.arguments import Places, locations
from fuzzydist.storage.location import Place, locate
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


def evaluate(
    results: Place, *, labels: Places | None = None, votes: Place | None = None, alpha: float = 1
) -> Evaluation:
    """Compare results with their `source_labels`, or with label files, or with a file of `votes`.

    With label files, only the images that they name are counted. `alpha` is the harshness of the α-evaluation.
    """
    if alpha < 0:
        raise UsageError(f"--alpha cannot be negative, found {alpha:g}.")
    table = Table.open(locate(results), "results")
    ballot = Votes(locate(votes)) if votes is not None else None
    files = LabelFiles(locations(labels))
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
    first = rows["label"].to_pylist()
    chosen = _mask([[label] if label else [] for label in first], names)
    confidences = per_class(rows["confidences"], names)
    multi_label = bool((truth.sum(axis=1) > 1).any())
    figures = _per_class(classes, truth, tagged if multi_label else chosen, per_class(rows["scores"], classes))
    averages = [own["average_precision"] for own in figures.values() if own["images"]]
    known = truth[:, : len(classes)]
    return Evaluation(
        images=len(rows),
        failed=failed,
        multi_label=multi_label,
        top1=float(np.mean((truth & chosen).any(axis=1) | ~(truth | chosen).any(axis=1))),
        unknown_rate=float(np.mean(~chosen.any(axis=1))),
        ruled_out_rate=float((known & (confidences[:, : len(classes)] == 0)).sum() / max(known.sum(), 1)),
        mean_possible=float((confidences > 0).sum(axis=1).mean()),
        mean_average_precision=float(np.mean(averages or [0])),
        micro_f1=float(2 * (truth & tagged).sum() / max(truth.sum() + tagged.sum(), 1)),
        alpha=alpha,
        alpha_evaluation=float(alpha_evaluation(truth, tagged, alpha).mean()),
        classes=figures,
        confusion=_confusion(truths, first),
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


def _per_class(classes: list[str], truth: BoolArray, given: BoolArray, scores: FloatArray) -> dict[str, dict[str, Any]]:
    from sklearn.metrics import average_precision_score

    figures = {}
    for number, name in enumerate(classes):
        true, said = truth[:, number], given[:, number]
        figures[name] = {
            "images": int(true.sum()),
            "precision": float(true[said].mean()) if said.any() else None,
            "recall": float(said[true].mean()) if true.any() else None,
            "average_precision": float(average_precision_score(true, scores[:, number])) if true.any() else None,
        }
    return figures


def _confusion(truths: list[frozenset[str]], first: list[str | None]) -> dict[str, dict[str, int]]:
    """An image whose `label` is one of its true labels is counted there alone; a wrong one under each."""
    pairs = Counter(
        (true, label or UNKNOWN)
        for labels, label in zip(truths, first, strict=True)
        for true in ([label] if label in labels else labels or [NONE])
    )
    matrix: dict[str, dict[str, int]] = {}
    for (true, label), count in sorted(pairs.items()):
        matrix.setdefault(str(true), {})[label] = count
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
