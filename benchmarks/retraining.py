"""Adding classes and correcting tags, with the shared part frozen: python -m benchmarks.retraining"""

import numpy as np

from benchmarks.datasets import Split, load
from benchmarks.training import best_scored, draw, micro_f1, top1, train, train_class
from fuzzydist.fuzzy.features import BoolArray, Features
from fuzzydist.fuzzy.model import Scorer

PAIRS = ((0, 1), (2, 3), (4, 5), (6, 7))


def add_classes(known: Split, test: Split) -> None:
    def figures(scorer: Scorer) -> tuple[float, float, float]:
        found = scorer(test.features)
        return top1(test.truth, found), best_scored(test.truth, found), micro_f1(test.truth, found.tagged)

    later = []
    for pair in PAIRS:
        rows = ~known.truth[:, pair].any(axis=1)
        first = train(known.features.take(rows), np.delete(known.truth[rows], pair, axis=1))
        classes = list(first.classes)
        for target in pair:
            classes.insert(target, train_class(known.features, known.truth, target, first.shared))
        later.append(figures(Scorer(first.shared, classes, first.options, first.ranking)))
    for title, row in (
        ("8 at once", figures(train(known.features, known.truth))),
        ("6 + 2", np.mean(later, 0)),
    ):
        print("OSR, {}: top-1 {:.1%}, best-scored {:.1%}, micro F1 {:.3f}".format(title, *row))


def correct(title: str, features: Features, truth: BoolArray, test: Split) -> None:
    """Correct every second test image that has a wrong or missing tag; the other half shows side effects."""
    first = train(features, truth)
    before = first(test.features).tagged
    errors, reviewed = before != test.truth, np.arange(len(before)) % 2 == 0
    fixed = reviewed & errors.any(axis=1)
    features = Features.concatenate([features, test.features.take(fixed)])
    stressed = np.concatenate([np.zeros_like(truth), errors[fixed]])
    truth = np.concatenate([truth, test.truth[fixed]])
    classes = list(first.classes)
    for target in np.flatnonzero((before | test.truth)[fixed].any(axis=0)).tolist():
        classes[target] = train_class(features, truth, target, first.shared, stressed=stressed[:, target])
    after = Scorer(first.shared, classes, first.options, first.ranking)(test.features).tagged
    wrong, missing = errors & before & fixed[:, None], errors & ~before & fixed[:, None]
    print(
        f"{title}: {(~after[wrong]).sum()} of {wrong.sum()} wrong tags gone, "
        f"{after[missing].sum()} of {missing.sum()} missing ones found; micro F1 of the other half "
        f"{micro_f1(test.truth[~reviewed], before[~reviewed]):.3f} before, "
        f"{micro_f1(test.truth[~reviewed], after[~reviewed]):.3f} after"
    )


def main() -> None:
    known, test = load("osr", "train"), load("osr", "test")
    add_classes(known, test)
    correct("OSR", known.features, known.truth, test)
    rows = draw(known.truth, 30, 0)
    correct("OSR, 30 per class", known.features.take(rows), known.truth[rows], test)
    known = load("voc", "train")
    correct("VOC", known.features, known.truth, load("voc", "test"))


if __name__ == "__main__":
    main()
