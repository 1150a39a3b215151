"""The descriptors of a batch of images, and the training examples of one class."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Truth: TypeAlias = "BoolArray | csr_array"  # (examples, classes); sparse where it might not fit in memory
Arrays = dict[str, NDArray[Any]]  # what a model file holds


@dataclass(frozen=True)
class Features:
    """One global vector and any number of local descriptors per image."""

    vectors: FloatArray  # (images, length)
    local: FloatArray  # (descriptors, dimensions), image after image
    positions: FloatArray  # (descriptors, 4): left, top, right, bottom, in 0..1
    offsets: IntArray  # (images + 1,): the descriptors of image i are local[offsets[i]:offsets[i + 1]]

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def counts(self) -> IntArray:
        """(images,): the number of local descriptors of each image."""
        return np.diff(self.offsets)

    @classmethod
    def of_vectors(cls, vectors: FloatArray) -> Self:
        """Return the features of images that have no local descriptors."""
        empty = np.zeros((0, 4), np.float32)
        return cls(vectors, empty[:, :1], empty, np.zeros(len(vectors) + 1, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        counts = np.concatenate([[0], *(part.counts for part in parts)])
        return cls(
            np.concatenate([part.vectors for part in parts]),
            np.concatenate([part.local for part in parts]),
            np.concatenate([part.positions for part in parts]),
            np.cumsum(counts),
        )

    def rows_of(self, images: IntArray | BoolArray) -> IntArray:
        """Return the row numbers in `local` of the descriptors of `images`, image after image."""
        starts, counts = self.offsets[:-1][images], self.counts[images]
        return np.asarray(np.repeat(starts + counts - np.cumsum(counts), counts) + np.arange(counts.sum()))

    def local_of(self, images: IntArray) -> tuple[FloatArray, IntArray]:
        """Return `local` and `offsets` of these images alone."""
        return self.local.take(self.rows_of(images), axis=0), np.concatenate([[0], np.cumsum(self.counts[images])])

    def take(self, images: IntArray | BoolArray) -> Self:
        """Select images by number or by mask."""
        rows, offsets = self.rows_of(images), np.concatenate([[0], np.cumsum(self.counts[images])])
        local, positions = self.local.take(rows, axis=0), self.positions.take(rows, axis=0)
        return type(self)(self.vectors[images], local, positions, offsets)


@dataclass(frozen=True)
class ClassExamples:
    """What one class is trained on: labelled examples, and after them any images of the background."""

    features: Features
    truth: BoolArray  # (examples, classes)
    target: int  # the class's column in `truth`
    corrected: BoolArray  # (examples,): the user's corrections
    labelled: BoolArray  # (examples,): False for the background, whose rows of `truth` say nothing
    groups: IntArray  # (examples,): equal for images that are held out together
    asked: BoolArray  # (examples,): the answers to questions that were chosen for this class, and not by the user

    @property
    def positive(self) -> BoolArray:
        return self.truth[:, self.target]


def checksums(vectors: FloatArray) -> IntArray:
    """Return (vectors,): a checksum of each vector, by which a model's files name it."""
    return np.array([zlib.crc32(row.tobytes()) for row in vectors.astype("<f4")], np.uint32)
