"""Learning one class's attributes, and the supports that rule the class out."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, FloatArray
from fuzzydist.fuzzy.fqrc.attributes import MAX_PROTOTYPES, AttributeBank, fit_likeness, fit_typicality
from fuzzydist.fuzzy.fqrc.corrections import fit_corrections
from fuzzydist.fuzzy.fqrc.relative import held_out_relative_values
from fuzzydist.fuzzy.fqrc.supports import lower_edge, mislabelled
from fuzzydist.fuzzy.space import Space
from fuzzydist.options import MethodOptions

# Shares of the miss rate. A miss by typicality mostly leaves the image unknown, so it gets a small one.
TYPICALITY_SHARE = 0.25
RELATIVE_SHARE = 0.25
# What an image that is partly of a class still reaches. Typicality is from the negatives' mean to its own.
PARTLY_LIKE, PARTLY_TYPICAL, PARTLY_VOTED = 0.05, 0.25, 0.25
CORRECTED_LIKENESS = 1.0
MAX_PEERS = 16  # other classes that a small one borrows its variances from


@dataclass(frozen=True)
class Attributes:
    """A class's attributes, learnt and measured."""

    arrays: Arrays
    values: FloatArray  # (examples, attributes), held out
    trusted: BoolArray  # (examples,): all but those that look mislabelled
    low: FloatArray  # (attributes,): where each support begins
    high: FloatArray


def fit_attributes(examples: ClassExamples, shared: Arrays, options: MethodOptions, seed: int) -> Attributes:
    vectors, truth, target, corrected = examples.features.vectors, examples.truth, examples.target, examples.corrected
    space, random = Space.from_arrays(shared), np.random.default_rng(seed)
    points = space.points(vectors)
    weights, likeness = fit_likeness(space, points, truth, target)
    trusted = corrected | ~mislabelled(likeness, truth, target)
    own = random.permutation(np.flatnonzero(truth[:, target] & trusted))
    # Corrections are prototypes on top of the others: a missed image is then not foreign, nor are its like.
    chosen = np.concatenate([own[corrected[own]][:MAX_PROTOTYPES], own[~corrected[own]][:MAX_PROTOTYPES]])
    prototypes, typicality = fit_typicality(points, chosen)
    relative = held_out_relative_values(shared, vectors)

    peers = random.permutation(np.setdiff1d(np.flatnonzero(truth.any(axis=0)), target))[:MAX_PEERS]
    samples = [random.permutation(np.flatnonzero(truth[:, peer]))[:MAX_PROTOTYPES] for peer in peers]
    peer_likeness = [likeness[rows, peer] for peer, rows in zip(peers, samples, strict=True)]
    peer_typicality = [fit_typicality(points[rows], np.arange(len(rows)))[1] for rows in samples]

    share = RELATIVE_SHARE if relative.size else 0
    each_side = options.miss_rate * share / max(2 * relative.shape[1], 1)
    low = np.array(
        [
            lower_edge(likeness[own, target], options.miss_rate * (1 - TYPICALITY_SHARE - share), peer_likeness),
            lower_edge(typicality[own], options.miss_rate * TYPICALITY_SHARE, peer_typicality),
            *(lower_edge(column, each_side) for column in relative[own].T),
        ]
    )
    if not truth[:, target].all():
        usual = typicality[~truth[:, target]].mean()
        partly = usual + _partly(PARTLY_TYPICAL, options) * (typicality[own].mean() - usual)
        # Below most negatives' likeness, the allowance would leave every class possible.
        like = max(_partly(PARTLY_LIKE, options), float(np.quantile(likeness[~truth[:, target], target], 0.96)))
        low[:2] = np.minimum(low[:2], [like, partly])
    # More likeness or typicality is never worse.
    high = np.array([np.inf, np.inf, *(-lower_edge(-column, each_side) for column in relative[own].T)])

    arrays, rows = weights | prototypes, np.flatnonzero(corrected)
    found = AttributeBank(space, [arrays])(points[rows])[:, 0]
    raised = np.maximum(found, [CORRECTED_LIKENESS, np.median(typicality[own])])
    lowered = np.minimum(found, [np.clip(low[0] - 0.05, -0.5, -0.05), np.inf])
    arrays |= fit_corrections(points, rows, np.where(truth[rows, target, None], raised, lowered) - found)
    return Attributes(arrays, np.column_stack([likeness[:, target], typicality, relative]), trusted, low, high)


def votes_as_attribute(
    raw: FloatArray, positive: BoolArray, described: BoolArray, options: MethodOptions
) -> Attributes:
    """With the rules alone, their raw score is the one attribute that can rule a class out."""
    trusted = described | (positive & ~(positive & described).any())
    edge = min(lower_edge(raw[positive & trusted], options.miss_rate), _partly(PARTLY_VOTED, options))
    # Above 0, so that an image on which nothing fires is unknown.
    return Attributes({}, raw[:, None], trusted, np.array([max(edge, 1e-6)]), np.array([np.inf]))


def _partly(level: float, options: MethodOptions) -> float:
    """Return the highest edge allowed: examples may all be clear cases, and an image only partly so.

    A user who accepts more misses gets less of this allowance.
    """
    return level + 5 * options.miss_rate
