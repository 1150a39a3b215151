"""The readable images of an index, in memory. Their vectors are shortened, so that a million take under a gigabyte."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.progress import progress
from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.space import column_spreads, squared_lengths
from fuzzydist.inspection.files import file_merits
from fuzzydist.tables.shards import Shard, read_shard_rows
from fuzzydist.tables.table import Table

KEPT_LENGTH = 384  # principal components. With fewer, near classes such as kinds of apple run together
SEARCH_LENGTH = 128  # the first of them, in which neighbours are searched
_SAMPLE = 8192  # images from which they are found
_MOST_COORDINATE = 10_000  # so that any vector fits 16 bits
_COLUMNS = ["uri", "digest", "source_labels", "none_of_these", "group"]

Part = tuple[Shard, IntArray]  # a shard, and some of its rows in ascending order


class Images:
    """The keys of an index's readable images. They are numbered by falling size, and then by their paths."""

    def __init__(self, index: Table) -> None:
        self.index, self.failed = index, 0
        self._shards: list[Shard] = []
        parts = [self._keys(*each) for each in index.scan([*_COLUMNS, "width", "height", "error", "gone_at"])]
        if not sum(map(len, parts)):
            raise FuzzydistError(f"{index.location} has no readable image. `fuzzydist status` shows the failures.")
        order = [("pixels", "descending"), ("path_length", "ascending"), ("uri", "ascending")]
        self.rows = pa.concat_tables(parts).sort_by(order).combine_chunks()

    def __len__(self) -> int:
        return len(self.rows)

    def parts(self, numbers: IntArray) -> dict[Shard, tuple[IntArray, IntArray]]:
        """Return, for each shard, its rows that hold these images, and the images' numbers in that order."""
        shards, places = (self.rows[name].to_numpy()[numbers] for name in ("shard", "place"))
        order = np.lexsort((places, shards))
        runs = np.split(order, np.flatnonzero(np.diff(shards[order])) + 1)
        return {self._shards[shards[run[0]]]: (places[run], numbers[run]) for run in runs}

    def _keys(self, shard: Shard, rows: pa.Table) -> pa.Table:
        present = rows["gone_at"].is_null().to_numpy()
        places = np.flatnonzero(present & rows["error"].is_null().to_numpy())
        self.failed += int(present.sum()) - len(places)
        rows, number = rows.take(places), len(self._shards)
        self._shards.append(shard)
        more = {
            "pixels": pc.multiply(rows["width"].cast(pa.int64()), rows["height"]).fill_null(0),
            "path_length": pc.utf8_length(rows["uri"]),
            "shard": np.full(len(rows), number, np.int32),
            "place": places,
        }
        return pa.table({name: rows[name] for name in _COLUMNS} | more)


@dataclass(frozen=True)
class Projection:
    """Onto the principal components. Two random images are then a squared distance of 2 apart, on average."""

    centre: FloatArray
    spread: FloatArray
    axes: FloatArray  # (length, kept)

    @classmethod
    def fit(cls, cluster: Cluster, indexes: Sequence[Images]) -> Self:
        vectors = np.concatenate([_sample(cluster, images, _SAMPLE // len(indexes) + 1) for images in indexes])
        centre, spread = vectors.mean(axis=0, dtype=np.float64), column_spreads(vectors)
        scaled = (vectors - centre) / spread
        if len(scaled) < scaled.shape[1]:  # the few images span fewer directions
            axes = np.linalg.svd(scaled, full_matrices=False).Vh.T
        else:
            axes = np.linalg.eigh(scaled.T @ scaled).eigenvectors[:, ::-1]
        return cls(centre, spread, axes[:, :KEPT_LENGTH].astype(np.float32))

    def __call__(self, vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the points, and the squared length of what the search leaves out of each vector."""
        scaled = ((vectors - self.centre) / self.spread).clip(-_MOST_COORDINATE, _MOST_COORDINATE).astype(np.float32)
        points = scaled @ self.axes
        rest = squared_lengths(scaled) - squared_lengths(points[:, :SEARCH_LENGTH])
        return points.clip(-_MOST_COORDINATE, _MOST_COORDINATE).astype(np.float16), rest.clip(0)


class Collection:
    """Each array has an entry for every image."""

    def __init__(self, cluster: Cluster, images: Images, projection: Projection) -> None:
        self.index, self.rows, self.projection, count = images.index, images.rows, projection, len(images)
        self.points: FloatArray = np.empty((count, projection.axes.shape[1]), np.float16)
        self.rest: FloatArray = np.empty(count, np.float32)  # see `Projection`
        self.checksums: IntArray = np.empty(count, np.int64)  # of the whole vectors
        parts, done = images.parts(np.arange(count)), 0
        tasks = ((shard, places) for shard, (places, _) in parts.items())
        with progress("read the index") as show:
            for (shard, _), found in cluster.map(partial(_projected, projection), tasks):
                numbers = parts[shard][1]
                self.points[numbers], self.rest[numbers], self.checksums[numbers] = found
                show(done := done + len(numbers), count)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def best_equal(self) -> IntArray:
        """For each image, the best of those that have the very same vector."""
        _, sets, sizes = np.unique(self.checksums, return_inverse=True, return_counts=True)
        merits, repeated = np.zeros(len(self), np.int64), np.flatnonzero(sizes[sets] > 1)
        if self.index.recipe.reads_images:
            merits[repeated] = file_merits(self.rows["uri"].take(repeated))
        order = np.lexsort((-merits, sets))
        return np.asarray(order[np.cumsum(sizes) - sizes][sets])

    @cached_property
    def distinct(self) -> IntArray:
        """The images that are the best with their vectors."""
        return np.unique(self.best_equal)

    def search_points(self, numbers: IntArray) -> FloatArray:
        return self.points[numbers, :SEARCH_LENGTH].astype(np.float32)


def _sample(cluster: Cluster, images: Images, count: int) -> FloatArray:
    """A digest is a hash, so the smallest are a random sample, whichever shards they are in."""
    numbers = pc.sort_indices(images.rows["digest"])[:count].to_numpy().astype(np.int64)
    parts = images.parts(numbers)
    found = cluster.map(_all_vectors, ((shard, places) for shard, (places, _) in parts.items()))
    read = [(parts[shard][1], vectors) for (shard, _), vectors in found]
    order, vectors = (np.concatenate(column) for column in zip(*read, strict=True))
    return np.asarray(vectors[np.argsort(order)])


def _vectors(part: Part) -> Iterator[FloatArray]:
    for rows in read_shard_rows(*part, ["vector"]):
        yield rows["vector"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)


def _all_vectors(part: Part) -> FloatArray:
    return np.concatenate(list(_vectors(part)))


def _projected(projection: Projection, part: Part) -> list[FloatArray]:
    """Return the `points`, `rest` and `checksums` of a part."""
    found = []
    for vectors in _vectors(part):
        sums = b"".join(hashlib.sha256(vector.tobytes()).digest()[:8] for vector in vectors)
        found.append((*projection(vectors), np.frombuffer(sums, np.int64)))
    return [np.concatenate(column) for column in zip(*found, strict=True)]
