"""How often a night of 100 images warns of drift: python -m benchmarks.drift [--tuning]

A collection's photos are dealt at random into a baseline and a night. They are those of the test split, or with
`--tuning` of the training split. A blur is Gaussian, in pixels for every 256 of the shorter side, and keeps the colour.
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.datasets import load
from fuzzydist.commands.jobs.drift import BASELINE
from fuzzydist.fuzzy.copies import find_copies
from fuzzydist.fuzzy.drift import WARNING_SHARE, distinct_images, drift_share
from fuzzydist.summary import grid

COLLECTIONS = ("osr", "voc", "fruit")
NIGHT, DRAWS, USUAL_NIGHTS, BLURS = 100, 20, 5, (1, 2, 4)


def shares(collection: str, split: str) -> dict[str, list[float]]:
    random, photos, found = np.random.default_rng(0), load(collection, split), defaultdict(list)
    vectors, groups = photos.features.vectors, find_copies(photos.features.vectors, photos.truth)
    blurred = {blur: load(collection, split, blur=blur, grey=False).features.vectors for blur in BLURS}
    others = [load(name, split).features.vectors for name in COLLECTIONS if name != collection]

    def add(title: str, baseline: np.ndarray, night: np.ndarray) -> None:
        found[title].append(drift_share(distinct_images(vectors[baseline[:BASELINE]]), night[:NIGHT]))

    for draw in range(DRAWS * USUAL_NIGHTS):
        night, baseline = np.split(random.permutation(len(vectors)), [NIGHT])
        add("as usual", baseline, vectors[night])
        if draw >= DRAWS:
            continue
        by_burst = np.argsort(random.permutation(groups.max() + 1)[groups], kind="stable")
        night_bursts = np.isin(groups, groups[by_burst[:NIGHT]])
        add("as usual, in bursts of its own", random.permutation(np.flatnonzero(~night_bursts)), vectors[night_bursts])
        for blur, each in blurred.items():
            add(f"blurred by {blur}", baseline, each[night])
        add("half of it blurred by 4", baseline, np.concatenate([vectors[night[::2]], blurred[4][night[1::2]]]))
        for other in others:
            add("another collection", baseline, random.permutation(other))
    return found


def main(*arguments: str) -> None:
    found = [shares(name, "train" if "--tuning" in arguments else "test") for name in COLLECTIONS]
    rows = []
    for title in found[0]:
        drawn = [np.array(each[title]) for each in found]
        rows.append([title, *(f"{np.mean(each >= WARNING_SHARE):.0%} ({np.median(each):.0%})" for each in drawn)])
    print(grid(["nights that warn (median drift)", *COLLECTIONS], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
