"""A class's rule base, as it is stored, and the votes that its rules cast."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import Arrays, Features, FloatArray, IntArray

PREFIX = "rules."
PATCHES = 3  # training patches remembered per rule

Sides = tuple[IntArray, IntArray]  # the numbers of the positive images, and of the negative ones


@dataclass(frozen=True)
class Rules:
    """IF x₁ is G₁ AND ... AND xₙ is Gₙ THEN the class, with importance β; Korytkowski et al., eq. 1."""

    centres: FloatArray  # (rules, dimensions)
    radii: FloatArray  # (rules, dimensions), or (rules, 1) for round rules: where membership is 1/2
    importances: FloatArray  # (rules,): β, which sums to 1
    thresholds: FloatArray  # (rules,): the log activation at which a rule casts half of its vote
    slopes: FloatArray  # (rules,): how fast the vote rises there; negative against the class, 0 as printed
    patch_examples: IntArray  # (rules, PATCHES): the examples it was built from, best first; -1 for none
    patch_boxes: FloatArray  # (rules, PATCHES, 4): left, top, right, bottom, in 0..1

    def __len__(self) -> int:
        return len(self.centres)

    @classmethod
    def none(cls, dimensions: int) -> Self:
        """The rule base of a class that has nothing to learn from. It scores every image 0."""
        empty = np.zeros(0)
        patches = np.zeros((0, PATCHES), np.int32)
        return cls(
            np.zeros((0, dimensions)),
            np.zeros((0, 1)),
            empty,
            empty,
            empty,
            patches,
            np.zeros((0, PATCHES, 4)),
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(*(arrays[PREFIX + field.name] for field in fields(cls)))

    def to_arrays(self) -> Arrays:
        arrays = {PREFIX + field.name: getattr(self, field.name) for field in fields(self)}
        return {
            key: np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int32)
            for key, array in arrays.items()
        }

    def take(self, rules: IntArray) -> Self:
        return type(self)(*(getattr(self, field.name)[rules] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if len(part)] or [cls.none(1)]
        return cls(*(np.concatenate([getattr(part, field.name) for part in filled]) for field in fields(cls)))


def soft_votes(logs: FloatArray, thresholds: FloatArray, slopes: FloatArray) -> FloatArray:
    """Return votes from log activations (..., rules): eq. 14, with a logistic curve for its step."""
    return np.tanh((logs - thresholds) * slopes / 2) / 2 + 0.5


def patches(examples: Features, rows: IntArray) -> tuple[IntArray, FloatArray]:
    """Return the example and box of the first `PATCHES` descriptors in each row of `rows` (rules, any)."""
    rows = rows[:, :PATCHES]
    owners = np.full((len(rows), PATCHES), -1)
    boxes = np.zeros((len(rows), PATCHES, 4), np.float32)
    owners[:, : rows.shape[1]] = np.searchsorted(examples.offsets, rows, side="right") - 1
    boxes[:, : rows.shape[1]] = examples.positions[rows]
    return owners, boxes
