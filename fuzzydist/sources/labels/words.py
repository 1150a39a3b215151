"""`--words`: the names of classes, or a file of `label` and `description` rows."""

import os
import unicodedata
from collections.abc import Iterator, Sequence

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.option_kinds import split_names
from fuzzydist.sources.labels.files import cell_labels, require_distinct
from fuzzydist.sources.sheets import SHEET_SUFFIXES, fold, has_columns, open_sheet, text
from fuzzydist.storage.location import locate, storage

MAX_DESCRIPTIONS = 2000
_OTHER_FILES = (".xlsx", ".xls", ".ods", ".numbers", ".json", ".jsonl", ".yaml", ".yml")

Descriptions = dict[str, list[str]]  # by the name of the class; both are sorted


def is_words_file(item: str) -> bool:
    return item.lower().endswith(SHEET_SUFFIXES)


def read_words(items: Sequence[str]) -> Descriptions:
    """Each item is a file, or names with commas between them. A class with no description is described by its name."""
    words: dict[str, set[str]] = {}
    count = 0
    for item in items:
        for name, description in _rows(locate(item)) if is_words_file(item) else _names(item):
            if (count := count + 1) > MAX_DESCRIPTIONS:
                raise UsageError(f"--words takes at most {MAX_DESCRIPTIONS:,} descriptions. Give fewer.")
            words.setdefault(name, set()).update([description] if description else [])
    if not words:
        raise UsageError("--words names no class. Give names such as coast,forest, or a CSV file with rows.")
    require_distinct(words)
    described = {name: sorted(words[name] or [name.replace("_", " ")]) for name in sorted(words)}
    owners: dict[frozenset[str], str] = {}
    for name, descriptions in described.items():
        if unreadable := [each for each in descriptions if not any(map(str.isalnum, each))]:
            raise FuzzydistError(f"{unreadable[0]!r} has no word for the teacher to read. Remove it, or describe it.")
        if (other := owners.setdefault(frozenset(map(fold, descriptions)), name)) != name:
            raise FuzzydistError(f"The words {other!r} and {name!r} have the same description. Say how they differ.")
    return described


def _names(item: str) -> Iterator[tuple[str, str]]:
    names = split_names(item)
    for name in names:
        if is_words_file(name):
            raise UsageError(f"--words has the file {name} among names. Give it with a --words of its own.")
        if name.lower().endswith(_OTHER_FILES) or ("." in name and os.path.isfile(name)):
            raise UsageError(f"--words reads CSV files, and not {name}. Save it as CSV, with the column label.")
    return ((name, "") for name in names)


def _rows(file: str) -> Iterator[tuple[str, str]]:
    if "," in file.rpartition("/")[2] and not storage(file).stat(file):
        raise UsageError(f"{file} does not exist. Beside names, give a file with a --words of its own.")
    with open_sheet(file, has_columns("label"), "the columns label and description") as sheet:
        label, described = sheet.column("label"), sheet.column("description")
        assert label is not None
        if described is None and (others := [name for name in sheet.header if name and fold(name) != "label"]):
            raise FuzzydistError(f"{file} has the column {others[0]}, but none named description. Add or rename one.")
        for line, cells in sheet.rows:
            cell = None if described is None else cells[described]
            names = cell_labels(sheet, cells[label])
            if not names:
                raise sheet.error(line, "the label is empty. Write it on each of its rows.")
            for description in cell if isinstance(cell, list) and cell else [cell or None]:
                yield from ((name, " ".join(unicodedata.normalize("NFC", text(description)).split())) for name in names)
