"""The background as weak evidence: how much each of its images counts, and how far it raises a class's cut.

Its images are never given labels. Each is a negative of small weight, so a class's hidden members among them cannot
outweigh its examples.
"""

import math

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.merge import sigmoid

WEIGHT = 0.03  # of an image, against an example's 1, if the whole collection is foreign to the examples
LONE_FOREIGN = 0.05  # the least share that a lone class assumes, as it has little else to be told from
FULL_FOREIGN = 0.35  # from this share on, the background has its full say in a class's cut
# Likenesses, as shares of the examples' level: from these on, an image is near the class, perhaps of it, and like it.
NEAR, DOUBTFUL, LIKE = 0.23, 0.53, 0.65
DOUBT_WIDTH = 0.1
RISE, PLATEAU = 0.7, 0.35  # see `cut_rise`
JUNK_QUANTILE = 0.01  # an example is junk if only this share of the background lies as far from the other examples
MEMBER, MANY, MANY_PER_EXAMPLE = 0.75, 5, 0.5  # see `likely_members`
HIGHEST = 5  # images, whose mean likeness is the background's peak


def foreign_share(of_examples: FloatArray, of_background: FloatArray) -> float:
    """Estimate the share of the background that is of no class, from each image's typicality among all examples.

    An image of some class lies nearer to the examples than a held-out example does half of the time. A foreign image
    never does. Distances learn nothing, so they still find the classes in a collection that looks otherwise.
    """
    share = float(2 * (of_examples[:, None] > of_background).mean() - 1)
    return max(share - math.sqrt(1 / len(of_background)), 0)  # a few images show some share by chance


def say(foreign: float) -> float:
    """Return, from 0 to 1, how far a background with this share of foreign images counts in a class's cut."""
    return min(foreign / FULL_FOREIGN, 1)


def unlikeness(likeness: FloatArray, level: float) -> FloatArray:
    """Return (images,): near 1 for an image that is unlike the class, and near 0 for one that may be of it."""
    return sigmoid((DOUBTFUL - likeness / level) / DOUBT_WIDTH)


def cut_rise(likeness: FloatArray, level: float) -> float:
    """Return how much more likeness a tag needs in a collection whose images have this likeness.

    If most of the images near a class are fully like it, it is common there, and those that trail off are its own.
    If few are, it is rare, and they are look-alikes. If even the best fall short of the examples' `level`, the class
    looks otherwise in the collection, and the cut falls with them.
    """
    if not len(likeness):
        return 0.0
    plateau = (likeness > LIKE * level).sum() / ((likeness > NEAR * level).sum() + 1)
    return max(RISE * float(PLATEAU - plateau + np.sort(likeness)[-HIGHEST:].mean() - level), 0)


def likely_members(likeness: FloatArray, positive: BoolArray, doubted: BoolArray) -> BoolArray:
    """Mark the `doubted` images that must not serve as negatives: photos that have keywords, but not this class's.

    A few that are as like the class as its examples are look-alikes, which teach the most. Many show that the keyword
    was not given throughout, and then none that may be of the class is trusted. `likeness` is a share of the level.
    """
    alike = doubted & (likeness >= max(MEMBER, float(np.median(likeness[positive]))))
    are_many = bool(alike.sum() >= max(MANY, MANY_PER_EXAMPLE * int(positive.sum())))
    return np.asarray(doubted & (likeness >= DOUBTFUL) & are_many)
