"""Which frames of a class's clips show the class: multiple-instance learning by nearest neighbours.

Such a frame has a match in the class's other examples, and none in those of other classes. The rest of a clip, such as
its title or an empty scene, is found either in no other clip or in those of every class.
"""

import numpy as np

from fuzzydist.descriptors.recipe import normalise_rows
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray

MOST_FRAMES = 5  # of one clip, so that a long one does not outweigh the others
KEPT_SHARE = 0.7  # of the best frame's evidence
_MATCHES = 3  # the examples whose similarities are averaged


def telling_frames(vectors: FloatArray, bags: IntArray, truth: BoolArray, undecided: IntArray) -> BoolArray:
    """Mark the frames to learn from, in the `undecided` bags.

    `bags` is (images,) and sorted: the frames of a clip share a number, and a photo has its own. `truth` is (bags,
    classes). A clip that is "none of these" has no wrong frame, and keeps some from all of its length.
    """
    units, chosen = normalise_rows(vectors.astype(np.float32)), np.zeros(len(vectors), bool)
    starts = np.searchsorted(bags, np.arange(len(truth) + 1))
    for bag in undecided:
        frames = np.arange(starts[bag], starts[bag + 1])
        if not truth[bag].any():
            chosen[frames[:: len(frames) // MOST_FRAMES + 1]] = True
        # (frames, bags): how well the best image of each bag matches
        matches = np.maximum.reduceat(units[frames] @ units.T, starts[:-1], axis=1)
        for members in truth.T[truth[bag]]:
            others = np.arange(len(truth)) != bag
            evidence = _best(matches[:, members & others]) - _best(matches[:, ~members])
            evidence -= min(evidence.min(), 0)
            best = np.argsort(-evidence, kind="stable")[:MOST_FRAMES]
            chosen[frames[best[evidence[best] >= KEPT_SHARE * evidence[best[0]]]]] = True
    return chosen


def _best(matches: FloatArray) -> FloatArray:
    return np.sort(matches, axis=1)[:, -_MATCHES:].mean(axis=1) if matches.size else np.zeros(len(matches))
