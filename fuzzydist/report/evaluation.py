"""How well a result table agrees with true labels, or with people's votes."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.metrics import alpha_evaluation, vote_cosine, vote_error
from fuzzydist.report.accuracy import Accuracy
from fuzzydist.report.columns import GroundTruth
from fuzzydist.report.curves import Curve, curve_of
from fuzzydist.report.leaks import find_leaks
from fuzzydist.report.provenance import Provenance
from fuzzydist.sources.labels.files import LabelFiles, require_distinct
from fuzzydist.sources.labels.votes import Votes
from fuzzydist.summary import PerClassSummary, abridged, grid
from fuzzydist.tables.results import label_mask, per_class, scored_classes, tagging_scores
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

UNKNOWN = "(unknown)"  # a column of the confusion matrix
NONE = "(none)"  # a row of the confusion matrix, for images that are none of the classes
_WIDEST_MATRIX = 24  # with more classes than this, the matrix is not printed


class Evaluation(PerClassSummary):
    """Figures over the scored images that have a truth. "Unknown" is right only for an image of no class."""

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
    # Each class's `images`, `precision`, `recall` and `average_precision`; see `Accuracy.figures`. Then the
    # `label_precision` and `label_recall` of the column `label`, and the `tag_precision` and `tag_recall` of `labels`.
    classes: dict[str, dict[str, Any]]
    confusion: dict[str, dict[str, int]]  # by true label, then by `label`
    votes: dict[str, float] | None
    copies_of_examples: int = 0  # among the images
    plot: str | None = None

    def __str__(self) -> str:
        lines = [
            f"{self.images:,} images" + (f" ({self.failed:,} more could not be read)" if self.failed else ""),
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
        metrics = ("label_precision", "label_recall", "tag_precision", "tag_recall", "average_precision")
        rows = [
            [name, f"{figures['images']:,}", *(_cell(figures[metric]) for metric in metrics)]
            for name, figures in self.classes.items()
        ]
        lines += ["", grid(["class", "images", "label: precision", "recall", "tags: precision", "recall", "AP"], rows)]
        if len(self.classes) <= _WIDEST_MATRIX:
            names = [*self.classes, UNKNOWN]
            short = names if len(names) <= 10 else [name[:4] for name in names]
            cells = [[true, *(str(row.get(name, ".")) for name in names)] for true, row in self.confusion.items()]
            lines += ["", grid(["true \\ label", *short], cells)]
        return "\n".join([*lines, f"Picture: {self.plot}"] if self.plot else lines)


def evaluate_truth(
    table: Table, files: LabelFiles, vote_file: Votes | None, alpha: float, plot: str | None
) -> tuple[Evaluation, dict[str, Curve]]:
    """Return the figures, and with a `plot` the curve of each class that has a true image."""
    files = vote_file.files if vote_file and not files.files else files
    rows, failed = _rows_with_truth(table, files)
    provenance = Provenance(table)
    leaked = find_leaks(provenance, _with_stated_groups(rows, files))
    if provenance.model is None or provenance.notes:
        log.info("The model or an index is out of reach, so copies of the examples may have gone unnoticed.")
    if leaked.any():
        log.warning(
            "%d of the %d test images are examples of the model, near copies of one, or in the group of one, such as "
            "%s. They make these figures too good.",
            leaked.sum(),
            len(rows),
            rows["uri"][int(leaked.argmax())].as_py(),
        )
    evaluation = _evaluation(rows, failed, vote_file, alpha)
    return replace(evaluation, copies_of_examples=int(leaked.sum()), plot=plot), _curves(rows) if plot else {}


def _with_stated_groups(rows: pa.Table, files: LabelFiles) -> pa.Table:
    """Return each row's `uri` and `group`. A label file's group wins over the source's."""
    groups = rows["group"]
    if any(statement.group for statement in files.statements):
        stated = [statement.group if (statement := files.about(uri)) else None for uri in rows["uri"].to_pylist()]
        groups = pc.coalesce(pa.array(stated, pa.string()), groups)
    return pa.table({"uri": rows["uri"], "group": groups})


def _curves(rows: pa.Table) -> dict[str, Curve]:
    classes = scored_classes(rows)
    names = list(dict.fromkeys([*classes, *pc.unique(pc.list_flatten(rows["truth"])).to_pylist()]))
    truth, tagged = label_mask(rows["truth"], names), label_mask(rows["labels"], names)
    scores = tagging_scores(rows, classes)
    return {
        name: curve_of(truth[:, number], scores[:, number], tagged[:, number], np.ones(len(rows)))
        for number, name in enumerate(classes)
        if truth[:, number].any()
    }


def _rows_with_truth(table: Table, files: LabelFiles) -> tuple[pa.Table, int]:
    """Return the scored rows that have a truth, with a column `truth`, and the number of failed rows that have one."""
    ground_truth, columns = GroundTruth(files), ["uri", "group", "label", "labels", "scores", "confidences"]
    parts, failed = [], 0
    for _, rows in table.scan(["source_labels", "none_of_these", "error", *columns]):
        truth = ground_truth.of(rows)
        rows = rows.append_column("truth", truth).filter(truth.is_valid())
        parts.append(rows.filter(pc.is_null(rows["error"])).select([*columns, "truth"]))
        failed += len(rows) - len(parts[-1])
    files.report_unmatched(table.location)
    if not any(map(len, parts)):
        raise FuzzydistError(
            f"No scored image in {table.location} has a true label. Give --labels, or classify one folder per class."
        )
    return pa.concat_tables(parts), failed


def _evaluation(rows: pa.Table, failed: int, vote_file: Votes | None, alpha: float) -> Evaluation:
    from sklearn.metrics import average_precision_score

    classes = scored_classes(rows)
    true_names = set(pc.unique(pc.list_flatten(rows["truth"])).to_pylist())
    require_distinct([*classes, *true_names])
    if foreign := sorted(true_names.difference(classes)):
        message = f"The model has no class for the labels {abridged(foreign, 5)}."
        if len(foreign) == len(true_names):
            log.warning("%s If those folders are not classes, give the truth with --labels.", message)
        else:
            log.warning("%s Their images count as wrong.", message)
    names = classes + foreign
    truth, tagged = label_mask(rows["truth"], names), label_mask(rows["labels"], names)
    label_numbers = pc.index_in(rows["label"], pa.array([None, *names], pa.string())).to_numpy()
    predicted = label_numbers[:, None] == np.arange(1, len(names) + 1)
    scores, confidences = per_class(rows["scores"], classes), per_class(rows["confidences"], names)
    accuracy = Accuracy()
    images, true = accuracy.add(_with_none(truth), label_numbers, _with_none(tagged))
    figures = {name: accuracy.figures(number) for number, name in enumerate(classes, 1)}
    for each, positive, values in zip(figures.values(), truth.T, scores.T, strict=False):
        each["average_precision"] = float(average_precision_score(positive, values)) if each["images"] else None
    for number, each in enumerate(figures.values(), 1):
        each["label_precision"], each["label_recall"] = accuracy.precision_and_recall(number, "label")
        each["tag_precision"], each["tag_recall"] = accuracy.precision_and_recall(number, "labels")
    averages = [each["average_precision"] for each in figures.values() if each["images"]]
    true_classes = truth[:, : len(classes)]
    return Evaluation(
        images=len(rows),
        failed=failed,
        multi_label=accuracy.multi_label,
        top1=float(np.mean((truth & predicted).any(axis=1) | ~(truth | predicted).any(axis=1))),
        unknown_rate=float(np.mean(~predicted.any(axis=1))),
        ruled_out_rate=float((true_classes & (confidences[:, : len(classes)] == 0)).sum() / max(true_classes.sum(), 1)),
        mean_possible=float((confidences > 0).sum(axis=1).mean()),
        mean_average_precision=float(np.mean(averages or [0])),
        micro_f1=float(2 * (truth & tagged).sum() / max(truth.sum() + tagged.sum(), 1)),
        alpha=alpha,
        alpha_evaluation=float(alpha_evaluation(truth, tagged, alpha).mean()),
        classes=figures,
        confusion=_confusion(names, true, label_numbers[images]),
        votes=_against_votes(vote_file, rows, confidences, names, alpha) if vote_file else None,
    )


def _with_none(mask: BoolArray) -> BoolArray:
    """Prepend the column of label number 0, which marks the rows without any label."""
    return np.column_stack([~mask.any(axis=1), mask])


def _confusion(names: list[str], true: IntArray, labels: IntArray) -> dict[str, dict[str, int]]:
    rows, columns = [NONE, *names], [UNKNOWN, *names]
    cells = Counter((rows[row], columns[column]) for row, column in zip(true, labels, strict=True))
    matrix: dict[str, dict[str, int]] = {}
    for (row, column), count in sorted(cells.items()):
        matrix.setdefault(row, {})[column] = count
    return matrix


def _against_votes(
    vote_file: Votes, rows: pa.Table, confidences: FloatArray, names: list[str], alpha: float
) -> dict[str, float]:
    """Compare each image's confidences with its share of the votes; Lim et al., eqs. 31-35."""
    per_image = [vote_file.about(uri) for uri in rows["uri"].to_pylist()]
    others = sorted(set().union(*per_image).difference(names))
    votes = np.array([[counts.get(name, 0) for name in names + others] for counts in per_image])
    voted = votes.any(axis=1)
    if not voted.any():
        raise FuzzydistError(f"{vote_file.file} has no vote for any of these images. Check its paths.")
    votes, shares = votes[voted], np.pad(confidences[voted], ((0, 0), (0, len(others))))
    errors, deviations = vote_error(votes, shares)
    return {
        "images": int(voted.sum()),
        "alpha_evaluation": float(alpha_evaluation(votes > 0, shares > 0, alpha).mean()),
        "cosine": float(vote_cosine(votes, shares).mean()),
        "error": float(errors.mean()),
        "error_deviation": float(deviations.mean()),
    }


def _cell(value: float | None) -> str:
    return "." if value is None else f"{value:.3f}"
