"""Gathering what a class trains on: a sample of the examples, if there are too many to use all, and the background."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fuzzydist.fuzzy.copies import held_out_groups
from fuzzydist.fuzzy.features import BoolArray, ClassExamples, Features, FloatArray, IntArray, Truth
from fuzzydist.fuzzy.space import MAX_LANDMARKS, Anchors, Space, check_vectors, interleave_classes

MAX_POSITIVES = 400
MAX_NEGATIVES = 1400
MANY_CLASSES = 50  # with more, a class that cannot train on all negatives gets the two kinds below
HARD_NEGATIVES, OTHER_NEGATIVES = 500, 200
MAX_POOLED = 20_000  # examples among which hard negatives are sought
MAX_COMPARED = 32  # positives
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Sample:
    """The examples that one class trains on."""

    rows: IntArray  # their sorted numbers
    weights: FloatArray  # (rows,): how many of all the examples each stands for


class NegativePool:
    """The examples among which hard negatives are sought. It holds the first ones of each class, in rotation."""

    def __init__(self, truth: Truth, order: IntArray, vectors_of: Callable[[IntArray], FloatArray]) -> None:
        self.rows = interleave_classes(order, truth)[:MAX_POOLED]
        first = vectors_of(self.rows[:MAX_LANDMARKS])
        check_vectors(first)
        self._space = Space.fit(first, np.zeros((len(first), 0), bool), seed=0)
        parts = np.array_split(self.rows, len(self.rows) // _ROWS_AT_ONCE + 1)
        self._parts = [Anchors(self._space.points(vectors_of(part))) for part in parts]

    def nearest_first(self, positives: FloatArray, candidates: IntArray) -> IntArray:
        """Sort `candidates`, which are places in `rows`, by their distance from the nearest of the `positives`."""
        points = self._space.points(positives[:MAX_COMPARED])
        distances = np.concatenate([part.squared_distances(points).min(axis=0) for part in self._parts])
        return candidates[np.argsort(distances[candidates], kind="stable")]


class Sampler:
    """Chooses each class's examples. Corrections come first, up to half of each side's limit.

    The negatives are drawn from the other classes in rotation, so that a huge class crowds out no other. Among many
    classes, that would leave too few of the ones that are hard to tell apart. There, most negatives are instead the
    examples that lie nearest to the class.
    """

    def __init__(self, truth: Truth, order: IntArray, vectors_of: Callable[[IntArray], FloatArray]) -> None:
        """`order` is a shuffle of the examples that may be used. `vectors_of` reads the vectors of some of them."""
        from scipy.sparse import csr_array

        self._truth, self._order, self._vectors_of = csr_array(truth), order, vectors_of
        self._by_class = self._truth.tocsc()
        # Examples with the same labels get the same sum of random codes, and so the same number.
        codes = np.random.default_rng(0).integers(1 << 48, size=truth.shape[1])
        self._set_numbers = np.unique(self._truth @ codes, return_inverse=True)[1]
        self._set_sizes = np.bincount(self._set_numbers[order])

    def __call__(self, target: int, corrected: BoolArray) -> Sample:
        positive = self._by_class[:, [target]].toarray()[:, 0]
        positives, negatives = self._order[positive[self._order]], self._order[~positive[self._order]]
        corrections = positives[corrected[positives]][: MAX_POSITIVES // 2]
        positives = np.concatenate([corrections, _without(positives, corrections)])[:MAX_POSITIVES]
        corrections = negatives[corrected[negatives]][: MAX_NEGATIVES // 2]
        if self._truth.shape[1] > MANY_CLASSES and len(negatives) > MAX_NEGATIVES:
            return self._with_hard_negatives(positives, corrections, positive, len(negatives))
        in_rotation = interleave_classes(_without(negatives, corrections), self._truth)
        rows = np.sort(np.concatenate([positives, corrections, in_rotation[: MAX_NEGATIVES - len(corrections)]]))
        return Sample(rows, self._weights(rows))

    def _with_hard_negatives(
        self, positives: IntArray, corrections: IntArray, positive: BoolArray, all_negatives: int
    ) -> Sample:
        pool = self._pool
        unused = np.flatnonzero(~positive[pool.rows] & ~np.isin(pool.rows, corrections))
        hard = pool.nearest_first(self._vectors_of(positives), unused)[:HARD_NEGATIVES]
        others = _without(unused, hard)[:OTHER_NEGATIVES]
        hard_weights = self._weights(pool.rows)[hard]
        remaining = max(all_negatives - len(corrections) - hard_weights.sum(), len(others))
        other_weights = np.full(len(others), remaining / max(len(others), 1))
        rows = np.concatenate([positives, corrections, pool.rows[hard], pool.rows[others]])
        weights = np.concatenate([self._weights(positives), np.ones(len(corrections)), hard_weights, other_weights])
        return Sample(np.sort(rows), weights[np.argsort(rows)])

    def _weights(self, rows: IntArray) -> FloatArray:
        """Let each of the `rows` stand for an equal share of all examples with the same labels."""
        sets = self._set_numbers[rows]
        return np.asarray(self._set_sizes[sets] / np.bincount(sets)[sets])

    @cached_property
    def _pool(self) -> NegativePool:
        return NegativePool(self._truth, self._order, self._vectors_of)


def _without(rows: IntArray, taken: IntArray) -> IntArray:
    return rows[~np.isin(rows, taken)]


def class_examples(
    features: Features,
    truth: BoolArray,
    target: int,
    corrected: BoolArray | None = None,
    background: Features | None = None,
    stated_groups: IntArray | None = None,
    asked: BoolArray | None = None,
) -> ClassExamples:
    """Join examples and a background, and group the examples' near copies."""
    check_vectors(features.vectors)
    groups = held_out_groups(features.vectors, truth, stated_groups, [truth[:, target], ~truth[:, target]])
    extra = len(background) if background else 0
    features = Features.concatenate([features, background]) if background else features
    corrected, asked = (
        np.zeros(len(features), bool) if mask is None else np.pad(mask, (0, extra)) for mask in (corrected, asked)
    )
    labelled, truth = np.arange(len(features)) < len(truth), np.pad(truth, ((0, extra), (0, 0)))
    # An image of the background is held out alone, because a later image's near copies would be there too.
    return ClassExamples(
        features, truth, target, corrected, labelled, np.append(groups, groups.max() + 1 + np.arange(extra)), asked
    )
