"""The column of a table that names its images."""

from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.listing import ID_KEY
from fuzzydist.sources.passed_over import URL_REMEDY
from fuzzydist.sources.sheets import SHEET_SUFFIXES, Sheet, fold, text, unguarded
from fuzzydist.storage.location import parent, resolve

# Of several of these, the first counts.
PATH_COLUMNS = ("path", "file_path", "filepath", "image_path", "file_name", "filename", "uri", "image", "file")


def has_path_column(cells: list[str]) -> int:
    """Say how surely a line is the header. A title may be just the word `Image`."""
    names = set(filter(None, map(fold, cells)))
    return 3 if "path" in names else 0 if names.isdisjoint(PATH_COLUMNS) else min(len(names), 2)


def has_path_and_label(cells: list[str]) -> int:
    return 0 if {"label", "labels"}.isdisjoint(map(fold, cells)) else has_path_column(cells)


def path_column(sheet: Sheet) -> int:
    return next(number for number in map(sheet.column, PATH_COLUMNS) if number is not None)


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
