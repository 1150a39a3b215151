"""What a cheaper recipe costs in accuracy, by cross-validation on the training splits alone."""

import sys
from dataclasses import replace

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.datasets import load
from benchmarks.measure import say
from benchmarks.training import train
from fuzzydist.fuzzy.features import BoolArray, Features
from fuzzydist.vision.layout import unit

SHUFFLES = 3


def cross_validated(features: Features, truth: BoolArray) -> str:
    figures = []
    for seed in range(SHUFFLES):
        halves, scores = np.random.default_rng(seed).permutation(len(truth)) % 2, np.zeros(truth.shape)
        for held in (halves == 0, halves == 1):
            scores[held] = train(features.take(~held), truth[~held])(features.take(held)).scores
        best = truth[np.arange(len(truth)), scores.argmax(axis=1)].mean()
        figures.append((average_precision_score(truth, scores), best))
    return "mAP {:.3f}, best-scored class right {:.1%}".format(*np.mean(figures, axis=0))


def in_four_bits(features: Features) -> Features:
    steps = np.rint(features.local * (7 / np.abs(features.local).max(axis=1, keepdims=True)))
    return replace(features, local=unit(steps))


def main() -> None:
    for collection in sys.argv[1:] or ("osr", "voc"):
        first, latest = load(collection, "train", edition=1), load(collection, "train")
        tried = {
            "edition 1": first.features,
            "edition 2": latest.features,
            "4-bit regions": in_four_bits(latest.features),
        }
        for name, features in tried.items():
            say(f"{collection}: {name}", cross_validated(features, latest.truth))


if __name__ == "__main__":
    main()
