"""A class's rule base as it is stored, the votes of its rules, and the training set that it is learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import Arrays, Features, FloatArray, IntArray

PREFIX = "rules."
PATCHES = 3  # training patches stored per rule


@dataclass(frozen=True)
class TrainingSet:
    """The images that one rule base is learnt from. Each side lists its images in order of priority for sampling."""

    examples: Features
    positives: IntArray  # numbers of examples
    negatives: IntArray
    weights: FloatArray  # (examples,)
    descriptors_per_dimension: float  # on the side that has fewer, counted before any fold is left out

    @property
    def sides(self) -> tuple[IntArray, IntArray]:
        return self.positives, self.negatives

    def descriptors_of(self, images: IntArray) -> int:
        return int(self.examples.counts[images].sum())

    def first_images(self, side: IntArray, descriptors: int) -> IntArray:
        """Return the first images of `side` that together have about so many descriptors."""
        return side[: 1 + np.searchsorted(np.cumsum(self.examples.counts[side]), descriptors)]


@dataclass(frozen=True)
class Rules:
    """IF x₁ is G₁ AND ... AND xₙ is Gₙ THEN the class, with importance β; Korytkowski et al., eq. 1."""

    centres: FloatArray  # (rules, dimensions)
    radii: FloatArray  # (rules, dimensions), or (rules, 1) for round rules: where membership is 1/2
    importances: FloatArray  # (rules,): β, which sums to 1
    thresholds: FloatArray  # (rules,): the log activation at which a rule casts half of its vote
    slopes: FloatArray  # (rules,): the slope of the vote's logit; negative for a rule against the class, 0 as printed
    patch_examples: IntArray  # (rules, PATCHES): the examples that show each rule best, best first; -1 for none
    patch_boxes: FloatArray  # (rules, PATCHES, 4): left, top, right, bottom, in 0..1

    def __len__(self) -> int:
        return len(self.centres)

    @classmethod
    def empty(cls, dimensions: int) -> Self:
        """Return a rule base with no rules, for a class that has nothing to learn from. It scores every image 0."""
        nothing, examples, boxes = np.zeros(0), np.zeros((0, PATCHES), np.int32), np.zeros((0, PATCHES, 4))
        return cls(np.zeros((0, dimensions)), np.zeros((0, 1)), nothing, nothing, nothing, examples, boxes)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(*(arrays[PREFIX + field.name] for field in fields(cls)))

    def to_arrays(self) -> Arrays:
        arrays = {PREFIX + field.name: getattr(self, field.name) for field in fields(self)}
        return {
            key: np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int32)
            for key, array in arrays.items()
        }

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        nonempty = [part for part in parts if len(part)] or [cls.empty(1)]
        return cls(*(np.concatenate([getattr(part, field.name) for part in nonempty]) for field in fields(cls)))


def soft_votes(log_activations: FloatArray, thresholds: FloatArray, slopes: FloatArray) -> FloatArray:
    """Return (..., rules): the votes in 0..1. This is eq. 14, with a logistic curve in place of its step."""
    return np.tanh((log_activations - thresholds) * slopes / 2) / 2 + 0.5


def patches(examples: Features, rows: IntArray) -> tuple[IntArray, FloatArray]:
    """Return `Rules.patch_examples` and `Rules.patch_boxes`, from (rules, any) rows of `examples.local`, best first.

    The row -1 gives the example -1.
    """
    rows = rows[:, :PATCHES]
    patch_examples = np.full((len(rows), PATCHES), -1)
    boxes = np.zeros((len(rows), PATCHES, 4), np.float32)
    patch_examples[:, : rows.shape[1]] = np.searchsorted(examples.offsets, rows, side="right") - 1
    boxes[:, : rows.shape[1]] = examples.positions[rows]
    return patch_examples, boxes
