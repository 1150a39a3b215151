"""Result rows as one row for each image and tag, with no list or map in any cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.sources.listing import columns_of, table_of
from fuzzydist.tables.results import per_class
from fuzzydist.tables.schema import RESULTS

_OF_TAG = {"tag": pa.string(), "score": pa.float32(), "confidence": pa.float32(), "time": pa.float64()}
_OF_IMAGE = [field for field in RESULTS if not pa.types.is_nested(field.type) and field.name not in ("uri", "ranking")]
TALL = pa.schema([RESULTS.field("uri"), *_OF_TAG.items(), *_OF_IMAGE])  # all that --columns can name
USUAL_COLUMNS = ["uri", "tag", "score", "confidence", "tagged_by", "id"]


@dataclass(frozen=True)
class Tall:
    schema: pa.Schema
    column: str  # the list that has the tags
    top: int | None
    classes: Sequence[str]

    def __call__(self, rows: pa.Table) -> pa.Table:
        """In a file of changes, an image without a tag has one row without a tag, so that its loss shows."""
        lists = rows[self.column].combine_chunks()
        tags, images = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
        chosen = np.arange(len(tags))
        if self.classes:
            chosen = np.flatnonzero(pc.is_in(tags, pa.array(self.classes, pa.string())))
        if self.top:
            chosen = chosen[np.arange(len(chosen)) - np.searchsorted(images[chosen], images[chosen]) < self.top]
        images, coded = images[chosen], tags.take(chosen).dictionary_encode()
        names, numbers = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        values = {name: per_class(rows[f"{name}s"], names)[images, numbers] for name in ("score", "confidence")}
        if "times" in rows.column_names:  # these rows are of videos
            times = rows["times"].to_pylist(maps_as_pydicts="strict")
            values["time"] = np.array([times[row][names[number]] for row, number in zip(images, numbers, strict=True)])
        plain = rows.select([name for name in self.schema.names if name in rows.column_names] or ["uri"])
        tagged = table_of(
            self.schema, len(images), columns_of(plain.take(images)) | values | {"tag": tags.take(chosen)}
        )
        if "change" not in self.schema.names:
            return tagged
        others = np.setdiff1d(np.arange(len(rows)), images)
        return pa.concat_tables([tagged, table_of(self.schema, len(others), columns_of(plain.take(others)))])
