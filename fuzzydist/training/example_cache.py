"""Reading the examples for one class after another, with a single pass over their shards."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from fuzzydist.fuzzy.features import IntArray
from fuzzydist.fuzzy.space import places_in_classes
from fuzzydist.storage.spool import spooled
from fuzzydist.tables.schema import INDEX
from fuzzydist.training.example_set import ExampleReader, ExampleSet

MOST_PER_CLASS = 5000  # a class hardly ever reads any but its own and the other classes' first examples
_MEMORY_BYTES = 128 << 20  # more than this goes to a file, which the workers of a node share


class CachingReader(ExampleReader):
    def __init__(self, example_set: ExampleSet, columns: list[str]) -> None:
        super().__init__(example_set, columns)
        kept = places_in_classes(np.arange(len(example_set.rows)), example_set.sparse_truth()) < MOST_PER_CLASS
        numbers, rows = example_set.shard_numbers[kept], example_set.rows[kept]
        self._kept = {number: np.sort(rows[numbers == number]) for number in np.unique(numbers).tolist()}

    def of_shard(self, number: int, rows: IntArray, columns: list[str]) -> pa.Table:
        if number not in self._kept or not np.isin(rows, kept := self._kept[number]).all():
            return super().of_shard(number, rows, columns)
        return pa.Table.from_batches([self._batches[number].select(columns).take(np.searchsorted(kept, rows))])

    @cached_property
    def _batches(self) -> dict[int, pa.RecordBatch]:
        shards = [(self.example_set.shards[number], rows) for number, rows in self._kept.items()]
        batches = self._read()
        if sum(shard.size * len(rows) / shard.stored_rows for shard, rows in shards) > _MEMORY_BYTES:
            name = repr([self.columns, [(shard.uri, shard.places()[rows].tolist()) for shard, rows in shards]])
            batches = spooled(name, pa.schema(map(INDEX.field, self.columns)), batches).to_batches()
        return dict(zip(self._kept, batches, strict=True))

    def _read(self) -> Iterator[pa.RecordBatch]:
        for number, rows in self._kept.items():
            yield from super().of_shard(number, rows, self.columns).combine_chunks().to_batches()
