"""A table among the images: Hugging Face's `metadata.jsonl`, Roboflow's CSV files, or one such as `labels.csv`."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.accounts.account import Account
from fuzzydist.sources.annotations.files import DOCUMENT_BYTES
from fuzzydist.sources.annotations.folder_names import name_of
from fuzzydist.sources.annotations.formats.base import Annotation, Format
from fuzzydist.sources.sheets import Sheet, fold, sheet_in, text
from fuzzydist.sources.tabular.column_names import names_no_labels
from fuzzydist.sources.tabular.denials import without_denied
from fuzzydist.sources.tabular.paths import PATH_COLUMNS, has_path_column
from fuzzydist.sources.tabular.row_labels import OTHER_NAMES_OF_LABELS, RowLabels

METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
ROBOFLOW_FLAGS, ROBOFLOW_BOXES = "_classes.csv", "_annotations.csv"
UNLABELED = "Unlabeled"  # Roboflow's class for the images that have none
_LABELS = ("label", "labels", *OTHER_NAMES_OF_LABELS, "categories", "objects")
OUR_COLUMNS = {"uri", "corrected_at", "corrected at", "correct"}  # the columns of exports, corrections and answers


class Table(Format):
    name, suffixes = "table of labels", (".csv", ".tsv", ".jsonl", "/metadata.parquet")

    def recognises(self, file: str) -> bool:
        """Metadata count unless they are only captions and the like, so that labels under another name are a fault."""
        name = name_of(file).lower()
        if name in (ROBOFLOW_FLAGS, ROBOFLOW_BOXES):
            return True
        if not (name in METADATA or re.search("path|file|image", self.files.start(file)[:4096], re.IGNORECASE)):
            return False
        with suppress(FuzzydistError), self._open(file, is_sample=True) as sheet:
            columns = set(map(fold, sheet.header)) if sheet and has_path_column(sheet.header) else set()
            if name in METADATA:
                return not all(map(names_no_labels, columns.difference(PATH_COLUMNS)))
            return not columns.isdisjoint(_LABELS[:-1]) and columns.isdisjoint(OUR_COLUMNS)
        return name in METADATA or bool(re.search("label", self.files.start(file)[:200], re.IGNORECASE))

    def read(self, file: str, account: Account) -> list[Annotation]:
        with self._open(file) as sheet:
            if sheet is None or not has_path_column(sheet.header):
                raise FuzzydistError(f"{self.files.key(file)} has no column file_name. Add one.")
            paths = next(number for number in map(sheet.column, PATH_COLUMNS) if number is not None)
            labels = _labels(sheet, paths, has_flags=name_of(file).lower() == ROBOFLOW_FLAGS)
            has_objects = labels.column == sheet.column("objects")
            objects: dict[str, set[str] | None] = {}
            for line, cells in sheet.rows:
                if not (path := text(cells[paths])):
                    raise sheet.error(line, "the path is empty. Fill it in, or delete the row.")
                given = None if labels.column is None else cells[labels.column]
                kept = without_denied(given, sheet, line, account)
                cells = [_categories(kept) if at == labels.column else cell for at, cell in enumerate(cells)]
                stated = labels.stated(line, cells)
                is_none = stated == [] and (
                    labels.are_all_filled(cells) if labels.flags else has_objects and kept == given
                )
                found = set(stated or ()) - ({UNLABELED} if labels.flags else set())
                objects[path] = (objects.get(path) or set()) | found if found or is_none else objects.get(path)
            labels.account_for(account, {paths})
            labels.warn_of_joined_labels(sheet.uri)
        return [Annotation(file, found, path) for path, found in objects.items()]

    @contextmanager
    def _open(self, file: str, *, is_sample: bool = False) -> Iterator[Sheet | None]:
        key = self.files.key(file)
        if not file.lower().endswith(".jsonl"):
            with self.files.open(file) as raw, sheet_in(key, raw, has_path_column, self.files.encoding) as sheet:
                yield sheet
            return
        content = self.files.start(file).lstrip() if is_sample else self.files.text(file, DOCUMENT_BYTES)
        lines = [(number, line) for number, line in enumerate(re.split(r"\r\n?|\n", content), 1) if line.strip()]
        rows = {number: _json_row(key, number, line) for number, line in (lines[:1] if is_sample else lines)}
        header = list(dict.fromkeys(name for row in rows.values() for name in row))
        yield Sheet(key, header, ((number, list(map(row.get, header))) for number, row in rows.items()))


def _labels(sheet: Sheet, paths: int, *, has_flags: bool) -> RowLabels:
    others = [name for at, name in enumerate(sheet.header) if name and at != paths]
    if has_flags:
        return RowLabels(sheet, others, label_column="")
    found = [name for name in _LABELS if sheet.column(name) is not None]
    if not found or (len(found) > 1 and found[0] not in _LABELS[:2]):
        raise FuzzydistError(
            f"{sheet.uri} has no column label, but has {', '.join(found or others)}. Rename the one with the classes "
            "to label. If those are columns of 0 and 1, name the file as the source, with --label-columns."
        )
    return RowLabels(sheet, label_column=found[0])


def _categories(cell: Any) -> Any:
    """Hugging Face's `objects` has a list of categories, or is a list with one in each item."""
    if isinstance(cell, dict):
        return next((cell[name] for name in _LABELS if name in cell), None)
    return [_categories(item) for item in cell] if isinstance(cell, list) else cell


def _json_row(file: str, number: int, line: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line.lstrip("\ufeff")), dict):
            return row
    raise FuzzydistError(f"{file}, line {number}: expected one JSON object. Correct it.")
