"""Each image's nearest images, found by Faiss: exactly in a small index, and approximately in a large one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fuzzydist.execution.progress import progress
from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.inspection.collection import Collection

NEIGHBOURS = 10
MOST_EXACT = 20_000  # images
# A larger index is divided into cells of one size, and so the time grows in step with the number of images.
CELL_IMAGES, CELLS_SEARCHED = 400, 8
_TRAINING_IMAGES = 40  # for each cell
_IMAGES_AT_ONCE = 32_768


@dataclass(frozen=True)
class Neighbours:
    """The nearest comes first. Where too few were found, the number is -1 and the distance is infinite."""

    images: IntArray  # (images,): those whose neighbours these are
    numbers: IntArray  # (images, neighbours)
    distances: FloatArray  # (images, neighbours), squared

    @cached_property
    def reach(self) -> FloatArray:
        """(images,): the distance of the farthest neighbour, which shows how dense the collection is there."""
        return np.asarray(self.distances.max(axis=1, where=self.numbers >= 0, initial=0))


def find_neighbours(collection: Collection, among: Collection) -> Neighbours:
    """Search the distinct images of `among` for those of `collection`. If the two are one, no image finds itself."""
    images, is_own = collection.distinct, collection is among
    index, cells = _search_index(among)
    numbers, distances = np.empty((len(images), NEIGHBOURS), np.int32), np.empty((len(images), NEIGHBOURS), np.float32)
    batches = np.array_split(np.arange(len(images)), len(images) // _IMAGES_AT_ONCE + 1)
    if cells:  # images of one cell search the same cells, which then stay in the processor's cache
        nearest = [cells.assign(collection.search_points(images[batch]), 1)[:, 0] for batch in batches]
        batches = np.array_split(np.argsort(np.concatenate(nearest), kind="stable"), len(batches))
    with progress("find neighbours") as show:
        for done, batch in enumerate(batches, 1):
            apart, found = index.search(collection.search_points(images[batch]), NEIGHBOURS + is_own)
            others = np.argsort(is_own & (found == images[batch, None]), axis=1, kind="stable")[:, :NEIGHBOURS]
            numbers[batch] = np.take_along_axis(found, others, axis=1)
            distances[batch] = np.take_along_axis(apart, others, axis=1)
            show(len(images) * done // len(batches), len(images))
    return Neighbours(images, numbers, np.where(numbers < 0, np.inf, distances.clip(0)))


def _search_index(collection: Collection) -> tuple[Any, Any]:
    """Return an index of the distinct images, and that of its cells if it has any."""
    import faiss

    images = collection.distinct
    length, cells = collection.search_points(images[:1]).shape[1], None
    if len(images) <= MOST_EXACT:
        index: Any = faiss.index_factory(length, "IDMap,Flat")
    else:
        count = len(images) // CELL_IMAGES
        index = faiss.index_factory(length, f"IVF{count},SQfp16")
        index.nprobe, index.by_residual, cells = CELLS_SEARCHED, False, index.quantizer
        sample = np.random.default_rng(0).permutation(images)[: count * _TRAINING_IMAGES]
        index.train(collection.search_points(sample))
    for batch in np.array_split(images, len(images) // _IMAGES_AT_ONCE + 1):
        index.add_with_ids(collection.search_points(batch), batch.astype(np.int64))
    return index, cells
