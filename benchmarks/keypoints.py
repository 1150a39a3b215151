"""The boosted rules against their paper's rival, a bag of features with a χ² SVM; and the rules' variants.

    python -m benchmarks.keypoints [rival] [variants]

Times are CPU seconds on one thread, after extraction, and the least of `REPEATS` runs.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Split, load
from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.rules.bank import RuleBank, fit_rules
from fuzzydist.options import MethodOptions

PAPER_CLASSES = ("bus", "cat", "train")
WORDS = (200, 250, 300, 350, 400)
REPEATS = 3

Scorer = Callable[[Features], FloatArray]
Trainer = Callable[[Features, BoolArray, int], Scorer]


def rules(options: MethodOptions, features: Features, truth: BoolArray, seed: int) -> Scorer:
    """Train every class as the product does, held-out scores included."""
    fits = [
        fit_rules(features, positive, np.zeros_like(positive), method_of(options).rule_form, 100 * seed + number)
        for number, positive in enumerate(truth.T)
    ]
    bank = RuleBank([arrays for arrays, _ in fits], method_of(options).rule_form)
    if options.paper:
        return bank
    lines = [
        LogisticRegression(C=100).fit(held_out[:, None], positive)
        for (_, held_out), positive in zip(fits, truth.T, strict=True)
    ]
    slopes, intercepts = np.array([(line.coef_[0, 0], line.intercept_[0]) for line in lines]).T
    return lambda images: bank(images) * slopes + intercepts


def bag_of_features(words: int, features: Features, truth: BoolArray, seed: int) -> Scorer:
    """Mini-batch k-means, which stops once it has converged, and an SVM on the exponential χ² kernel."""
    dictionary = MiniBatchKMeans(words, n_init=1, random_state=seed).fit(features.local)

    def histograms(images: Features, nearest: np.ndarray) -> FloatArray:
        counts = np.diff(images.offsets)
        cells = np.repeat(np.arange(len(images)), counts) * words + nearest
        found = np.bincount(cells, minlength=len(images) * words).reshape(-1, words)
        return (found / np.maximum(counts, 1)[:, None]).astype(np.float32)

    known = histograms(features, dictionary.labels_)
    distances = -additive_chi2_kernel(known)
    gamma = 1 / distances.mean()
    svm = SVC(C=10, kernel="precomputed").fit(np.exp(-gamma * distances), truth.argmax(axis=1))

    def score(images: Features) -> FloatArray:
        new = histograms(images, dictionary.predict(images.local))
        kernel = np.zeros((len(images), len(known)))  # only the support vectors' columns are read
        kernel[:, svm.support_] = np.exp(gamma * additive_chi2_kernel(new, known[svm.support_]))
        return svm.decision_function(kernel)

    return score


def paper_classes(split: Split) -> Split:
    """Keep the photos that show exactly one of the paper's three classes."""
    truth = split.truth[:, [split.classes.index(name) for name in PAPER_CLASSES]]
    kept = truth.sum(axis=1) == 1
    paths = [split.paths[image] for image in np.flatnonzero(kept)]
    return Split(paths, list(PAPER_CLASSES), truth[kept], split.features.take(kept))


def splits(collection: str, descriptor: str, size: int | None = None) -> tuple[Split, Split]:
    return load(collection, "train", descriptor, size), load(collection, "test", descriptor, size)


def measure(name: str, trainer: Trainer, train: Split, test: Split, repeats: int = REPEATS) -> np.ndarray:
    """Print and return the mean accuracy over seeds (mAP for several labels), and both times."""
    runs = []
    for seed in range(repeats):
        start = time.process_time()
        scorer = trainer(train.features, train.truth, seed)
        trained = time.process_time()
        scores = scorer(test.features)
        tested = time.process_time()
        if test.truth.sum(axis=1).max() > 1:
            quality = average_precision_score(test.truth, scores)
        else:
            quality = np.mean(scores.argmax(axis=1) == test.truth.argmax(axis=1))
        runs.append((quality, trained - start, tested - trained))
    figures = np.array([np.mean(runs, axis=0)[0], *np.min(runs, axis=0)[1:]])
    print(f"  {name:<34}{figures[0]:7.1%}   train {figures[1]:7.3f} s   test {figures[2]:7.4f} s", flush=True)
    return figures


def against_rival() -> None:
    voc = [paper_classes(split) for split in splits("voc", "sift")]
    # The small collection gets more seeds, as one of its test photos is worth several points.
    for title, (train, test), repeats in (
        ("VOC bus, cat, train", voc, 10),
        ("OSR", splits("osr", "sift"), REPEATS),
    ):
        print(f"{title}: SIFT, {len(train.paths)} training and {len(test.paths)} test images")
        ours = measure("rules", partial(rules, MethodOptions()), train, test, repeats)
        measure("rules as printed", partial(rules, MethodOptions("rules", paper=True)), train, test, repeats)
        rivals = {
            words: measure(f"bag of {words} words", partial(bag_of_features, words), train, test, repeats)
            for words in WORDS
        }
        for words, rival in rivals.items():
            saved = 1 - ours[1:] / rival[1:]
            print(
                f"  rules against {words} words: {100 * (ours[0] - rival[0]):+.1f} points, "
                f"training {saved[0]:.0%} shorter, testing {saved[1]:.0%} shorter"
            )


def variants() -> None:
    print("Rules alone: top-1 on OSR, mAP on VOC")
    for collection, descriptor, size in (
        ("osr", "dinov2", 168),
        ("voc", "dinov2", 168),
        ("voc", "dinov2", 224),
        ("osr", "orb", 256),
        ("osr", "orb", 32),
    ):
        name = f"{collection}, {descriptor} at {size} px"
        measure(name, partial(rules, MethodOptions()), *splits(collection, descriptor, size))
    print("Other operators: top-1 on OSR with dinov2, one seed")
    train, test = splits("osr", "dinov2")
    for options in (
        MethodOptions(t_norm="min"),
        MethodOptions(membership="triangular"),
        MethodOptions(membership="bell"),
        MethodOptions("rules", paper=True),
        MethodOptions("rules", paper=True, t_norm="product"),
    ):
        name = f"{options.t_norm or 'default'}, {options.membership}{', as printed' * options.paper}"
        measure(name, partial(rules, options), train, test, repeats=1)


if __name__ == "__main__":
    parts = {"rival": against_rival, "variants": variants}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
