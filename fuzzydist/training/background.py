"""A model's background: which collection it comes from, drawing the sample, and reading it back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import UsageError
from fuzzydist.fuzzy.methods.base import Method
from fuzzydist.models.entries import Background
from fuzzydist.models.files import read_file, write_file
from fuzzydist.models.model import Model
from fuzzydist.options import TrainingOptions
from fuzzydist.storage.location import locate
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, KeySet
from fuzzydist.tables.shards import encoded_rows
from fuzzydist.tables.table import Table
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.examples import Example, scan_described

MAX_IMAGES = 1000


@dataclass(frozen=True)
class BackgroundChoice:
    """What a training does about the background. With neither `kept` nor `draw_from`, the model gets none."""

    kept: Background | None = None
    draw_from: str | None = None  # an index
    is_named: bool = False  # whether the user named that index
    refused: bool = False

    @classmethod
    def of(
        cls, asked: TrainingOptions, previous: Model | None, method: Method, input_index: str | None, *, redraw: bool
    ) -> Self:
        """`input_index` is the index of the job's own input, if it has one."""
        stored = previous.background if previous else None
        if asked.background is False or (asked.background is None and previous and previous.refuses_background):
            return cls(refused=True)
        if not method.is_calibrated:
            if asked.background is not None:
                raise UsageError("Neither paper learns from a background. Leave out --background, or --paper.")
            return cls()
        if asked.background is None:
            if previous and not redraw:
                return cls(kept=stored)
            if stored and (stored.is_named or not input_index):
                return cls(draw_from=stored.index, is_named=stored.is_named)
            return cls(draw_from=input_index)
        index = input_index if asked.background is True else locate(asked.background)
        if index is None:
            raise UsageError("There is no input to draw a background from. Name an index with --background.")
        if stored and stored.index == index and not redraw:
            return cls(kept=stored)
        return cls(draw_from=index, is_named=index != input_index)

    @property
    def may_have_images(self) -> bool:
        return bool(self.draw_from or (self.kept and self.kept.images))


def require_background(index: str, recipe: Recipe) -> None:
    Table.open(index, "index").require_recipe(recipe, "name another --background")


def draw_sample(indexes: Sequence[Table], examples: Collection[str], most: int = MAX_IMAGES) -> list[Example]:
    """Return the readable images with the smallest digests, but none that is gone or one of these `examples`.

    A digest is a hash of the image's bytes. So the sample is uniform, and depends on neither paths nor shards.
    """
    excluded = KeySet(examples)
    sample: dict[str, Example] = {}
    for index in indexes:
        for shard, keys in scan_described(index, ["digest", "group", "gone_at"]):
            is_small = pc.less_equal(keys["digest"], max(sample)) if len(sample) == most else keys["digest"].is_valid()
            rows = np.flatnonzero(pc.fill_null(is_small, False).to_numpy() & keys["gone_at"].is_null().to_numpy())
            rows = rows[~excluded.has(keys["digest"].take(rows))]
            for row, key in zip(rows.tolist(), keys.take(rows).to_pylist(), strict=True):
                # Of an image's rows the newest is kept, as the file of an older one may have moved.
                sample[key["digest"]] = Example(key["digest"], shard, row, key["group"])
            sample = {digest: sample[digest] for digest in sorted(sample)[:most]}
    return list(sample.values())


def read_sample(sample: ExampleSet) -> pa.Table:
    return ExampleReader(sample, ["digest", "group", *DESCRIPTOR_COLUMNS]).rows().combine_chunks()


def store_rows(location: str, rows: pa.Table) -> str:
    """Copy the sample into the model, so that no change to the collection changes what a class is trained on."""
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", compression_level=1, use_dictionary=False)
    return write_file(location, "background", sink.getvalue().to_pybytes(), "parquet")


def store_examples(location: str, folder: str, images: ExampleSet) -> str:
    """Copy the images' rows into the model, so that a class can be trained again whatever happens to the collection."""
    rows = ExampleReader(images, ["uri", "digest", "group", *DESCRIPTOR_COLUMNS]).rows()
    return write_file(location, folder, encoded_rows(rows), "parquet")


def stored_rows(location: str, file: str) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(read_file(location, file))).read(use_threads=False)
