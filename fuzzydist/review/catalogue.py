"""A collection's descriptors in memory, so that a class learns and seeks its images without reading anything."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.space import column_spreads, squared_lengths
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, KeySet, features_of
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.shards import Shard
from fuzzydist.tables.table import Table
from fuzzydist.training.examples import Example

WHOLE_BYTES = 256 << 20  # an index up to this size is held with its local descriptors
MOST_BYTES = 1 << 30  # of a larger one, so much is held: a byte for each number of a vector, and the keys
_KEY_BYTES = 200
_ROWS_AT_ONCE = 2048


class Catalogue:
    """Images are numbered in the order of their digests, which is a shuffle. Identical files are one image."""

    def __init__(self, index: Table) -> None:
        self.index, self.recipe = index, index.recipe
        shards = sorted((shard for shard in index.shards() if shard.good), key=lambda shard: shard.name)
        if not index.count_readable():
            raise FuzzydistError(f"{index.location} has no readable images. `fuzzydist status` on it says why.")
        is_whole = sum(shard.size for shard in shards) <= WHOLE_BYTES
        self.columns = DESCRIPTOR_COLUMNS if is_whole else ["vector"]
        largest = self._read(max(shards, key=lambda shard: shard.good - shard.gone))
        vectors = features_of(largest.select(["vector"]), self.recipe).vectors
        self._centre, self._spread = vectors.mean(axis=0), column_spreads(vectors).astype(np.float32)
        ends = np.cumsum([shard.good for shard in shards])
        self._shards = shards[: max(int((ends * (len(self._centre) + _KEY_BYTES) <= MOST_BYTES).sum()), 1)]
        self.is_complete = len(self._shards) == len(shards)

        self._codes = np.empty((ends[len(self._shards) - 1], len(self._centre)), np.int8)
        parts, start = [], 0
        for number, (rows, codes) in enumerate(map_ahead(self._coded, self._shards, 2)):
            self._codes[start : (start := start + len(rows))] = codes
            rows = rows.append_column("shard", pa.repeat(pa.scalar(number, pa.int32()), len(rows)))
            parts.append(rows if is_whole else rows.drop_columns("vector"))
        self._rows = pa.concat_tables(parts).combine_chunks()
        keys = self._rows["digest"].chunk(0).cast(pa.binary(32))
        self._digests, self._places = np.unique(np.frombuffer(keys.buffers()[1], "S32", len(keys)), return_index=True)
        self._steps, self._lengths = (self._rows[name].to_numpy() for name in ("step", "length"))

    def __len__(self) -> int:
        return len(self._digests)

    def numbers(self, digests: Collection[str]) -> IntArray:
        """Return each image's number, or -1 if the catalogue lacks it."""
        wanted = np.array([key.encode() for key in digests], "S33")
        places = np.searchsorted(self._digests, wanted.astype("S32")).clip(max=len(self) - 1)
        return np.where(self._digests[places] == wanted, places, -1)

    def images(self, numbers: IntArray) -> dict[str, str]:
        """Return the `uri` of each of these images, by its digest."""
        rows = self._rows.select(["digest", "uri"]).take(self._places[numbers])
        return dict(zip(rows["digest"].to_pylist(), rows["uri"].to_pylist(), strict=True))

    def images_of(self, digests: Collection[str]) -> dict[str, str]:
        """Return the `uri` of those of the images that it has, by digest."""
        numbers = self.numbers(digests)
        return self.images(numbers[numbers >= 0])

    def files_of(self, digests: Collection[str]) -> list[str]:
        """Return the `uri` of every copy of these images."""
        return list(self._rows["uri"].filter(KeySet(digests).has(self._rows["digest"])).to_pylist())

    def digests_of(self, uris: Collection[str]) -> list[str]:
        return list(self._rows["digest"].filter(KeySet(uris).has(self._rows["uri"])).to_pylist()) if uris else []

    def examples(self, digests: Sequence[str]) -> dict[str, Example]:
        """Return those of the images that it has, without labels."""
        numbers = self.numbers(digests)
        rows = self._rows.select(["digest", "shard", "row", "group"]).take(self._places[numbers[numbers >= 0]])
        return {
            row["digest"]: Example(row["digest"], self._shards[row["shard"]], row["row"], row["group"])
            for row in rows.to_pylist()
        }

    def rows(self, numbers: IntArray) -> pa.Table:
        """Return rows of the index, with a `digest` and the `columns`."""
        places, schema = self._places[numbers], pa.schema(map(INDEX.field, ["digest", *self.columns]))
        if "vector" in self._rows.column_names:
            return self._rows.select(schema.names).take(places).cast(schema)
        vectors = self._codes[places] * self._steps[places, None] * self._spread + self._centre
        lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        return pa.table({"digest": self._rows["digest"].take(places), "vector": lists}).cast(schema)

    def nearest_first(self, vectors: FloatArray) -> IntArray:
        """Return all numbers, by the distance to the nearest of the (queries, length) vectors."""
        queries, distances = (vectors - self._centre) / self._spread, self._lengths.copy()
        lengths = squared_lengths(queries)[:, None]
        for start in range(0, len(distances), _ROWS_AT_ONCE):
            rows = slice(start, min(start + _ROWS_AT_ONCE, len(distances)))
            products = queries @ self._codes[rows].astype(np.float32).T
            distances[rows] += (lengths - 2 * self._steps[rows] * products).min(axis=0)
        return np.argsort(distances[self._places])

    def _read(self, shard: Shard) -> pa.Table:
        columns = ["digest", "uri", "group", "error", "gone_at", *self.columns]
        rows = pa.concat_tables(self.index.row_groups(shard, np.arange(shard.rows), columns))
        rows = rows.append_column("row", pa.array(np.arange(shard.rows, dtype=np.int32)))
        is_present = pc.and_(rows["error"].is_null(), rows["gone_at"].is_null())
        rows = rows.drop_columns(["error", "gone_at"])
        return rows if pc.all(is_present).as_py() else rows.filter(is_present)

    def _coded(self, shard: Shard) -> tuple[pa.Table, IntArray]:
        """Return a shard's present rows, and their vectors as multiples of each row's `step`."""
        rows = self._read(shard)
        points = pc.list_flatten(rows["vector"]).to_numpy().reshape(-1, len(self._centre)) - self._centre
        points /= self._spread
        steps, lengths = np.maximum(np.abs(points).max(axis=1), 1e-12) / 127, squared_lengths(points)
        points /= steps[:, None]
        rows = rows.append_column("step", pa.array(steps)).append_column("length", pa.array(lengths))
        return rows, np.rint(points, out=points).astype(np.int8)
