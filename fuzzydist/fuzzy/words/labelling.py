"""Turning the teacher's matches into labels.

A text alone parts similar classes badly. So each image's main word is settled together with those of its neighbours.
Any other word is a label too, if the image matches it for a reason of its own.
"""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.merge import sigmoid
from fuzzydist.fuzzy.words.matches import Texts
from fuzzydist.fuzzy.words.neighbours import held_out_weights

RIDGE, GUIDE_RIDGE = 1.0, 0.2
# A word is present if its two best images match it this well. It may be a main word if they match it better still,
# or if a whole neighbourhood of images matches it a little.
PRESENT_MATCH, STRONG_MATCH, NEIGHBOURHOOD_MATCH = 3.2, 3.5, 2.2
FEW_IMAGES = 50  # among fewer, one good image is enough
# A word's peak is the mean match of its three best images. It shows how well the teacher knows the word, so the word's
# cuts move with it. The floor keeps a word that has no good image from looking like one that is merely hard, and
# the ceiling keeps a few outstanding images from raising the cuts for all others.
USUAL_PEAK, PEAK_LIMITS = 4.5, (3.6, 6.0)
MAIN_CUT, OTHER_CUT, CUT_PER_PEAK = 2.25, 2.3, 0.55
# Some texts match all images badly. Their cut for being another word falls with their median match.
CUT_PER_MEDIAN, LOWEST_MEDIAN = 0.5, -2.0
# An image with no main word shows something else. Its matches may borrow this many of their deviations from that.
UNNAMED_BORROWED = 0.8
# Deterministic annealing, from the first weight to the second. At first the neighbours decide, and the words are
# pressed to take equal shares, so that the collection parts along its own gaps. In the end the texts count fully.
STEPS = 100
TEXT_WEIGHTS, BALANCE_WEIGHTS, NEIGHBOURS_WEIGHT = (0.05, 1.2), (3.0, 0.25), 8.0
# The weights, in log odds, of the best match and of the neighbours on whether an image has a main word at all.
ANY_TEXT_WEIGHT, ANY_NEIGHBOURS_WEIGHT = 2.4, 14.0


@dataclass(frozen=True)
class Guides:
    """Examples that people have labelled. Their labels are fixed, and draw similar images to the same words."""

    points: FloatArray  # (examples, length): see `directions`
    truth: BoolArray  # (examples, words)


def label_images(texts: Texts, teacher_vectors: FloatArray, points: FloatArray, guides: Guides) -> BoolArray:
    """Return (images, words). `points` are the `directions` of the images' vectors in the index."""
    matches, count = texts.matches(teacher_vectors), len(points)
    ridges = np.repeat([RIDGE, GUIDE_RIDGE], [count, len(guides.points)])
    weights = held_out_weights(np.concatenate([points, guides.points]), ridges)[:count]
    neighbours, guide_votes = weights[:, :count], weights[:, count:] @ guides.truth

    best = _mean_of_best(texts.own_matches(matches), 2 if count >= FEW_IMAGES else 1)
    may_be_main = (best >= STRONG_MATCH) | (_mean_of_best(neighbours @ matches, 5) >= NEIGHBOURHOOD_MATCH)
    is_present = may_be_main | (best >= PRESENT_MATCH)
    peaks = _mean_of_best(matches, 3).clip(*PEAK_LIMITS) - USUAL_PEAK

    main = np.zeros(matches.shape)
    if may_be_main.any():
        main[:, may_be_main] = _main_words(
            matches[:, may_be_main], peaks[may_be_main], neighbours, guide_votes[:, may_be_main]
        )
    has_main = main.sum(axis=1, keepdims=True)
    is_main = (main == main.max(axis=1, keepdims=True)) & (has_main > 0.5)

    cuts = OTHER_CUT + CUT_PER_PEAK * peaks + CUT_PER_MEDIAN * np.median(matches, axis=0).clip(LOWEST_MEDIAN, 0)
    own = texts.own_matches(matches, main) - UNNAMED_BORROWED * matches.std(axis=0) * (1 - has_main)
    return np.asarray(is_main | (is_present & (own >= cuts)))


def _main_words(matches: FloatArray, peaks: FloatArray, neighbours: FloatArray, guide_votes: FloatArray) -> FloatArray:
    """Return (images, words): the chance that each word is the image's main one. The rest is the chance of none."""
    from scipy.special import softmax

    any_by_text = ANY_TEXT_WEIGHT * (matches - MAIN_CUT - CUT_PER_PEAK * peaks).max(axis=1)
    has_main, votes, biases = sigmoid(any_by_text), guide_votes, np.zeros(len(peaks))
    schedule = zip(np.geomspace(*TEXT_WEIGHTS, STEPS), np.linspace(*BALANCE_WEIGHTS, STEPS), strict=True)
    for text_weight, balance in schedule:
        logits = text_weight * (matches - peaks) + NEIGHBOURS_WEIGHT * votes
        for _ in range(2):  # Sinkhorn's steps for unbalanced transport, toward equal shares
            counts = has_main @ softmax(logits + biases, axis=1) + 1
            biases -= (balance * np.log(counts / counts.mean()) + biases) / (1 + balance)
        main: FloatArray = (softmax(logits + biases, axis=1) * has_main[:, None]).astype(np.float32)
        votes = neighbours @ main + guide_votes
        has_main = sigmoid(any_by_text + ANY_NEIGHBOURS_WEIGHT * (votes.sum(axis=1).clip(0, 1) - 0.5))
    return main


def _mean_of_best(values: FloatArray, count: int) -> FloatArray:
    return np.asarray(np.sort(values, axis=0)[-count:].mean(axis=0))
