"""The FQRC paper's own experiments, as printed and by default: python -m benchmarks.fqrc_paper [mls osr]"""

import csv
import sys
from dataclasses import replace

import numpy as np

from benchmarks.datasets import DATA, load
from benchmarks.training import draw, top1, train
from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray
from fuzzydist.fuzzy.fqrc.relative import Ordering, relative_values
from fuzzydist.fuzzy.fqrc.trapezoids import Histograms, Trapezoids, aggregate
from fuzzydist.fuzzy.methods.base import SharedExamples
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.metrics import alpha_evaluation
from fuzzydist.options import MethodOptions

PRINTED = MethodOptions("fqrc", paper=True)


def read_mls(split: str) -> tuple[Features, BoolArray]:
    table = np.loadtxt(DATA / "mls" / f"{split}.csv", np.float32, delimiter=",", skiprows=1)
    return Features.of_vectors(table[:, :294]), table[:, 294:] > 0


def mls() -> None:
    """Table XI, whose protocol keeps only the test rows with several labels."""
    known, (test, truth) = read_mls("train"), read_mls("test")
    forms = {
        "as printed": PRINTED,
        "support one bin wider": replace(PRINTED, wide_support=True),
        "all three later changes": replace(PRINTED, core_at_mean=True, wide_support=True, sum_memberships=True),
        "default": MethodOptions(),
    }
    for title, options in forms.items():
        tagged, several = train(*known, options)(test).tagged, truth.sum(axis=1) > 1
        by_alpha = ", ".join(f"{alpha_evaluation(truth, tagged, a)[several].mean():.2f}" for a in (0, 0.5, 1, 2))
        print(
            f"MLS {title}: several labels at α = 0, 0.5, 1, 2: {by_alpha}; all rows at α = 1: "
            f"{alpha_evaluation(truth, tagged).mean():.2f}; no label {1 - tagged.any(axis=1).mean():.0%}"
        )


def read_ordering(classes: list[str]) -> Ordering:
    with (DATA / "osr" / "attribute_order.csv").open() as file:
        rows = list(csv.DictReader(file))
    ranks = np.array([[float(row[name]) for name in classes] for row in rows])
    return Ordering(tuple(row["attribute"] for row in rows), ranks)


def leave_one_out(values: FloatArray, labels: np.ndarray) -> FloatArray:
    """Return (images, classes) log P, each image under trapezoids learnt from all the others."""
    logs = np.empty((len(values), labels.max() + 1))
    for label in range(logs.shape[1]):
        members = np.flatnonzero(labels == label)
        logs[:, label] = aggregate(Trapezoids.of(Histograms.of(values[members], PRINTED.bins))(values))
        for row in members:
            without = Trapezoids.of(Histograms.of(values[members[members != row]], PRINTED.bins))
            logs[row, label] = aggregate(without(values[row]))
    return logs


def osr() -> None:
    """Section VI: six relative attributes, here learnt from 30 images per class, which are not counted."""
    for descriptor in ("sift", "dinov2"):  # the global vector of the first is GIST and colour
        known, test = load("osr", "train", descriptor), load("osr", "test", descriptor)
        ordering, ranked = read_ordering(known.classes), draw(known.truth, 30, 0)
        shared = method_of(PRINTED).fit_shared(
            SharedExamples(known.features.vectors[ranked], known.truth[ranked], ordering)
        )
        values = relative_values(shared, np.concatenate([known.features.vectors, test.features.vectors]))
        labels = np.concatenate([known.truth, test.truth]).argmax(axis=1)
        logs, labels = np.delete(leave_one_out(values, labels), ranked, axis=0), np.delete(labels, ranked)
        possible = logs > -np.inf
        right = (logs.argmax(axis=1) == labels) & possible.any(axis=1)
        print(
            f"OSR {descriptor}, leave-one-out: top-1 {right.mean():.1%}, "
            f"true class ruled out {1 - possible[np.arange(len(labels)), labels].mean():.1%}, "
            f"{possible.sum(axis=1).mean():.2f} possible"
        )
        for title, options, attributes in (
            ("as printed, raw features", PRINTED, None),
            ("as printed, relative attributes", PRINTED, ordering),
            ("default, relative attributes", MethodOptions("fqrc"), ordering),
        ):
            found = train(known.features, known.truth, options, attributes)(test.features)
            print(
                f"OSR {descriptor}, test split, {title}: top-1 {top1(test.truth, found):.1%}, "
                f"true class ruled out {(found.confidences[test.truth] == 0).mean():.1%}"
            )


if __name__ == "__main__":
    parts = {"mls": mls, "osr": osr}
    for name in sys.argv[1:] or parts:
        parts[name]()
