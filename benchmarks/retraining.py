"""Adding classes, with the shared part frozen: python -m benchmarks.retraining"""

import numpy as np

from benchmarks.datasets import Split, load
from benchmarks.training import best_scored, micro_f1, top1, train, train_class
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.scorer import Scorer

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
        later.append(figures(method_of(first.options).scorer(first.shared, classes, first.ranking)))
    for title, row in (
        ("8 at once", figures(train(known.features, known.truth))),
        ("6 + 2", np.mean(later, 0)),
    ):
        print("OSR, {}: top-1 {:.1%}, best-scored {:.1%}, micro F1 {:.3f}".format(title, *row))


if __name__ == "__main__":
    add_classes(load("osr", "train"), load("osr", "test"))
