"""Which frames of a class's clips show the class: multiple-instance learning.

Such a frame has a match in the class's other examples, and none in those of other classes. The rest of a clip, such as
its title or an empty scene, is found either in no other clip or in those of every class.
"""

import numpy as np

from fuzzydist.descriptors.recipe import normalise_rows
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray

MOST_FRAMES = 5  # of one clip, so that a long one does not outweigh the others
KEPT_SHARE = 0.7  # of the best frame's evidence
_MATCHES = 3  # the examples whose similarities are averaged
_RIDGE, _ROUNDS = 3.0, 3


def telling_frames(vectors: FloatArray, bags: IntArray, truth: BoolArray, undecided: IntArray) -> BoolArray:
    """Mark the frames to learn from, in the `undecided` bags.

    `bags` is (images,) and sorted: the frames of a clip share a number, and a photo has its own. `truth` is (bags,
    classes). A clip that is "none of these" has no wrong frame, and keeps some from all of its length.
    """
    units, starts = normalise_rows(vectors.astype(np.float32)), np.searchsorted(bags, np.arange(len(truth) + 1))
    frames = {bag: np.arange(starts[bag], starts[bag + 1]) for bag in undecided}
    shows, is_undecided = truth[bags], np.isin(bags, undecided)  # the first is (images, classes)
    shows[is_undecided] = False
    for bag, own in frames.items():
        # (frames, bags): how well the best image of each bag matches
        matches = np.maximum.reduceat(units[own] @ units.T, starts[:-1], axis=1)
        for name in np.flatnonzero(truth[bag]):
            members, others = truth[:, name], np.arange(len(truth)) != bag
            evidence = _best(matches[:, members & others]) - _best(matches[:, ~members])
            shows[own[_strongest(evidence - min(evidence.min(), 0))], name] = True
    # A scene may match another clip of the class by chance. A regression on all that were chosen is steadier.
    centred = units - units.mean(axis=0)
    centred /= np.sqrt((centred**2).sum(axis=1).mean()) or 1
    solver = np.linalg.solve(centred.T @ centred + _RIDGE * np.eye(units.shape[1]), centred.T)
    for _ in range(_ROUNDS):
        scores = centred @ (solver @ shows)
        shows[is_undecided] = False
        for bag, own in frames.items():
            for name in np.flatnonzero(truth[bag]):
                shows[own[_strongest(scores[own, name])], name] = True
    chosen = np.asarray(shows.any(axis=1)) & is_undecided
    for bag, own in frames.items():
        if not truth[bag].any():
            chosen[own[:: len(own) // MOST_FRAMES + 1]] = True
    return chosen


def _strongest(evidence: FloatArray) -> IntArray:
    best = np.argsort(-evidence, kind="stable")[:MOST_FRAMES]
    return np.asarray(best[evidence[best] >= min(KEPT_SHARE * evidence[best[0]], evidence[best[0]])])


def _best(matches: FloatArray) -> FloatArray:
    return np.sort(matches, axis=1)[:, -_MATCHES:].mean(axis=1) if matches.size else np.zeros(len(matches))
