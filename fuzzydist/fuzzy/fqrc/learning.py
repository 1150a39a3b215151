"""Learning one class's attributes, and the supports that rule the class out."""

from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.copies import places_in_groups
from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, FloatArray
from fuzzydist.fuzzy.fqrc.attributes import MAX_PROTOTYPES, fit_typicality
from fuzzydist.fuzzy.fqrc.hidden_positives import LikenessFit
from fuzzydist.fuzzy.fqrc.relative import held_out_relative_values
from fuzzydist.fuzzy.fqrc.supports import lower_edge, mislabelled
from fuzzydist.options import MethodOptions

# Shares of the miss rate. Typicality gets a small one, because its misses mostly leave the image unknown.
TYPICALITY_SHARE = 0.25
RELATIVE_SHARE = 0.25
# The values expected of a mixed image, which shows a class only in part. The one for typicality is a fraction of
# the way from the negatives' mean to the positives' mean.
MIXED_LIKENESS, MIXED_TYPICALITY, MIXED_VOTES = 0.05, 0.25, 0.25
# A missed hidden positive is learnt as a negative, which pulls its likeness toward 0. It must stay possible.
BACKGROUND_EDGE = 0.0
MAX_PEERS = 16  # the other classes whose variances a small class borrows


@dataclass(frozen=True)
class FittedAttributes:
    """A class's learnt attributes, with their held-out values and their supports."""

    arrays: Arrays
    values: FloatArray  # (examples, attributes), held out
    targets: FloatArray  # (examples,): the chance of being a positive; 0 or 1 but in the background
    trusted: BoolArray  # (examples,): all but those that look mislabelled
    low: FloatArray  # (attributes,): where each support begins
    high: FloatArray  # (attributes,): where each support ends


def fit_attributes(fit: LikenessFit, shared: Arrays, options: MethodOptions, seed: int) -> FittedAttributes:
    examples = fit.examples
    vectors, corrected = examples.features.vectors, examples.corrected
    present = np.flatnonzero(examples.truth.any(axis=0))  # of many classes, the examples show only some
    truth, target = examples.truth[:, present], int(np.searchsorted(present, examples.target))
    kernel = fit.regressions.kernel
    points, regression, targets = fit.points, fit.regression, fit.targets
    labelled, groups, rng = examples.labelled, examples.groups, np.random.default_rng(seed)
    weights, own_likeness = kernel.likeness_arrays(regression.duals(targets)), regression.held_out(targets)
    # The other classes' hidden positives are not known here, so the classes are compared on the examples alone.
    likeness = fit.regressions.on_first(int(labelled.sum())).held_out(truth[labelled].astype(np.float64))
    trusted = np.ones(len(truth), bool)
    trusted[labelled] = corrected[labelled] | ~mislabelled(likeness, truth[labelled], target)
    positives = rng.permutation(np.flatnonzero(truth[:, target] & trusted))
    # Each group gives one prototype before any gives a second.
    positives = positives[np.argsort(places_in_groups(groups[positives]), kind="stable")]
    distinct = len(np.unique(groups[positives]))
    # Corrections become extra prototypes, so that a missed image and similar ones do not count as foreign.
    corrections, others = positives[corrected[positives]], positives[~corrected[positives]]
    chosen = np.concatenate([corrections[:MAX_PROTOTYPES], others[:MAX_PROTOTYPES]])
    prototypes, typicality = fit_typicality(points, chosen, groups)
    relative = held_out_relative_values(shared, vectors)

    peers = rng.permutation(np.setdiff1d(np.arange(len(present)), target))[:MAX_PEERS]
    samples = [rng.permutation(np.flatnonzero(truth[:, peer]))[:MAX_PROTOTYPES] for peer in peers]
    peer_likeness = [likeness[rows, peer] for peer, rows in zip(peers, samples, strict=True)]
    peer_typicality = [fit_typicality(points[rows], np.arange(len(rows)), groups[rows])[1] for rows in samples]

    relative_share = RELATIVE_SHARE if relative.size else 0
    likeness_rate = options.miss_rate * (1 - TYPICALITY_SHARE - relative_share)
    rate_per_side = options.miss_rate * relative_share / max(2 * relative.shape[1], 1)
    likeness_edge = lower_edge(own_likeness[positives], distinct, likeness_rate, peer_likeness)
    typicality_edge = lower_edge(typicality[positives], distinct, options.miss_rate * TYPICALITY_SHARE, peer_typicality)
    low = np.array(
        [likeness_edge, typicality_edge, *(lower_edge(x, distinct, rate_per_side) for x in relative[positives].T)]
    )
    # More likeness or typicality is never worse.
    high = np.array([np.inf, np.inf, *(-lower_edge(-x, distinct, rate_per_side) for x in relative[positives].T)])
    if (negative := targets == 0).any():
        baseline = typicality[negative].mean()
        typicality_limit = baseline + _edge_limit(MIXED_TYPICALITY, options) * (typicality[positives].mean() - baseline)
        # A limit below the likeness of most negatives would leave every class possible.
        likeness_limit = max(_edge_limit(MIXED_LIKENESS, options), float(np.quantile(own_likeness[negative], 0.96)))
        low[:2] = np.minimum(low[:2], [likeness_limit, typicality_limit])

    if not labelled.all():
        low[0] = min(low[0], BACKGROUND_EDGE)

    values = np.column_stack([own_likeness, typicality, relative])
    return FittedAttributes(weights | prototypes, values, targets, trusted, low, high)


def votes_as_attribute(
    examples: ClassExamples, targets: FloatArray, raw: FloatArray, options: MethodOptions
) -> FittedAttributes:
    """Make the rules' held-out raw scores, (examples,), the only attribute that can rule a class out."""
    positive, has_local = examples.positive, examples.features.counts > 0
    trusted = has_local | (positive & ~(positive & has_local).any())
    distinct = len(np.unique(examples.groups[positive & trusted]))
    edge = min(lower_edge(raw[positive & trusted], distinct, options.miss_rate), _edge_limit(MIXED_VOTES, options))
    # The edge is above 0, so that an image on which no rule fires is unknown.
    return FittedAttributes({}, raw[:, None], targets, trusted, np.array([max(edge, 1e-6)]), np.array([np.inf]))


def _edge_limit(mixed_value: float, options: MethodOptions) -> float:
    """Return the highest lower edge allowed, so that a mixed image stays possible when all examples are clear cases.

    The limit rises with the miss rate, as the user then accepts more misses.
    """
    return mixed_value + 5 * options.miss_rate
