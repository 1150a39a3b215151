"""Whether a retrained class is worse than the live one, judged on the same images.

Each version was trained on labels of its own, and looks right by those. So the truth is settled first: a label that
has changed counts only if the scores bear it out. Then the two versions' mistakes are counted.
"""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.copies import find_copies
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import column_spreads, squared_lengths

MOVE_MARGIN = 0.25  # by which the two versions' scores, added up, must favour the class that an image was moved to
NEAREST = 0.15  # an example resembles its class if it is as near to it as this share of the other images
SURE = 0.8  # unless it has this score for a class that its label denies
NEIGHBOURS = 3
STRANGERS = 0.35  # by how much the share without resemblance must be larger among new examples than among earlier ones
CHANCE = 0.01
DEVIATIONS = 2.5


@dataclass(frozen=True)
class Labels:
    """What one version was told. Each array is (images, classes)."""

    shows: BoolArray
    decided: BoolArray
    is_nothing: BoolArray | bool = False  # (images,): whether it is called "none of these"


@dataclass(frozen=True)
class Predictions:
    """What one version says of (images, classes). An image that a class was trained on is held out."""

    scores: FloatArray
    tags: BoolArray


@dataclass(frozen=True)
class Comparison:
    """Each array is (classes,), but for `doubted`."""

    doubted: BoolArray  # (images, classes): the changed labels that do not count
    images: IntArray  # those that were judged
    live_f1: FloatArray
    new_f1: FloatArray
    is_worse: BoolArray


def compare(
    vectors: FloatArray, earlier: Labels, later: Labels, trusted: BoolArray, live: Predictions, new: Predictions
) -> Comparison:
    """`trusted` marks the (images,) that a person has looked at one by one."""
    gained = later.shows & ~earlier.shows & ~trusted[:, None]
    lost = earlier.shows & ~later.shows & later.decided & ~trusted[:, None]
    is_moved = gained.any(axis=1, keepdims=True) & lost.any(axis=1, keepdims=True)
    strangers = _strangers(vectors, gained & ~is_moved, earlier, later, live)
    doubted = strangers | _unfounded_moves(gained & is_moved, lost & is_moved, live.scores + new.scores)
    doubted |= _unfounded_losses(lost & np.reshape(later.is_nothing, (-1, 1)), earlier, live.scores + new.scores)
    # What came in with strangers is no evidence in favour of the new version.
    truth, judged = later.shows ^ doubted, later.decided & ~(gained & ~doubted & strangers.any(axis=0))
    # A doubted label counts as a mistake of the version that was taught it.
    live_tags = np.where(doubted, earlier.shows, live.tags) & judged
    new_tags, truth = np.where(doubted, later.shows, new.tags) & judged, truth & judged
    mistakes = (new_tags != truth).astype(np.int8) - (live_tags != truth)  # -1 where only the live version errs
    # Two trainings disagree by chance too, as in McNemar's test. The class's size gives a margin beyond that.
    allowed = np.sqrt(truth.sum(axis=0) + DEVIATIONS**2 * _variances(mistakes * ~doubted, find_copies(vectors, truth)))
    live_f1, new_f1 = _f1(truth, live_tags), _f1(truth, new_tags)
    is_worse = (mistakes.sum(axis=0) > allowed) & (new_f1 < live_f1)
    # Strangers widen a class, which may even raise its recall. The harm is in the collection, where nothing is known.
    is_worse |= strangers.sum(axis=0) ** 2 > truth.sum(axis=0)
    return Comparison(doubted, np.asarray(judged.sum(axis=0)), live_f1, new_f1, is_worse)


def _unfounded_moves(gained: BoolArray, lost: BoolArray, scores: FloatArray) -> BoolArray:
    """A version whose labels are mixed up is unsure of those images, so the other one decides.

    After two classes are swapped, both versions are sure. Then the earlier labels stand.
    """
    support_new, support_old = (scores.max(axis=1, where=side, initial=0) for side in (gained, lost))
    return np.asarray((gained | lost) & (support_new < support_old + MOVE_MARGIN)[:, None])


def _unfounded_losses(lost: BoolArray, earlier: Labels, scores: FloatArray) -> BoolArray:
    """A class may be cleaned of what is unlike the rest. It may not lose most of its examples to "none of these"."""
    return np.asarray(lost & ((scores > 1 + MOVE_MARGIN) | (2 * lost.sum(axis=0) > earlier.shows.sum(axis=0))))


def _strangers(vectors: FloatArray, added: BoolArray, earlier: Labels, later: Labels, live: Predictions) -> BoolArray:
    """Mark the new examples that do not resemble their class, where they are far more than the class's own odd ones."""
    from scipy.stats import hypergeom

    strangers, points = np.zeros_like(added), (vectors / column_spreads(vectors)).astype(np.float32)
    points -= points.mean(axis=0)
    members, others = earlier.shows & later.shows, ~earlier.shows & ~later.shows & ~live.tags
    is_of_another = ((live.scores >= SURE) & later.decided & ~later.shows).any(axis=1)
    for column in np.flatnonzero(added.any(axis=0) & (members.sum(axis=0) > NEIGHBOURS) & others.any(axis=0)):
        distances = _distances(points, np.flatnonzero(members[:, column]))
        is_far = distances > np.quantile(distances[others[:, column]], NEAREST)
        is_odd = (is_far | is_of_another) & ~live.tags[:, column]
        old, fresh = is_odd[members[:, column]], is_odd[added[:, column]]
        chance = hypergeom.sf(fresh.sum() - 1, len(old) + len(fresh), old.sum() + fresh.sum(), len(fresh))
        if fresh.mean() - old.mean() >= STRANGERS and chance < CHANCE:  # Fisher's exact test
            strangers[:, column] = is_odd & added[:, column]
    return strangers


def _distances(points: FloatArray, members: IntArray) -> FloatArray:
    """Return (images,): the mean squared distance to the nearest `members` other than the image itself."""
    lengths = squared_lengths(points)
    distances = lengths[:, None] + lengths[members] - 2 * points @ points[members].T
    distances[members, np.arange(len(members))] = np.inf
    return np.asarray(np.partition(distances, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS].mean(axis=1))


def _variances(mistakes: IntArray, groups: IntArray) -> FloatArray:
    """Return (classes,): the variance of the sum of mistakes. Near copies are right or wrong together."""
    by_group = np.zeros((groups.max() + 1, mistakes.shape[1]), np.float32)
    rows, columns = np.nonzero(mistakes)
    np.add.at(by_group, (groups[rows], columns), mistakes[rows, columns])
    return np.asarray(np.square(by_group).sum(axis=0))


def _f1(truth: BoolArray, tags: BoolArray) -> FloatArray:
    return np.asarray(2 * (truth & tags).sum(axis=0) / np.maximum(truth.sum(axis=0) + tags.sum(axis=0), 1))
