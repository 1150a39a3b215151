"""A table of the user's own vectors as a source. A row's key is `TABLE#ID`, or `FILE#ROW` if it has no id."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import pyarrow as pa

from fuzzydist.errors import ErrorKind, FuzzydistError
from fuzzydist.option_kinds import split_names
from fuzzydist.options import SourceOptions
from fuzzydist.sources.listing import ID_KEY, Record
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.patterns import PathFilter
from fuzzydist.sources.sheets import SHEET_SUFFIXES, Sheet, group_name, text
from fuzzydist.sources.source import Source, merge_labels
from fuzzydist.sources.tabular.parts import open_table
from fuzzydist.sources.tabular.row_labels import RowLabels
from fuzzydist.sources.tabular.vector_columns import VectorColumns, is_vector_header
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import is_a_file
from fuzzydist.storage.scratch import scratch

log = logging.getLogger(__name__)

_SAMPLE_ROWS = 200


class VectorTable(Source):
    description, suffixes = "a .csv or .parquet file, or a folder of Parquet parts", SHEET_SUFFIXES
    holds_vectors = takes_label_columns = True
    when_empty = "has no rows. Add one per vector below its header"

    def __init__(self, location: str, options: SourceOptions, cache: MemberCache | None = None) -> None:
        super().__init__(location, options, cache)
        self._parts = None if is_a_file(location) else PathFilter.of(options, location)
        with self._open() as sheet:
            sample = [cells for _, cells in itertools.islice(sheet.rows, _SAMPLE_ROWS)]
            labels = self._labels(sheet, has_features=True)
            self.columns = VectorColumns.of(sheet, sample, {labels.column, *labels.flags.values()})
            lengths = [len(vector) for cells in sample if (vector := self.columns.vector(sheet, cells)) is not None]
        if not lengths:
            found = "no row of numbers. Check its columns" if sample else "no rows. Add one per vector"
            raise FuzzydistError(f"{location} has {found}.")
        if options.key_by_id and self.columns.id is None:
            raise FuzzydistError(f"{location} has no column id. Add one, or leave out --key-by-id.")
        self.vector_length: int = max(set(lengths), key=lengths.count)

    @classmethod
    def recognises(cls, location: str, is_file: bool, options: SourceOptions, cache: MemberCache) -> bool:
        return not is_file or super().recognises(location, is_file, options, cache)

    def batches(self) -> Iterator[pa.Table]:
        self.start_listing()
        batches = self.batched(self._records(), max(1, 250_000 // self.vector_length))
        if self.columns.id is None:
            yield from batches
            return
        with scratch() as space:
            for batch in self.batched(map(self._one_row, self.grouped(map(space.vectors.set_aside, batches)))):
                yield from space.vectors.restored_in_parts(batch)

    def _open(self) -> AbstractContextManager[Sheet]:
        expected = "an embedding column, or the names of numeric columns"
        return open_table(self.location, is_vector_header, expected, self.options.encoding)

    def _labels(self, sheet: Sheet, *, has_features: bool) -> RowLabels:
        return RowLabels(sheet, split_names(self.options.label_columns), has_features=has_features)

    def _records(self) -> Iterator[Record]:
        columns = self.columns
        with self._open() as sheet:
            labels = self._labels(sheet, has_features=columns.embedding is None)
            for number, (line, cells) in enumerate(sheet.rows, 1):
                if self._parts and not self._parts.takes(sheet.uri):
                    continue
                row_id = None if columns.id is None else text(cells[columns.id])
                if row_id == "":
                    raise sheet.error(line, "the id is empty. Fill it in, or remove the id column.")
                if row_id is None:
                    key = f"{sheet.uri}#{number if sheet.delimiter else line}"
                else:
                    key = f"{ID_KEY}{row_id}" if self.options.key_by_id else f"{self.location}#{row_id}"
                group = None if columns.group is None else group_name(cells[columns.group])
                record = {"uri": key, "id": row_id, "source_labels": labels.of(line, cells), "group": group}
                yield record | self._value(sheet, cells)
            labels.account_for(self.account, {columns.id, columns.group, columns.embedding, *columns.numbers})
            labels.warn_of_joined_labels(self.location)

    def _value(self, sheet: Sheet, cells: Sequence[Any]) -> Record:
        vector = self.columns.vector(sheet, cells)
        if vector is not None and len(vector) == self.vector_length:
            return {"vector": vector, "version": digest(vector.tobytes())}
        cause = "a value is empty, infinite or not a plain number such as -1200.5"
        if vector is not None:
            cause = f"expected {self.vector_length} numbers, found {len(vector)}"
        return {"version": digest(cause.encode()), "error_kind": ErrorKind.BAD_VECTOR, "error": cause}

    def _one_row(self, records: list[Record]) -> Record:
        if len({record["version"] for record in records}) > 1:
            raise FuzzydistError(
                f"{self.location} gives the id {records[0]['id']!r} to different vectors. Make ids unique."
            )
        return merge_labels(records)
