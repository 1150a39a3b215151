"""Learning one class's attributes, and the supports that rule the class out."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.copies import places_in_groups
from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.attributes import MAX_PROTOTYPES, fit_typicality
from fuzzydist.fuzzy.fqrc.background import DOUBTFUL, say
from fuzzydist.fuzzy.fqrc.likeness import Likeness
from fuzzydist.fuzzy.fqrc.relative import held_out_relative_values
from fuzzydist.fuzzy.fqrc.supports import lower_edge, lower_edge_of_typicality, mislabelled, outliers
from fuzzydist.options import MethodOptions

# Shares of the miss rate. Typicality gets a small one, because its misses mostly leave the image unknown.
TYPICALITY_SHARE = 0.25
RELATIVE_SHARE = 0.25
# The values expected of a mixed image, which shows a class only in part. The one for typicality is a fraction of
# the way from the negatives' mean to the positives' mean.
MIXED_LIKENESS, MIXED_TYPICALITY, MIXED_VOTES = 0.05, 0.25, 0.25
FLOOR_MARGIN = 0.75  # below the least typical example, in standard deviations of the negatives
MAX_PEERS = 16  # the other classes whose variances a small class borrows


@dataclass(frozen=True)
class FittedAttributes:
    """A class's learnt attributes, with their held-out values and their supports."""

    arrays: Arrays
    values: FloatArray  # (examples, attributes), held out
    trusted: BoolArray  # (examples,): all but those that look mislabelled
    low: FloatArray  # (attributes,): where each support begins
    high: FloatArray  # (attributes,): where each support ends


def fit_attributes(
    examples: ClassExamples, likeness: Likeness, shared: Arrays, options: MethodOptions, seed: int
) -> FittedAttributes:
    vectors, corrected, groups = examples.features.vectors, examples.corrected, examples.groups
    present = np.flatnonzero(examples.truth.any(axis=0))  # of many classes, the examples show only some
    truth, target = examples.truth[:, present], int(np.searchsorted(present, examples.target))
    points, own_likeness, rng = likeness.points, likeness.values, np.random.default_rng(seed)

    trusted, labelled = np.ones(len(truth), bool), examples.labelled
    trusted[labelled] = corrected[labelled] | ~mislabelled(likeness.of_classes, truth[labelled], target)
    positives = rng.permutation(np.flatnonzero(examples.positive & trusted))
    # Each group gives one prototype before any gives a second.
    positives = positives[np.argsort(places_in_groups(groups[positives]), kind="stable")]
    distinct = len(np.unique(groups[positives]))
    is_junk = likeness.is_junk[positives]
    if not labelled.all():  # without a background, the examples are all that is known
        is_junk |= outliers(_own_typicality(points[positives], groups[positives]), distinct)
    is_junk &= ~corrected[positives]
    # If half of them or more look like junk, the collection just lacks the class, and all are kept.
    typical = positives[~is_junk] if is_junk.mean() < 0.5 else positives
    # Corrections become extra prototypes, so that a missed image and similar ones do not count as foreign.
    corrections, others = positives[corrected[positives]], typical[~corrected[typical]]
    chosen = np.concatenate([corrections[:MAX_PROTOTYPES], others[:MAX_PROTOTYPES]])
    prototypes, typicality = fit_typicality(points, chosen, groups)
    relative = held_out_relative_values(shared, vectors)

    peers = rng.permutation(np.setdiff1d(np.arange(len(present)), target))[:MAX_PEERS]
    samples = [rng.permutation(np.flatnonzero(truth[:, peer]))[:MAX_PROTOTYPES] for peer in peers]
    peer_likeness = [likeness.of_classes[rows, peer] for peer, rows in zip(peers, samples, strict=True)]
    peer_typicality = [_own_typicality(points[rows], groups[rows]) for rows in samples]

    relative_share = RELATIVE_SHARE if relative.size else 0
    likeness_rate = options.miss_rate * (1 - TYPICALITY_SHARE - relative_share)
    rate_per_side = options.miss_rate * relative_share / max(2 * relative.shape[1], 1)
    likeness_edge = lower_edge(own_likeness[positives], distinct, likeness_rate, peer_likeness)
    typicality_rate = options.miss_rate * TYPICALITY_SHARE
    typicality_edge = lower_edge_of_typicality(
        typicality[typical], len(np.unique(groups[typical])), typicality_rate, peer_typicality
    )
    low = np.array(
        [likeness_edge, typicality_edge, *(lower_edge(x, distinct, rate_per_side) for x in relative[positives].T)]
    )
    # More likeness or typicality is never worse.
    high = np.array([np.inf, np.inf, *(-lower_edge(-x, distinct, rate_per_side) for x in relative[positives].T)])
    if (negative := ~examples.positive & (own_likeness < DOUBTFUL * likeness.level)).any():
        baseline = typicality[negative].mean()
        typicality_limit = baseline + _edge_limit(MIXED_TYPICALITY, options) * (typicality[positives].mean() - baseline)
        # A background pulls the likeness of its hidden members toward 0, and those must stay possible.
        likeness_limit = _edge_limit(MIXED_LIKENESS, options) * (1 - say(likeness.foreign))
        low[:2] = np.minimum(low[:2], [likeness_limit, typicality_limit])
        if distinct > 1:
            # Student's bound of a few examples lies so low that it would let foreign images in.
            least = typicality[typical].min() - FLOOR_MARGIN * typicality[negative].std()
            low[1] = max(low[1], min(baseline, least))

    values = np.column_stack([own_likeness, typicality, relative])
    return FittedAttributes(likeness.arrays | prototypes, values, trusted, low, high)


def votes_as_attribute(examples: ClassExamples, raw: FloatArray, options: MethodOptions) -> FittedAttributes:
    """Make the rules' held-out raw scores, (examples,), the only attribute that can rule a class out."""
    positive, has_local = examples.positive, examples.features.counts > 0
    trusted = has_local | (positive & ~(positive & has_local).any())
    distinct = len(np.unique(examples.groups[positive & trusted]))
    edge = min(lower_edge(raw[positive & trusted], distinct, options.miss_rate), _edge_limit(MIXED_VOTES, options))
    # The edge is above 0, so that an image on which no rule fires is unknown.
    return FittedAttributes({}, raw[:, None], trusted, np.array([max(edge, 1e-6)]), np.array([np.inf]))


def _own_typicality(points: FloatArray, groups: IntArray) -> FloatArray:
    """Return the held-out typicality of one class's examples."""
    return fit_typicality(points, np.arange(len(points))[:MAX_PROTOTYPES], groups)[1]


def _edge_limit(mixed_value: float, options: MethodOptions) -> float:
    """Return the highest lower edge allowed, so that a mixed image stays possible when all examples are clear cases.

    The limit rises with the miss rate, as the user then accepts more misses.
    """
    return mixed_value + 5 * options.miss_rate
