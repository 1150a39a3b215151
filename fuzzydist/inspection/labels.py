"""A collection's labels, and those that look wrong. A large collection is checked in blocks of similar images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.fft import dct
from scipy.sparse import csr_array

from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.progress import progress
from fuzzydist.fuzzy.copies import group_codes
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.suspects import Suspects, rank_suspects
from fuzzydist.inspection.collection import Collection
from fuzzydist.inspection.neighbours import Neighbours
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.sources.listing import STRINGS

BLOCK_IMAGES = 8000
_SCARCE = 10  # a class with fewer examples in a block is given more from outside it
_SPLITTING_LENGTH, _SPLITTING_IMAGES = 32, 4096


@dataclass(frozen=True)
class Labels:
    lists: pa.ListArray  # of each image
    is_known: BoolArray  # (images,): whether it has a label, or is known to be "none of these"
    groups: pa.ChunkedArray  # the stated ones
    classes: list[str]
    truth: csr_array  # (images, classes + 1), with "none of these" last

    @classmethod
    def of(cls, rows: pa.Table, files: TruthFiles | None, *, source_labels: bool) -> Self:
        """What the `files` say of an image replaces its source labels."""
        lists, groups = rows["source_labels"].combine_chunks().fill_null([]), rows["group"]
        is_nothing = rows["none_of_these"].fill_null(False).to_numpy() & source_labels
        if not source_labels:
            lists = pc.list_slice(lists, 0, 0)
        if files:
            said = list(map(files.about, rows["uri"].to_pylist()))
            is_nothing = np.where([row is None for row in said], is_nothing, True)
            lists = pc.coalesce(pa.array([row and sorted(row.labels) for row in said], STRINGS), lists)
            groups = pc.coalesce(pa.array([row and row.group for row in said], pa.string()), groups)
        classes = sorted(pc.unique(lists.flatten()).to_pylist())
        has_labels = lists.value_lengths().to_numpy() > 0
        nothing = np.flatnonzero(is_nothing & ~has_labels)
        images = np.concatenate([pc.list_parent_indices(lists).to_numpy(), nothing])
        numbers = pc.index_in(lists.flatten(), pa.array(classes, pa.string())).to_numpy()
        columns = np.concatenate([numbers, np.full(len(nothing), len(classes))])
        truth = csr_array((np.ones(len(images), bool), (images, columns)), shape=(len(rows), len(classes) + 1))
        return cls(lists, has_labels | is_nothing, groups, classes, truth)

    def comparable(self) -> IntArray:
        """Return the images that have a label in common with another image, if there are two such labels."""
        common = np.flatnonzero(self.truth.sum(axis=0) > 1)
        return np.flatnonzero(self.truth[:, common].sum(axis=1) * (len(common) > 1))


@dataclass(frozen=True)
class _Block:
    images: IntArray  # first those to judge, and then those that only help
    judged: int
    classes: IntArray  # the numbers of the columns of `truth`, and last that of "none of these"
    points: FloatArray
    truth: csr_array
    groups: IntArray


def find_wrong_labels(cluster: Cluster, collection: Collection, labels: Labels, neighbours: Neighbours) -> Suspects:
    """Return the suspects by their numbers in the collection, in no order."""
    images, done = labels.comparable(), 0
    found: list[Sequence[IntArray | FloatArray]] = [[*np.zeros((3, 0), np.int64), np.zeros(0)]]
    parts = _similar_parts(collection.points, images) if len(images) else ()
    with progress("check labels") as show:
        for block, suspects in cluster.map(_judge, (_block(collection, labels, neighbours, part) for part in parts)):
            own = suspects.examples < block.judged
            classes = (block.classes[column[own]] for column in (suspects.likely, suspects.doubted))
            found.append([block.images[suspects.examples[own]], *classes, suspects.scores[own]])
            show(done := done + block.judged, len(images))
    return Suspects(*map(np.concatenate, zip(*found, strict=True)))


def _judge(block: _Block) -> Suspects:
    # Principal components differ so much in spread that they would be taken for columns in mixed units, and be
    # rescaled. A rotation evens them out, and keeps every distance.
    return rank_suspects(dct(block.points.astype(np.float32), norm="ortho"), block.truth.toarray(), block.groups)


def _similar_parts(points: FloatArray, images: IntArray) -> Iterator[IntArray]:
    """Cut the images across their widest direction, again and again, until the parts are small enough."""
    if (parts := -(-len(images) // BLOCK_IMAGES)) == 1:
        yield np.sort(images)
        return
    short = points[images, :_SPLITTING_LENGTH].astype(np.float32)
    spread = np.atleast_2d(np.cov(short[:: len(images) // _SPLITTING_IMAGES + 1].T))
    order = np.argsort(short @ np.linalg.eigh(spread).eigenvectors[:, -1].astype(np.float32), kind="stable")
    del short
    for half in np.split(images[order], [len(images) * (parts // 2) // parts]):
        yield from _similar_parts(points, half)


def _block(collection: Collection, labels: Labels, neighbours: Neighbours, own: IntArray) -> _Block:
    """A class that lies mostly outside the block is helped by its examples' neighbours, and by two more examples."""
    counts = labels.truth[own].sum(axis=0)
    of_scarce = labels.truth[:, np.flatnonzero((counts > 0) & (counts < _SCARCE))]
    strays = own[of_scarce[own].sum(axis=1) > 0]
    near = neighbours.numbers[np.searchsorted(neighbours.images, collection.best_equal[strays])].ravel()
    by_class = of_scarce.tocsc()
    firsts = by_class.indices[np.minimum(by_class.indptr[:-1, None] + [0, 1], by_class.indptr[1:, None] - 1)].ravel()
    helpers = np.setdiff1d(np.concatenate([near[near >= 0], firsts]), own)
    images = np.concatenate([own, helpers[labels.is_known[helpers]]])
    truth = labels.truth[images]
    classes = np.flatnonzero(truth.sum(axis=0)[:-1])
    groups = group_codes(labels.groups.take(images).to_pylist())
    numbers = np.append(classes, len(labels.classes))
    return _Block(images, len(own), numbers, collection.points[images], truth[:, classes], groups)
