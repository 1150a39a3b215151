"""How well a result table agrees with true labels, or with people's votes."""

import heapq
import logging
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzydist.report.curves import MOST_CURVES, Curve, ScoreCounts
from fuzzydist.report.leaks import find_leaks
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.tested import TestedRows
from fuzzydist.report.totals import NONE, UNKNOWN, TruthTotals, VoteTotals
from fuzzydist.sources.labels.files import require_distinct
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.sources.labels.votes import Votes
from fuzzydist.summary import PerClassSummary, abridged, grid
from fuzzydist.tables.results import per_class, tagging_scores, unrecorded_note
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

_WIDEST_MATRIX = 24  # with more classes than this, the matrix is not printed
_LONGEST_TABLE = 100  # with more classes than this, only the weakest are printed
_LISTED = 20  # of the weakest classes, and of the most frequent confusions
_COLUMNS = (  # each figure's key, heading and format
    ("images", "images", ","),
    ("label_precision", "label: precision", ".3f"),
    ("label_recall", "recall", ".3f"),
    ("tag_precision", "tags: precision", ".3f"),
    ("tag_recall", "recall", ".3f"),
    ("average_precision", "AP", ".3f"),
    ("unsure", "unsure", ","),
    ("tag_or_unsure_recall", "recall with unsure", ".3f"),
)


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
    # Last, the images for which it is `unsure`, and its `tag_or_unsure_recall`; both None if any row lacks `unsure`.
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
        lines += ["", *self._class_lines(), *self._confusion_lines()]
        return "\n".join([*lines, f"Picture: {self.plot}"] if self.plot else lines)

    def _class_lines(self) -> list[str]:
        names, title = list(self.classes), []
        if len(names) > _LONGEST_TABLE:
            names = _weakest_first(self.classes)[:_LISTED]
            title = [f"The {len(names)} of {len(self.classes):,} classes with the lowest AP; --json gives them all."]
        rows = [[name, *(_cell(self.classes[name][key], form) for key, _, form in _COLUMNS)] for name in names]
        return [*title, grid(["class", *(heading for _, heading, _ in _COLUMNS)], rows)]

    def _confusion_lines(self) -> list[str]:
        if len(self.classes) <= _WIDEST_MATRIX:
            names = [*self.classes, UNKNOWN]
            short = names if len(names) <= 10 else [name[:4] for name in names]
            cells = [[true, *(str(row.get(name, ".")) for name in names)] for true, row in self.confusion.items()]
            return ["", grid(["true \\ label", *short], cells)]
        mistakes = (
            (-count, true, label)
            for true, row in self.confusion.items()
            for label, count in row.items()
            if true != label and (true, label) != (NONE, UNKNOWN)
        )
        cells = [[true, label, f"{-count:,}"] for count, true, label in heapq.nsmallest(_LISTED, mistakes)]
        return ["", "The most frequent confusions:", grid(["true", "label", "images"], cells)] if cells else []


def evaluate_truth(
    table: Table, files: TruthFiles, vote_file: Votes | None, alpha: float, plot: str | None
) -> tuple[Evaluation, dict[str, Curve]]:
    """Return the figures, and with a `plot` the curves of the classes that have a true image, or of the weakest.

    The scores are read twice. The first pass finds the true images' scores, and the second ranks them among all.
    """
    provenance = Provenance(table)
    tested = TestedRows(provenance, vote_file.files if vote_file and not files.files else files)
    if vote_file:
        vote_file.rename(tested.ground_truth.renamed)
    copies = _warn_of_leaks(provenance, tested)
    totals, voted_for = TruthTotals(alpha), set[str]()
    for rows in tested.with_truth(totals.COLUMNS):
        totals.add(rows)
        if vote_file:
            voted_for.update(*map(vote_file.about, rows["uri"].to_pylist()))
    _check_names(totals.classes, totals.true_names)
    if totals.unsure.unrecorded:
        log.info("%s", unrecorded_note(totals.unsure.unrecorded))

    ranks = ScoreCounts(totals.positives())
    tag_ranks = ScoreCounts(totals.positives(for_tagging=True), for_curves=True) if plot else None
    votes = VoteTotals(vote_file, sorted(totals.classes | totals.true_names | voted_for), alpha) if vote_file else None
    for rows in tested.batches(["uri", "scores", *(["confidences"] if tag_ranks or votes else [])]):
        ranks.add(per_class(rows["scores"], ranks.classes))
        if tag_ranks:
            tag_ranks.add(tagging_scores(rows, tag_ranks.classes))
        if votes:
            votes.add(rows)
    evaluation = _evaluation(totals, ranks, tested.failed, votes.figures() if votes else None)
    curves = _curves(evaluation, tag_ranks) if tag_ranks else {}
    return replace(evaluation, copies_of_examples=copies, plot=plot), curves


def _warn_of_leaks(provenance: Provenance, tested: TestedRows) -> int:
    """Return how many test images the model has seen."""
    count, first = find_leaks(provenance, tested)
    if provenance.model is None or provenance.notes:
        log.info("The model or an index is out of reach, so copies of the examples may have gone unnoticed.")
    if count:
        log.warning(
            "%d of the %d test images are examples of the model, near copies of one, or in the group of one, such as "
            "%s. They make these figures too good.",
            *(count, tested.count, first),
        )
    return count


def _check_names(classes: set[str], true_names: set[str]) -> None:
    require_distinct(classes | true_names)
    if foreign := sorted(true_names - classes):
        message = f"The model has no class for the labels {abridged(foreign, 5)}."
        if len(foreign) == len(true_names):
            log.warning("%s If those folders are not classes, give the truth with --labels.", message)
        else:
            log.warning("%s Their images count as wrong.", message)


def _evaluation(totals: TruthTotals, ranks: ScoreCounts, failed: int, votes: dict[str, float] | None) -> Evaluation:
    accuracy, images = totals.accuracy, totals.accuracy.images
    figures = {name: accuracy.figures(name) for name in sorted(totals.classes)}
    for name, each in figures.items():
        each["average_precision"] = ranks.average_precision(name) if each["images"] else None
        each["label_precision"], each["label_recall"] = accuracy.precision_and_recall(name, "label")
        each["tag_precision"], each["tag_recall"] = accuracy.precision_and_recall(name, "labels")
        each["unsure"] = each["tag_or_unsure_recall"] = None
        if not totals.unsure.unrecorded:
            each["unsure"] = totals.unsure.classes[name]
            each["tag_or_unsure_recall"] = totals.tagged_or_unsure[name] / each["images"] if each["images"] else None
    averages = [each["average_precision"] for each in figures.values() if each["images"]]
    of_classes, true_labels = (sum(accuracy.true[name] for name in names) for names in (figures, totals.true_names))
    return Evaluation(
        images=images,
        failed=failed,
        multi_label=accuracy.multi_label,
        top1=accuracy.top1(),
        unknown_rate=totals.unknown / images,
        ruled_out_rate=sum(totals.ruled_out[name] for name in figures) / max(of_classes, 1),
        mean_possible=totals.possible / images,
        mean_average_precision=float(np.mean(averages or [0])),
        micro_f1=2 * totals.true_tags / max(true_labels + totals.tags, 1),
        alpha=totals.alpha,
        alpha_evaluation=totals.alpha_evaluation / images,
        classes=figures,
        confusion={true: dict(sorted(row.items())) for true, row in sorted(totals.confusion.items())},
        votes=votes,
    )


def _curves(evaluation: Evaluation, ranks: ScoreCounts) -> dict[str, Curve]:
    figures = evaluation.classes
    names = ranks.classes if len(ranks.classes) <= MOST_CURVES else _weakest_first(figures)[:MOST_CURVES]
    return {
        name: Curve(*ranks.curve(name), (figures[name]["tag_precision"], figures[name]["tag_recall"])) for name in names
    }


def _weakest_first(classes: dict[str, dict[str, Any]]) -> list[str]:
    """Sort the classes by their average precision. Those without a true image have none, and come last."""
    return sorted(classes, key=lambda name: (not classes[name]["images"], classes[name]["average_precision"] or 0))


def _cell(value: float | None, form: str) -> str:
    return "." if value is None else format(value, form)
