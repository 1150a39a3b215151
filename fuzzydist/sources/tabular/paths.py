"""The column of a table that names its images."""

from collections.abc import Sequence
from typing import Any

from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.listing import ID_KEY
from fuzzydist.sources.passed_over import URL_REMEDY
from fuzzydist.sources.sheets import SHEET_SUFFIXES, Sheet, fold, text, unguarded
from fuzzydist.storage.location import parent, resolve, spelling_that_exists

# Of several of these, the first counts.
PATH_COLUMNS = (
    *("path", "file_path", "file path", "filepath", "image_path", "image path"),
    *("file_name", "file name", "filename", "uri", "image", "file"),
)


def has_path_column(cells: list[str]) -> int:
    """Say how surely a line is the header. A title may be just the word `Image`."""
    names = set(filter(None, map(fold, cells)))
    return 3 if "path" in names else 0 if names.isdisjoint(PATH_COLUMNS) else min(len(names), 2)


def has_path_and_label(cells: list[str]) -> int:
    return 0 if {"label", "labels"}.isdisjoint(map(fold, cells)) else has_path_column(cells)


class RowPaths:
    """The paths in the table at `location`. Relative ones start in the folder that holds it.

    For a folder of parts they start inside it instead, if only there the first one is found.
    """

    def __init__(self, sheet: Sheet, location: str) -> None:
        self.sheet = sheet
        self.column = next(number for number in map(sheet.column, PATH_COLUMNS) if number is not None)
        self.folder = parent(location)
        self._other_folder = None if sheet.uri == location else location

    def of(self, line: int, cells: Sequence[Any]) -> str:
        uri = image_path(self.sheet, line, cells[self.column], self.folder)
        if other := self._other_folder:
            self._other_folder, inside = None, image_path(self.sheet, line, cells[self.column], other)
            if inside != uri and not spelling_that_exists(uri) and spelling_that_exists(inside):
                self.folder, uri = other, inside
        return uri


def image_path(sheet: Sheet, line: int, cell: object, folder: str | None = None) -> str:
    """Return the location that a cell names. A relative path starts at `folder`, by default that of the sheet."""
    written, folder = unguarded(sheet, cell) or text(cell), folder or parent(sheet.uri)
    if not written:
        raise sheet.error(line, "the path is empty. Fill it in, or delete the row.")
    if isinstance(cell, dict | list | bytes):
        raise sheet.error(line, f"expected a path, found a {type(cell).__name__}. Add a column `path` of text.")
    if written.startswith(ID_KEY):
        return written
    # In the absolute key of a member or of a vector, what follows the "#" is a name, and must not be normalised.
    if written[0] == "/" and "#" in written and (key := split_key(written, [*container_kinds(), *SHEET_SUFFIXES])):
        return f"{resolve(folder, key[0])}#{key[1]}"
    if "://" in written and written[:5].lower() != "s3://":
        raise sheet.error(line, f"only paths and s3:// addresses can be read. {URL_REMEDY}.")
    return resolve(folder, written)
