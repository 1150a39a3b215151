"""The design of an audit's sample: ranges of scores, called strata, and how many images each gives."""

import numpy as np

from fuzzydist.fuzzy.copies import places_in_groups
from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.merge import TAG_THRESHOLD

# Where each stratum begins. Audits that users already hold are weighted by these edges, so never remove one.
EDGES = np.array([0, 0.01, 0.05, TAG_THRESHOLD, 0.5, 0.75, 0.9, 0.98], np.float32)
STRATA = len(EDGES)
# The strata below the default threshold get these shares of the sample. They show what the tags miss.
_LOW_SHARES = np.array([0.06, 0.07, 0.12])


def stratum_of(scores: FloatArray) -> IntArray:
    """A class that is ruled out has a negative score here, and is in the lowest stratum."""
    return np.maximum(np.searchsorted(EDGES, scores, side="right") - 1, 0)


def allocate(sizes: IntArray, total: int) -> IntArray:
    """Return (strata,): how many images to draw from strata of these `sizes`, and `total` in all if there are so many.

    The strata of tags are sampled at nearly equal rates, as equal weights give the narrowest interval of precision.
    A larger total takes no fewer from any stratum, so a larger audit contains the smaller one.
    """
    low = len(_LOW_SHARES)
    high = sizes[low:] * np.sqrt(EDGES[low:])
    shares = np.concatenate([_LOW_SHARES, (1 - _LOW_SHARES.sum()) * high / max(high.sum(), 1e-9)])
    strata = np.repeat(np.arange(STRATA), np.minimum(sizes, total))
    drawn_before = places_in_groups(strata)
    # This is Adams's method of apportionment, which gives every stratum one image before any gets a second.
    order = np.lexsort((-strata, drawn_before / shares[strata]))
    return np.bincount(strata[order[:total]], minlength=STRATA)
