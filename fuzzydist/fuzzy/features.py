"""A batch of images, as the mathematics sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]  # what a model file holds


@dataclass(frozen=True)
class Features:
    """One global vector and any number of local descriptors per image."""

    vectors: FloatArray  # (images, length)
    local: FloatArray  # (descriptors, dimensions), image after image
    positions: FloatArray  # (descriptors, 4): left, top, right, bottom, in 0..1
    offsets: IntArray  # (images + 1,): image i owns local[offsets[i]:offsets[i + 1]]

    def __len__(self) -> int:
        return len(self.vectors)

    @classmethod
    def of_vectors(cls, vectors: FloatArray) -> Self:
        """Images with no local descriptors."""
        none = np.zeros((0, 4), np.float32)
        return cls(vectors, none[:, :1], none, np.zeros(len(vectors) + 1, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        counts = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        return cls(
            np.concatenate([part.vectors for part in parts]),
            np.concatenate([part.local for part in parts]),
            np.concatenate([part.positions for part in parts]),
            np.cumsum(counts),
        )

    def rows_of(self, images: IntArray | BoolArray) -> IntArray:
        """Return the rows of `local` that `images` own, in their order."""
        starts, counts = self.offsets[:-1][images], np.diff(self.offsets)[images]
        return np.asarray(np.repeat(starts + counts - np.cumsum(counts), counts) + np.arange(counts.sum()))

    def take(self, images: IntArray | BoolArray) -> Self:
        """Select images by number or by mask."""
        rows, offsets = self.rows_of(images), np.concatenate([[0], np.cumsum(np.diff(self.offsets)[images])])
        return type(self)(
            self.vectors[images], self.local.take(rows, axis=0), self.positions.take(rows, axis=0), offsets
        )


@dataclass(frozen=True)
class ClassExamples:
    """What one class is trained on."""

    features: Features
    truth: BoolArray  # (examples, classes)
    target: int  # the class's column in `truth`
    corrected: BoolArray  # (examples,): the user's corrections

    @property
    def positive(self) -> BoolArray:
        return self.truth[:, self.target]
