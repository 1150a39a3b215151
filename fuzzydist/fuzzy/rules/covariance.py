"""How local descriptors vary. Rules are learnt in the space that this covariance whitens."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import FloatArray

SHRINKAGE = 0.5  # added to each variance, as a share of their mean


@dataclass(frozen=True)
class Covariance:
    """Most descriptors vary along a few directions. Whitening mutes those, so that a rare small thing stands out."""

    mean: FloatArray  # (dimensions,)
    variances: FloatArray  # (dimensions,)
    precision: FloatArray  # (dimensions, dimensions): the inverse of the shrunk covariance

    @classmethod
    def of(cls, sample: FloatArray, weights: FloatArray) -> Self:
        from scipy.linalg import get_lapack_funcs

        shares = (weights / weights.sum()).astype(np.float32)
        mean = shares @ sample
        centred = sample - mean
        centred *= np.sqrt(shares)[:, None]
        covariance = centred.T @ centred
        covariance[np.diag_indices(len(mean))] += SHRINKAGE * np.trace(covariance) / len(mean) + 1e-6
        # Inverting through Cholesky's factor in float32 is several times as fast, and the shrinkage makes it safe.
        factorise, invert = get_lapack_funcs(("potrf", "potri"), [covariance])
        upper = invert(factorise(covariance.T)[0], overwrite_c=True)[0]
        return cls(mean, covariance.diagonal(), upper + np.triu(upper, 1).T)
