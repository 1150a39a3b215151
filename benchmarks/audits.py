"""Whether audits keep their promises: python -m benchmarks.audits [fixed | sequential] [--tuning]

A model is trained on 30 examples per class and a background. Each audit is answered from the true labels, and its
promise of a precision of 0.9 is checked on the images that it did not ask about.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.cases import FOUR, FRUIT, SCENES, Case, Draw, Images, every_image
from benchmarks.training import train_with_figures
from fuzzydist.audits.estimates import RISK, ClassAudit
from fuzzydist.audits.sequential import sequential_audit
from fuzzydist.audits.strata import STRATA, allocate, stratum_of
from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.merge import TAG_THRESHOLD
from fuzzydist.fuzzy.metrics import lower_bound
from fuzzydist.report.curves import curve_of
from fuzzydist.summary import grid
from fuzzydist.training.background import MAX_IMAGES

AUDITS, PRECISION, DRAWS = 200, 0.9, 3
SEQUENTIAL_AUDITS = 50


def simulated_audit(
    scores: FloatArray, truth: BoolArray, per_class: int, random: np.random.Generator
) -> tuple[ClassAudit, BoolArray]:
    """Draw one class's audit as `audit` does. Return it, and the mask of the images that it leaves out."""
    strata, tagged = stratum_of(scores), scores >= TAG_THRESHOLD
    sizes = np.bincount(tagged * STRATA + strata, minlength=2 * STRATA).reshape(2, -1)
    counts = allocate(sizes.sum(axis=0), per_class)
    rows = np.concatenate(
        [random.choice(np.flatnonzero(strata == n), count, replace=False) for n, count in enumerate(counts)]
    )
    return ClassAudit(sizes, scores[rows], tagged[rows], truth[rows]), ~np.isin(np.arange(len(scores)), rows)


def scored(examples: Images, collection: Images, random: np.random.Generator) -> FloatArray:
    background = collection.features.take(random.permutation(len(collection))[:MAX_IMAGES])
    found = train_with_figures(examples.features, examples.truth, background=background)[0](collection.features)
    return np.where(found.possible, found.scores, np.float32(-1))


def outcomes(scores: FloatArray, truth: BoolArray, per_class: int, random: np.random.Generator) -> list[list[float]]:
    """Return a row for each audit of one class. The figures of a promise are NaN where none is made."""
    curve = curve_of(truth, scores, scores >= TAG_THRESHOLD, np.ones(len(truth)))
    best_recall = curve.recalls[curve.precisions >= PRECISION].max(initial=0)
    rows = []
    for _ in range(AUDITS):
        audit, unaudited = simulated_audit(scores, truth, per_class, random)
        precision, count, threshold = audit.precision(), audit.true_count(), audit.safe_threshold(PRECISION)
        assert precision
        covered = [
            precision.low - 1e-9 <= (curve.current[0] or 0) <= precision.high + 1e-9,
            count.low <= truth.sum() <= count.high,
        ]
        promise = [np.nan] * 3
        if threshold is not None:
            tags = scores >= threshold
            kept = truth[tags & unaudited].mean() >= PRECISION if (tags & unaudited).any() else np.nan
            promise = [kept, tags[truth].mean(), best_recall]
        rows.append([threshold is not None, *promise, *covered])
    return rows


def fixed(_: bool) -> None:
    random, table = np.random.default_rng(0), []
    cases = {
        "OSR, all": partial(every_image, name="osr", classes=SCENES),
        "OSR's test split": partial(Draw.scenes, classes=SCENES),
        "VOC, all; person": partial(every_image, name="voc", classes=("person",)),
    }
    for title, case in cases.items():
        columns = []
        for seed in range(DRAWS):
            examples, collection = case(Draw(seed, tuning=False))
            columns += zip(scored(examples, collection, random).T, collection.truth.T, strict=True)
        for per_class in (100, 200) if "all" in title else (100,):  # 200 would leave no tag of the test split
            rows = np.array([row for scores, truth in columns for row in outcomes(scores, truth, per_class, random)])
            promised, kept, recall, best, *covered = np.nanmean(rows, axis=0)
            shares = [f"{each:.1%}" for each in (promised, kept, *covered)]
            table.append([f"{title}, {per_class} answers", *shares[:2], f"{recall:.3f}", f"{best:.3f}", *shares[2:]])
    print(grid(["", "promised", "kept", "recall", "best recall", "precision covered", "count covered"], table))


def sequential_outcomes(scores: FloatArray, truth: BoolArray, random: np.random.Generator) -> list[list[float]]:
    """Return a row for each audit of one class, as the review page draws it.

    A class can reach the precision if all of its labels would show that, at the best threshold, with 90% confidence.
    """
    tags = np.flatnonzero(scores >= TAG_THRESHOLD)
    right = np.cumsum(truth[tags[np.argsort(-scores[tags])]])
    has_it = right >= PRECISION * np.arange(1, len(tags) + 1)
    can_reach = any(lower_bound(hits / count, count, RISK) >= PRECISION for count, hits in enumerate(right, 1))
    rows = []
    for _ in range(SEQUENTIAL_AUDITS):
        order = random.permutation(tags)
        found = sequential_audit(scores[order], TAG_THRESHOLD, PRECISION).progress(
            dict(enumerate(truth[order].tolist()))
        )
        promise = [np.nan] * 4
        if found.threshold is not None:
            kept = scores >= found.threshold
            others = np.setdiff1d(np.flatnonzero(kept), order[found.asked])
            of_others = truth[others].mean() >= PRECISION if len(others) else np.nan
            promise = [
                truth[kept].mean() >= PRECISION,
                of_others,
                kept[truth].mean(),
                right[has_it].max(initial=0) / truth.sum(),
            ]
        promised = found.threshold is not None
        rows.append(
            [
                can_reach,
                promised if can_reach else np.nan,
                promised if has_it.any() else np.nan,
                *promise,
                len(found.asked),
            ]
        )
    return rows


def sequential_cases(tuning: bool) -> dict[str, Callable[[Draw], Case]]:
    def case(name: str, classes: tuple[str, ...]) -> Callable[[Draw], Case]:
        if tuning:
            return partial(Draw.split, name=name, classes=classes, per_class=30)
        return partial(every_image, name=name, classes=classes)

    return {
        "OSR": case("osr", SCENES),
        "VOC's person": case("voc", ("person",)),
        "fruit": case("fruit", FRUIT),
        "VOC's four objects": case("voc", FOUR),
    }


def sequential(tuning: bool) -> None:
    random, by_case = np.random.default_rng(0), dict[str, list[list[float]]]()
    for title, case in sequential_cases(tuning).items():
        for seed in range(DRAWS):
            examples, collection = case(Draw(seed, tuning))
            for scores, truth in zip(scored(examples, collection, random).T, collection.truth.T, strict=True):
                by_case.setdefault(title, []).extend(sequential_outcomes(scores, truth, random))
    by_case["all"] = [row for rows in by_case.values() for row in rows]
    means = {title: np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan) for title, rows in by_case.items()}
    header = ["", "can reach it", "of those promised", "of all that have it", "kept", "by the tags not asked about"]
    table = [[title, *(f"{each:.3f}" for each in row)] for title, row in means.items()]
    print(grid([*header, "recall", "best recall", "answers"], table))


if __name__ == "__main__":
    for part in (fixed, sequential):
        if part.__name__ in sys.argv or not {"fixed", "sequential"} & set(sys.argv):
            part("--tuning" in sys.argv)
