"""The choices that a model is trained and scored with. A model stores them, so none may change its meaning."""

from dataclasses import dataclass
from typing import Literal

Method = Literal["merged", "rules", "fqrc"]
TNorm = Literal["min", "product"]
Membership = Literal["gaussian", "triangular", "bell"]

RANGES: dict[str, tuple[float, float]] = {
    "miss_rate": (0.0001, 0.5),
    "seed": (0, 2**31),
    "bins": (1, 1000),
    "alpha_cut": (0, 1),
    "equal_within": (0, 1),
    "much_higher": (0, 1),
}


@dataclass(frozen=True)
class Options:
    """What a class's file depends on, besides its examples."""

    method: Method = "merged"
    paper: bool = False  # the method exactly as printed
    miss_rate: float = 0.02  # how often a class may be ruled out for one of its own images
    seed: int = 0
    t_norm: TNorm | None = None  # None: min as printed, product otherwise
    membership: Membership = "gaussian"
    bins: int = 50
    # The three ways in which the FQRC authors' later program departs from their paper.
    core_at_mean: bool = False
    wide_support: bool = False
    sum_memberships: bool = False


@dataclass(frozen=True)
class RankingOptions:
    """How confidences are cut and written. Changing these rescores, and trains nothing."""

    alpha_cut: float = 0.0  # a confidence below this becomes 0
    equal_within: float = 0.0  # neighbours this close are written ≡
    much_higher: float = 0.5  # neighbours further apart are written ≫
