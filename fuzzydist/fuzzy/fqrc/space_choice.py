"""Whether to whiten the space. That helps fine classes and harms broad ones, so it is tried on held-out examples."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.regression import Kernel, Regression
from fuzzydist.fuzzy.space import Anchors, Space, interleave_classes, places_in_classes

TRIALS = 8
TRIAL_CLASSES = 40  # that lie near each other
TRIAL_EXAMPLES, TRIAL_HELD_OUT = 700, 200
MIN_HELD_OUT = 50


def whitening_helps(vectors: FloatArray, truth: BoolArray, seed: int) -> bool:
    """Whether likeness ranks held-out examples better in a whitened space, among classes that are near each other."""
    random = np.random.default_rng(seed)
    order = random.permutation(np.flatnonzero(truth.any(axis=1)))
    is_held_out = places_in_classes(order, truth) % 5 == 2
    training, held_out = order[~is_held_out], order[is_held_out]
    if len(held_out) < MIN_HELD_OUT:
        return False
    plain, whitened = (Space.fit(vectors[training], truth[training], seed, whiten=each) for each in (False, True))
    if whitened.whitening is None:
        return False
    classes = np.flatnonzero(truth[held_out].any(axis=0))
    centres = plain.points(np.stack([vectors[truth[:, number]].mean(axis=0) for number in classes]))
    gain = 0.0
    for distances in Anchors(centres).squared_distances(random.permutation(centres)[:TRIALS]):
        near = truth[:, classes[np.argsort(distances, kind="stable")[:TRIAL_CLASSES]]]
        fitted, tested = (interleave_classes(rows[near[rows].any(axis=1)], near) for rows in (training, held_out))
        trial = vectors, near, fitted[:TRIAL_EXAMPLES], tested[:TRIAL_HELD_OUT]
        gain += _average_precision(whitened, *trial) - _average_precision(plain, *trial)
    return gain > 0


def _average_precision(
    space: Space, vectors: FloatArray, truth: BoolArray, fitted: IntArray, tested: IntArray
) -> float:
    """Fit every class's likeness, and judge all of them together on the `tested` examples."""
    from sklearn.metrics import average_precision_score

    rows = np.concatenate([fitted, tested])
    groups = np.minimum(np.arange(len(rows)), len(fitted))  # the tested examples are held out as one group
    likeness = Regression(Kernel(space, space.points(vectors[rows])), groups).held_out(truth[rows].astype(np.float64))
    return float(average_precision_score(truth[tested].ravel(), likeness[len(fitted) :].ravel()))
