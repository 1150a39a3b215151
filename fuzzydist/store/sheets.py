"""Reading the CSV and Parquet files that users make: manifests, label files, vectors and class orders."""

import csv
import io
import itertools
import logging
import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import FuzzydistError
from fuzzydist.store.location import storage

log = logging.getLogger(__name__)

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 30

HeaderTest = Callable[[list[str]], bool]
Row = tuple[int, Sequence[Any]]  # its line (in Parquet: its number), and one cell per column


@dataclass
class Sheet:
    uri: str
    header: list[str]  # as typed
    rows: Iterator[Row]
    delimiter: str | None = None  # None for Parquet, whose cells have types; a CSV file's are text
    _spellings: dict[str, set[str]] = field(default_factory=dict)

    def column(self, name: str) -> int | None:
        """Return the number of a column, whatever its letter case."""
        found = [number for number, typed in enumerate(self.header) if fold(typed) == fold(name)]
        if len(found) > 1:
            raise FuzzydistError(f"{self.uri} has {len(found)} columns named {name}. Keep one.")
        return found[0] if found else None

    def error(self, line: int, cause: str) -> FuzzydistError:
        return FuzzydistError(f"{self.uri}, {'line' if self.delimiter else 'row'} {line}: {cause}")

    def number(self, line: int, cell: Any, expected: str) -> float:
        """Return a finite number. A comma inside one cell is a decimal mark."""
        with suppress(ValueError):
            if math.isfinite(value := float(text(cell).replace(",", "."))):
                return value
        raise self.error(line, f"expected {expected}, found {text(cell)!r}. Correct it.")

    def labels(self, cell: Any) -> list[str]:
        """Return the labels in a cell, as typed but for the spaces around them."""
        labels = []
        for value in cell if isinstance(cell, list) else [cell]:
            if label := unicodedata.normalize("NFC", text(value)):
                labels.append(label)
                spellings = self._spellings.setdefault(label, set())
                if str(value) not in spellings:
                    spellings.add(str(value))
                    if len(spellings) == 2:
                        log.warning(
                            "%s has the labels %r and %r. They are taken as one.",
                            self.uri,
                            *sorted(spellings),
                        )
        return labels


def fold(name: str) -> str:
    """Return what is left of a name without letter case and outer spaces."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def has_columns(*names: str) -> HeaderTest:
    return lambda cells: set(names) <= set(map(fold, cells))


@contextmanager
def open_sheet(uri: str, is_header: HeaderTest, expected: str) -> Iterator[Sheet]:
    """Open a table whose header passes a test; `expected` describes that header to the user."""
    with storage(uri).open(uri) as raw:
        try:
            sheet = _parquet(uri, raw) if uri.lower().endswith(".parquet") else _csv(uri, raw, is_header)
            if sheet is None or not is_header(sheet.header):
                raise FuzzydistError(f"{uri} has no header with {expected}. Add one, or name another file.")
            yield sheet
        except UnicodeDecodeError as error:
            raise FuzzydistError(f'{uri} is not UTF-8 text. Save it as "CSV UTF-8", or as Parquet.') from error


def _parquet(uri: str, raw: IO[bytes]) -> Sheet:
    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise FuzzydistError(f"{uri} is damaged, or not a Parquet file. Write it again.") from error

    def cells() -> Iterator[Sequence[Any]]:
        with explained():
            for batch in file.iter_batches(1024, use_threads=False):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    with explained():
        file = pq.ParquetFile(raw, pre_buffer=False, buffer_size=1 << 20)
    return Sheet(uri, file.schema_arrow.names, enumerate(cells(), 1))


def _csv(uri: str, raw: Any, is_header: HeaderTest) -> Sheet | None:
    lines = io.TextIOWrapper(io.BufferedReader(raw, 4 << 20), encoding="utf-8-sig", newline="")
    for number, line in enumerate(itertools.islice(lines, _LINES_ABOVE_HEADER), 1):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            try:
                header = [
                    cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                ]
            except csv.Error:
                continue
            if is_header(header):
                sheet = Sheet(uri, header, iter(()), delimiter)
                sheet.rows = _csv_rows(sheet, lines, delimiter, number)
                return sheet
    return None


def _csv_rows(sheet: Sheet, lines: Iterator[str], delimiter: str, above: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    width = len(sheet.header)
    line = above + 1
    try:
        for cells in reader:
            joined = "".join(cells)
            if "\0" in joined:
                raise sheet.error(line, "the file is damaged here (a NUL byte). Write it again.")
            if len(cells) > width and "".join(cells[width:]).strip():
                raise sheet.error(
                    line,
                    f"expected {width} cells, found {len(cells)}. Put quotes around a cell with {delimiter!r} in it.",
                )
            if (
                reader.line_num + above > line
                and joined.count(delimiter) >= width - 1
                and joined.endswith(("\n", "\r"))
            ):
                raise sheet.error(line, "a quote opens here and is never closed. Close or remove it.")
            if joined.strip() and cells != sheet.header:  # joined files repeat the header
                yield line, cells + [""] * (width - len(cells))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise sheet.error(line, f"{error}. Check the quotes.") from error
