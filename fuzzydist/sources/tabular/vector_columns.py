"""Which columns of a table of vectors hold its numbers, and reading a row's vector from them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.sheets import Sheet, fold, text

log = logging.getLogger(__name__)

_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
# This also matches `1 200` and `5%`, which then get an error row. It does not match `001.jpg` or a date.
_MEANT_AS_NUMBER = re.compile(rf"{_NUMBER.pattern}([\s'][\d.,]+)*\s?%?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# What pandas, Polars, R and Spark call the row numbers that they wrote earlier, or were asked to add.
_ROW_NUMBER = re.compile(r"unnamed: ?0(\.\d+)?|index|level_0|row_nr|\.\.\.1|_c0")
_COUNTING_ROWS = 20
_USUAL_NAME = re.compile(r"(.*[ _])?(embeddings?|emb|embeds?|vectors?|vec|features?|feats?|descriptors?)")
_BOX_LENGTH = 4

Rows = list[Sequence[Any]]


def is_vector_header(cells: list[str]) -> bool:
    names = [fold(cell) for cell in cells if cell]
    if "embedding" in names or (len(names) == 1 and " " not in names[0] and _USUAL_NAME.fullmatch(names[0])):
        return True
    numbered = names == [str(number) for number in range(len(names))]  # as pandas names columns
    numbers = [name for name in names if _NUMBER.fullmatch(name) and not _ROW_NUMBER.fullmatch(name)]
    return len(names) > 1 and (numbered or (len(numbers) < len(names) and all(map(str.isdigit, numbers))))


@dataclass(frozen=True)
class VectorColumns:
    id: int | None
    group: int | None
    embedding: int | None
    numbers: list[int]

    @classmethod
    def of(cls, sheet: Sheet, sample: Rows, label_columns: set[int | None]) -> Self:
        key, group, embedding = (sheet.column(name) for name in ("id", "group", "embedding"))
        group = None if group in label_columns else group
        if embedding is None:
            embedding = _list_column(sheet, sample, {key, group, *label_columns})
        if embedding is not None:
            if any("..." in cell for row in sample if isinstance(cell := row[embedding], str)):
                raise FuzzydistError(
                    f'The lists in {sheet.uri} were cut short with "...", as NumPy prints long arrays. '
                    "Write the table as Parquet, or convert each array with tolist() first."
                )
            return cls(key, group, embedding, [])
        numbers = []
        for number, name in enumerate(sheet.header):
            # pandas writes its row numbers as a column with no name, or with this one.
            if number == key or number in label_columns or not name or name.startswith("__index_level_"):
                continue
            values = [text(row[number]) for row in sample]
            if not any(map(_MEANT_AS_NUMBER.fullmatch, values)):
                if sample and number != group:
                    log.warning("The column %r of %s holds no numbers, and is left out.", name, sheet.uri)
            elif name not in sheet.keys and not _are_row_numbers(sheet, name, values):
                numbers.append(number)
        # Among columns of numbers, a column `group` that holds numbers is one more of them.
        return cls(key, None if group in numbers else group, None, _by_name(sheet, numbers))

    def vector(self, sheet: Sheet, cells: Sequence[Any]) -> NDArray[np.float32] | None:
        if self.embedding is None:
            values = [cells[number] for number in self.numbers]
            if sheet.delimiter and "," in "".join(values):  # a decimal mark, unless it may group thousands
                if sheet.delimiter == "," and any(map(_THOUSANDS.fullmatch, values)):
                    return None
                values = [value.replace(",", ".") for value in values]
        elif isinstance(values := cells[self.embedding], str):
            values = _items(values)
        try:
            with np.errstate(over="ignore"):
                vector = np.array(values, np.float64).astype("<f4")
        except (TypeError, ValueError):
            return None
        return vector if vector.ndim == 1 and len(vector) and np.isfinite(vector).all() else None


def _list_column(sheet: Sheet, sample: Rows, others: set[int | None]) -> int | None:
    """Return the column whose lists are the vectors. Short lists beside columns of numbers are boxes or the like."""
    columns = {at: [row[at] for row in sample] for at in range(len(sheet.header)) if at not in others}
    lengths = {at: max(map(_list_length, cells), default=0) for at, cells in columns.items()}
    numeric = sum(any(_NUMBER.fullmatch(text(cell)) for cell in columns[at]) for at in columns if not lengths[at])
    lists = [at for at, length in lengths.items() if length and fold(sheet.header[at]) != "labels"]
    named = [at for at in lists if _USUAL_NAME.fullmatch(fold(sheet.header[at]))]
    long = [at for at in lists if lengths[at] > max(numeric, _BOX_LENGTH)]
    if len(found := named or long or ([] if numeric else lists)) > 1:
        names = ", ".join(sheet.header[at] for at in found)
        raise FuzzydistError(f"{sheet.uri} has several columns of vectors: {names}. Rename one to embedding.")
    return found[0] if found else None


def _list_length(cell: Any) -> int:
    """Return 0 for a cell that is no list of numbers."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "(", "{")):
        cell = _items(cell)
    return len(cell) if isinstance(cell, list) and cell and _NUMBER.fullmatch(text(cell[0])) else 0


def _items(cell: str) -> list[str]:
    return cell.strip("[](){} ").replace(",", " ").split()


def _are_row_numbers(sheet: Sheet, name: str, values: list[str]) -> bool:
    """Only its name leaves a column out, so that a short file and a long one give vectors of the same length."""
    if not all(value.isdecimal() and len(value) < 19 for value in values):
        return False
    if _ROW_NUMBER.fullmatch(fold(name)):
        return True
    if len(values) >= _COUNTING_ROWS and (np.diff(list(map(int, values))) == 1).all():
        message = "The column %r of %s counts the rows, but is taken as a feature. Remove it, or rename it to id."
        log.warning(message, name, sheet.uri)
    return False


def _by_name(sheet: Sheet, numbers: list[int]) -> list[int]:
    """The columns are sorted by name, so that two files need not have their columns in the same order."""
    return sorted(numbers, key=lambda at: re.sub(r"\d+", lambda run: run[0].zfill(12), fold(sheet.header[at])))
