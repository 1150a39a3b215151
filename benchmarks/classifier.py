"""Accuracy of the classifier on the test splits: python -m benchmarks.classifier [osr voc few sift]"""

import itertools
import sys
import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV

from benchmarks.datasets import Split, load
from benchmarks.training import best_scored, draw, micro_f1, top1, train, train_with_figures
from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.options import MethodOptions

METHODS = ("merged", "rules", "fqrc")


def logistic_regression(vectors: FloatArray, truth: BoolArray, test: FloatArray, answers: BoolArray) -> float:
    """Return the rival's top-1, with its penalty chosen by cross-validation on the same examples."""
    search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [10, 100, 1, 1000]}, cv=5)
    return float(search.fit(vectors, truth.argmax(axis=1)).score(test, answers.argmax(axis=1)))


def osr(descriptor: str = "dinov2") -> None:
    known, test = load("osr", "train", descriptor), load("osr", "test", descriptor)
    for method in METHODS:
        start = time.process_time()
        scorer = train(known.features, known.truth, MethodOptions(method=method))
        seconds = (time.process_time() - start) / len(known.classes)
        found = scorer(test.features)
        print(
            f"OSR {descriptor} {method}: top-1 {top1(test.truth, found):.1%}, "
            f"best-scored {best_scored(test.truth, found):.1%}, {seconds:.2f} CPU s per class"
        )
    rival = logistic_regression(known.features.vectors, known.truth, test.features.vectors, test.truth)
    print(f"OSR {descriptor} logistic regression: {rival:.1%}")


def voc() -> None:
    for size in (168, 224):
        known, test = load("voc", "train", size=size), load("voc", "test", size=size)
        for method in METHODS:
            found = train(known.features, known.truth, MethodOptions(method=method))(test.features)
            print(
                f"VOC {size} px {method}: mAP {average_precision_score(test.truth, found.scores):.3f}, "
                f"micro F1 {micro_f1(test.truth, found.tagged):.3f}"
            )


def with_few_examples(known: Split, test: Split, per_class: int, with_background: bool = False) -> FloatArray:
    """Return our top-1, that of our best-scored class, and the rival's: the means of five draws of the examples."""
    figures = []
    for seed in range(5):
        rows = draw(known.truth, per_class, seed)
        features, truth = known.features.take(rows), known.truth[rows]
        found = train_with_figures(features, truth, background=test.features if with_background else None)[0](
            test.features
        )
        rival = logistic_regression(features.vectors, truth, test.features.vectors, test.truth)
        figures.append((top1(test.truth, found), best_scored(test.truth, found), rival))
    return np.mean(figures, axis=0)


def few() -> None:
    known, test = load("osr", "train"), load("osr", "test")
    for per_class, with_background in itertools.product((5, 20), (False, True)):
        ours, best, rival = with_few_examples(known, test, per_class, with_background)
        print(
            f"OSR, {per_class} per class{', background' * with_background}: "
            f"top-1 {ours:.1%}, best-scored {best:.1%}, logistic regression {rival:.1%}"
        )


if __name__ == "__main__":
    parts = {"osr": osr, "voc": voc, "few": few, "sift": lambda: osr("sift")}
    for name in sys.argv[1:] or parts:
        parts[name]()
