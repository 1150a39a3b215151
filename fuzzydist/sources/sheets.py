"""Reading the CSV and Parquet files that users make: manifests, label files, vectors and class orders."""

import csv
import io
import itertools
import json
import logging
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.accounts.account import NAME_THE_ENCODING, NOT_READ, USED, Account
from fuzzydist.sources.parquet.batches import Allowance, BoundedParquet
from fuzzydist.sources.passed_over import URL_REMEDY, lists_urls
from fuzzydist.storage.location import storage

log = logging.getLogger(__name__)

SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 30
URL_COLUMNS = ("url", "image_url", "img_url")
MAX_LINE = 4_000_000  # characters; this is room for a vector of 150,000 numbers
# A Parquet table's values may take this much, or this many times its size. Sorted paths can shrink a hundredfold.
FREE_TABLE_BYTES, MAX_TABLE_RATIO = 128_000_000, 1000
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
# The report's page writes an apostrophe before a CSV cell that a spreadsheet would run as a formula, that starts
# like a list, or that starts or ends with a space. A cell that already starts with such an apostrophe gets one more.
_GUARDED = re.compile(r"'('*[-=+@＝＋－＠[\s].*|.*\s)", re.DOTALL)  # noqa: RUF001
_EXPONENT = re.compile(r"[-+]?\d(\.\d+)?e[-+]\d\d", re.ASCII | re.IGNORECASE)  # as numpy.savetxt writes every number
NO_LABEL = ("-1", "-1.0", "-100")  # as WebDataset, scikit-learn and PyTorch mark an image that has none

HeaderTest = Callable[[list[str]], int]  # 0 or False for a line that is no header; of the others, the highest is taken
Row = tuple[int, Sequence[Any]]  # the line number (in Parquet, the row number), and one cell per column


@dataclass
class Sheet:
    uri: str
    header: list[str]  # as typed
    rows: Iterator[Row]
    delimiter: str | None = None  # None for Parquet, whose cells have types; a CSV file's are text
    keys: Sequence[str] = ()  # the columns that the writer kept apart from the data: partitions, or pandas' index
    _spellings: dict[str, set[str]] = field(default_factory=dict)

    def column(self, name: str) -> int | None:
        """Return the number of a column, whatever its letter case."""
        found = [number for number, typed in enumerate(self.header) if fold(typed) == fold(name)]
        if len(found) > 1:
            raise FuzzydistError(f"{self.uri} has {len(found)} columns named {name}. Keep one.")
        return found[0] if found else None

    def account_for_columns(self, account: Account, used: Collection[int | None]) -> None:
        named = [(at in used, name) for at, name in enumerate(self.header) if name]
        account.name("columns", USED, [name for is_used, name in named if is_used])
        account.name("columns", NOT_READ, [name for is_used, name in named if not is_used])

    def error(self, line: int, cause: str) -> FuzzydistError:
        return FuzzydistError(f"{self.uri}, {'line' if self.delimiter else 'row'} {line}: {cause}")

    def number(self, line: int, cell: Any, expected: str) -> float:
        """Return a finite number. A comma inside one cell is a decimal mark."""
        with suppress(ValueError):
            if math.isfinite(value := float(text(cell).replace(",", "."))):
                return value
        raise self.error(line, f"expected {expected}, found {text(cell)!r}. Correct it.")

    def labels(self, cell: Any) -> list[str]:
        """Return the labels in a cell, without the spaces around them."""
        values = [
            str(value) for value in (cell if isinstance(cell, list) else [cell]) if text(value) and value == value
        ]
        labels = [label_text(value) for value in values]
        for label, value in zip(labels, values, strict=True):
            spellings = self._spellings.setdefault(label, set())
            if len(spellings) == 1 and value not in spellings:
                log.warning("%s has the labels %r and %r. They count as one.", self.uri, *sorted({*spellings, value}))
            spellings.add(value)
        return labels


def fold(name: str) -> str:
    """Return a name in the form in which names are compared: without letter case and outer spaces."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def label_text(value: Any) -> str:
    """Return a value as a label. Text stays as typed, but `1.0e+00` is the class 1."""
    label = unicodedata.normalize("NFC", text(value))
    return str(int(float(label))) if _EXPONENT.fullmatch(label) and float(label).is_integer() else label


def encoding_of(start: bytes, otherwise: str | None) -> str:
    """Return the encoding that the start of a text declares with a byte-order mark, or else the option, or UTF-8."""
    return otherwise if (found := json.detect_encoding(start)) == "utf-8" and otherwise else found


def undecodable(uri: str, error: UnicodeDecodeError, encoding: str | None) -> FuzzydistError:
    name = encoding or error.encoding.upper()
    return FuzzydistError(f'{uri} is not {name} text. {NAME_THE_ENCODING}, or save it as UTF-8 ("CSV UTF-8").')


def group_name(cell: Any) -> str | None:
    """Return the name in a cell of the column `group`. An empty cell, or pandas' NaN, puts the image in no group."""
    is_missing = isinstance(cell, float) and math.isnan(cell)
    return None if is_missing else unicodedata.normalize("NFC", text(cell)) or None


def guarded(cell: str) -> str:
    """Return the CSV cell that a spreadsheet keeps as text, and that is read back here as `cell`."""
    return f"'{cell}" if _GUARDED.fullmatch(f"'{cell}") else cell


def unguarded(sheet: Sheet, cell: object) -> str | None:
    """Return the exact text of a guarded cell, or None for any other."""
    found = _GUARDED.fullmatch(cell) if sheet.delimiter and isinstance(cell, str) else None
    return found[1] if found else None


def has_columns(*names: str) -> HeaderTest:
    return lambda cells: set(names) <= set(map(fold, cells))


@contextmanager
def open_sheet(uri: str, is_header: HeaderTest, expected: str, encoding: str | None = None) -> Iterator[Sheet]:
    """Open a table whose header passes a test; `expected` describes that header to the user."""
    with storage(uri).open(uri) as raw, sheet_in(uri, raw, is_header, encoding) as sheet:
        if sheet is None or not is_header(sheet.header):
            if not set(URL_COLUMNS).isdisjoint(map(fold, sheet.header)) if sheet else lists_urls(uri):
                raise FuzzydistError(f"{uri} is a list of URLs. {URL_REMEDY}.")
            raise FuzzydistError(f"{uri} has no header with {expected}. Add one, or name another file.")
        yield sheet


@contextmanager
def sheet_in(uri: str, raw: IO[bytes], is_header: HeaderTest, encoding: str | None) -> Iterator[Sheet | None]:
    """Read a file that is open already. A CSV file without such a header gives None."""
    try:
        yield _parquet(uri, raw) if uri.lower().endswith(".parquet") else _csv(uri, raw, is_header, encoding)
    except UnicodeDecodeError as error:
        raise undecodable(uri, error, encoding) from error


def _parquet(uri: str, raw: IO[bytes]) -> Sheet:
    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise FuzzydistError(f"{uri} is damaged, or not a Parquet file. Write it again.") from error

    def cells() -> Iterator[Sequence[Any]]:
        table = BoundedParquet(uri, raw, file, size := raw.seek(0, io.SEEK_END))
        allowance = Allowance(max(FREE_TABLE_BYTES, MAX_TABLE_RATIO * size))
        with explained():
            for row_group in range(file.num_row_groups):
                for batch in table.batches(row_group, None, 256, allowance):
                    yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    with explained():
        file = pq.ParquetFile(raw, pre_buffer=False, buffer_size=1 << 20)
    keys: list[str] = []
    with suppress(ValueError, TypeError, KeyError, RecursionError):  # another program wrote the file
        keys = [name for name in file.schema_arrow.pandas_metadata["index_columns"] if isinstance(name, str)]
    return Sheet(uri, file.schema_arrow.names, enumerate(cells(), 1), keys=keys)


def _csv(uri: str, raw: Any, is_header: HeaderTest, encoding: str | None) -> Sheet | None:
    data = io.BufferedReader(raw, 4 << 20)
    lines = _lines(uri, io.TextIOWrapper(data, encoding_of(data.peek(), encoding), newline=""))
    top = list(itertools.islice(lines, _LINES_ABOVE_HEADER))
    candidates = [(number, found) for number, line in enumerate(top, 1) if (found := _as_header(line, is_header))]
    if not candidates:
        return None
    surest = max(is_header(cells) for _, (cells, _) in candidates)
    candidates = [each for each in candidates if is_header(each[1][0]) == surest]
    # A title with a comma in it can pass as a header. So a clearly wider line just below it is preferred.
    number, (header, delimiter) = candidates[0]
    for later, (cells, its_delimiter) in candidates[1:3]:
        if sum(map(bool, cells)) > sum(map(bool, header)) + 1:
            number, header, delimiter = later, cells, its_delimiter
    sheet = Sheet(uri, header, iter(()), delimiter)
    sheet.rows = _csv_rows(sheet, itertools.chain(top[number:], lines), delimiter, number)
    return sheet


def _lines(uri: str, file: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE:
            raise FuzzydistError(f"{uri}, line {number} has more than {MAX_LINE:,} characters. Check that it is CSV.")
        yield line


def _as_header(line: str, is_header: HeaderTest) -> tuple[list[str], str] | None:
    for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
        with suppress(csv.Error):
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            if is_header(cells):
                return cells, delimiter
    return None


def _csv_rows(sheet: Sheet, lines: Iterator[str], delimiter: str, above: int) -> Iterator[Row]:
    width = len(sheet.header)
    line = above + 1
    in_row = False

    def watched() -> Iterator[str]:
        nonlocal in_row
        for each in lines:
            in_row = True
            yield each
        if in_row:  # the reader would take the rest of the file for one cell
            raise sheet.error(line, "a quote opens here and is never closed. Close or remove it.")

    reader = csv.reader(watched(), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            in_row = False
            joined = "".join(cells)
            if "\0" in joined:
                raise sheet.error(line, "the file is damaged here (a NUL byte). Write it again.")
            if len(cells) > width and "".join(cells[width:]).strip():
                cause = f"expected {width} cells, found {len(cells)}"
                raise sheet.error(line, f"{cause}. Put quotes around a cell with {delimiter!r} in it.")
            # A file that was concatenated from several repeats its header.
            if joined.strip() and [cells[0].lstrip("\ufeff"), *cells[1:]] != sheet.header:
                yield line, cells + [""] * (width - len(cells))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise sheet.error(line, f"{error}. Check the quotes.") from error
