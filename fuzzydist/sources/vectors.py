"""A table of the user's own vectors as a source. A row's key is `FILE#ID`, or `FILE#ROW` if it has no id."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fuzzydist.errors import ErrorKind, FuzzydistError
from fuzzydist.options import SourceOptions, split_names
from fuzzydist.sources.listing import Record
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.sheets import SHEET_SUFFIXES, Sheet, fold, group_name, open_sheet, text
from fuzzydist.sources.source import Source, merge_labels
from fuzzydist.storage.base import digest

log = logging.getLogger(__name__)

_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true"), True) | dict.fromkeys(("0", "0.0", "0,0", "false"), False)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
# This also matches `1 200` and `5%`, which then get an error row. It does not match `001.jpg` or a date.
_MEANT_AS_NUMBER = re.compile(rf"{_NUMBER.pattern}([\s'][\d.,]+)*\s?%?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class _Columns:
    id: int | None
    label: int | None
    group: int | None
    flags: dict[str, int]  # the 0/1 column of each class
    embedding: int | None
    numbers: list[int]


class VectorTable(Source):
    description, suffixes = "a .csv or .parquet file", SHEET_SUFFIXES
    holds_vectors = True
    when_empty = "has no rows. Add one per vector below its header"

    def __init__(self, location: str, options: SourceOptions, cache: MemberCache | None = None) -> None:
        super().__init__(location, options, cache)
        with self._open() as sheet:
            sample = [cells for _, cells in itertools.islice(sheet.rows, _SAMPLE_ROWS)]
            self.columns = self._columns(sheet, sample)
            lengths = [len(vector) for cells in sample if (vector := self._vector(sheet, cells)) is not None]
        if not lengths:
            found = "no row of numbers. Check its columns" if sample else "no rows. Add one per vector"
            raise FuzzydistError(f"{location} has {found}.")
        self.vector_length: int = max(set(lengths), key=lengths.count)

    def batches(self) -> Iterator[pa.Table]:
        records = self._records()
        if self.columns.id is not None:
            records = map(self._one_row, self.grouped(records))
        return self.batched(records, max(1, 250_000 // self.vector_length))

    def _open(self) -> AbstractContextManager[Sheet]:
        def is_header(cells: list[str]) -> bool:
            names = [fold(cell) for cell in cells if cell]
            if "embedding" in names:
                return True
            numbered = names == [str(number) for number in range(len(names))]  # as pandas names columns
            numbers = [name for name in names if _NUMBER.fullmatch(name)]
            return len(names) > 1 and (numbered or (len(numbers) < len(names) and all(map(str.isdigit, numbers))))

        return open_sheet(self.location, is_header, "an embedding column, or the names of numeric columns")

    def _columns(self, sheet: Sheet, sample: list[Sequence[Any]]) -> _Columns:
        flags = {}
        for name in split_names(self.options.label_columns):
            if (number := sheet.column(name)) is None:
                raise FuzzydistError(f"{self.location} has no column {name!r}. Check --label-columns.")
            flags[name] = number
        key, label, group, embedding = (sheet.column(name) for name in ("id", "label", "group", "embedding"))
        group = None if group in flags.values() else group
        if embedding is not None:
            return _Columns(key, label, group, flags, embedding, [])
        numbers = []
        for number, name in enumerate(sheet.header):
            # pandas writes its row numbers as a column with no name, or with this one.
            if number in (key, label, *flags.values()) or not name or name.startswith("__index_level_"):
                continue
            if any(_MEANT_AS_NUMBER.fullmatch(text(row[number])) for row in sample):
                numbers.append(number)
            elif sample and number != group:
                log.warning("The column %r of %s holds no numbers, and is left out.", name, self.location)
        # The columns are sorted by name, so that two files need not have their columns in the same order.
        numbers.sort(key=lambda number: re.sub(r"\d+", lambda run: run[0].zfill(12), fold(sheet.header[number])))
        # Among columns of numbers, a column `group` that holds numbers is one more of them.
        return _Columns(key, label, None if group in numbers else group, flags, None, numbers)

    def _records(self) -> Iterator[Record]:
        columns = self.columns
        with self._open() as sheet:
            for number, (line, cells) in enumerate(sheet.rows, 1):
                row_id = None if columns.id is None else text(cells[columns.id])
                if row_id == "":
                    raise sheet.error(line, "the id is empty. Fill it in, or remove the id column.")
                labels = [] if columns.label is None else sheet.labels(cells[columns.label])
                for name, at in columns.flags.items():
                    if (flag := _FLAGS.get(fold(text(cells[at])) or "0")) is None:
                        raise sheet.error(line, f"expected 0 or 1 under {name}, found {cells[at]!r}. Correct it.")
                    labels += [name] if flag else []
                record = {
                    "uri": f"{self.location}#{row_id or number}",
                    "id": row_id,
                    "source_labels": sorted(set(labels)),
                    "group": None if columns.group is None else group_name(cells[columns.group]),
                }
                yield record | self._value(sheet, cells)

    def _value(self, sheet: Sheet, cells: Sequence[Any]) -> Record:
        vector = self._vector(sheet, cells)
        if vector is not None and len(vector) == self.vector_length:
            return {"vector": vector, "version": digest(vector.tobytes())}
        cause = "a value is empty, infinite or not a plain number such as -1200.5"
        if vector is not None:
            cause = f"expected {self.vector_length} numbers, found {len(vector)}"
        return {"version": digest(cause.encode()), "error_kind": ErrorKind.BAD_VECTOR, "error": cause}

    def _vector(self, sheet: Sheet, cells: Sequence[Any]) -> NDArray[np.float32] | None:
        if self.columns.embedding is None:
            values = [cells[number] for number in self.columns.numbers]
            if sheet.delimiter and "," in "".join(values):  # a decimal mark, unless it may group thousands
                if sheet.delimiter == "," and any(map(_THOUSANDS.fullmatch, values)):
                    return None
                values = [value.replace(",", ".") for value in values]
        elif isinstance(values := cells[self.columns.embedding], str):
            values = values.strip("[](){} ").replace(",", " ").split()
        try:
            with np.errstate(over="ignore"):
                vector = np.array(values, np.float64).astype("<f4")
        except (TypeError, ValueError):
            return None
        return vector if vector.ndim == 1 and len(vector) and np.isfinite(vector).all() else None

    def _one_row(self, records: list[Record]) -> Record:
        if len({record["version"] for record in records}) > 1:
            raise FuzzydistError(
                f"{self.location} gives the id {records[0]['id']!r} to different vectors. Make ids unique."
            )
        return merge_labels(records)
