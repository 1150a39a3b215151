"""Label files: `path,label` and optionally `group`, one row per pair. They override an image's source labels."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.listing import UnmatchedPaths
from fuzzydist.sources.sheets import SHEET_SUFFIXES, Sheet, fold, group_name, has_columns, open_sheet, text
from fuzzydist.storage.location import is_s3, parent, resolve

# The report's page writes an apostrophe before a CSV cell that a spreadsheet would run as a formula, or that starts
# or ends with a space. A cell that already starts with such an apostrophe gets one more.
_GUARDED = re.compile(r"'('*[-=+@＝＋－＠\s].*|.*\s)", re.DOTALL)  # noqa: RUF001


@dataclass(frozen=True)
class Statement:
    """What one label file says of one image. No labels means "none of these"."""

    path: str  # as the file has it, made absolute
    labels: frozenset[str]
    file: str
    file_number: int  # its file's place in the list; the highest wins
    group: str | None = None


@dataclass
class Stated:
    """What the rows of one file say of one path."""

    labels: set[str]
    group: str | None = None


class LabelFiles:
    def __init__(self, files: Sequence[str], content: dict[str, Stated] | None = None) -> None:
        """If the one file has been read already, `content` holds what it says of each path."""
        self.files = list(files)
        self.statements = [
            Statement(path, frozenset(stated.labels), file, file_number, stated.group)
            for file_number, file in enumerate(files)
            for path, stated in (_read(file) if content is None else content).items()
        ]
        self._by_spelling: dict[str, list[Statement]] = {}
        for statement in self.statements:
            for spelling in spellings(statement.path):
                self._by_spelling.setdefault(spelling, []).append(statement)
        self._matched: set[Statement] = set()
        self.may_match_nothing: set[str] = set()  # files that are not refused if none of their paths matches
        _resolved_folders.cache_clear()

    def uris(self) -> list[str]:
        """Return every key under which a stated image may be stored."""
        return list(self._by_spelling)

    def about(self, uri: str) -> Statement | None:
        """Return what the files say of an image. Of several files that name it, the last wins."""
        found = self._by_spelling.get(uri)
        if not found:
            return None
        self._matched.update(found)
        last = [statement for statement in found if statement.file_number == found[-1].file_number]
        labels = frozenset().union(*(statement.labels for statement in last))
        # A correction that names no group leaves the image in the group that an earlier file gave it.
        group = next((statement.group for statement in reversed(found) if statement.group), None)
        return Statement(last[0].path, labels, last[0].file, last[0].file_number, group)

    def report_unmatched(self, table: str) -> None:
        """Call this once `about` has seen every row of the table."""
        for file_number, file in enumerate(self.files):
            stated = [statement for statement in self.statements if statement.file_number == file_number]
            unmatched = UnmatchedPaths.of([statement.path for statement in stated if statement not in self._matched])
            unmatched.report(len(stated), file, table, refuse_all=file not in self.may_match_nothing)


def require_distinct(labels: Iterable[str]) -> None:
    """Refuse two labels that differ only in letter case or outer spaces."""
    seen: dict[str, str] = {}
    for label in sorted(set(labels)):
        if (other := seen.setdefault(fold(label), label)) != label:
            raise FuzzydistError(
                f"The labels {other!r} and {label!r} differ only in letter case or outer spaces. Spell them alike."
            )


def image_path(sheet: Sheet, line: int, cell: object) -> str:
    """Return the location that a `path` cell names."""
    written = _unguarded(sheet, cell) or text(cell)
    if not written:
        raise sheet.error(line, "the path is empty. Fill it in, or delete the row.")
    # In the absolute key of a member or of a vector, what follows the "#" is a name, and must not be normalised.
    if written[0] == "/" and "#" in written and (key := split_key(written, [*container_kinds(), *SHEET_SUFFIXES])):
        return f"{resolve(parent(sheet.uri), key[0])}#{key[1]}"
    if "://" in written and written[:5].lower() != "s3://":
        raise sheet.error(line, "only paths and s3:// addresses can be read. Download the images first.")
    return resolve(parent(sheet.uri), written)


def cell_labels(sheet: Sheet, cell: object) -> list[str]:
    """Return the labels in a cell."""
    exact = _unguarded(sheet, cell)
    return [unicodedata.normalize("NFC", exact)] if exact else sheet.labels(cell)


def guarded(cell: str) -> str:
    """Return the CSV cell that a spreadsheet keeps as text, and that is read back here as `cell`."""
    return f"'{cell}" if _GUARDED.fullmatch(f"'{cell}") else cell


def _read(file: str) -> dict[str, Stated]:
    by_path: dict[str, Stated] = {}
    with open_sheet(file, has_columns("path", "label"), "the columns path and label") as sheet:
        path, label, group = (sheet.column(name) for name in ("path", "label", "group"))
        assert path is not None and label is not None
        for line, cells in sheet.rows:
            stated = by_path.setdefault(image_path(sheet, line, cells[path]), Stated(set()))
            stated.labels.update(cell_labels(sheet, cells[label]))
            if group is not None:
                stated.group = stated.group or group_name(cells[group])
    return by_path


def _unguarded(sheet: Sheet, cell: object) -> str | None:
    """Return the exact text of a guarded cell, or None for any other."""
    guarded = _GUARDED.fullmatch(cell) if sheet.delimiter and isinstance(cell, str) else None
    return guarded[1] if guarded else None


def spellings(uri: str) -> set[str]:
    """Return the keys that a path may have in a table.

    A key has the links above its source resolved, but not those inside it. macOS stores accents decomposed.
    """
    folder, _, name = uri.rpartition("/")
    folders = (folder,) if is_s3(uri) else _resolved_folders(folder)
    paths = {f"{each}/{name}" for each in folders}
    if uri.isascii():
        return paths
    return paths | {unicodedata.normalize(form, path) for path in paths for form in ("NFC", "NFD")}


@lru_cache(maxsize=4096)
def _resolved_folders(folder: str) -> tuple[str, ...]:
    path = Path(folder or "/")
    return tuple({folder, *(str(os.path.realpath(top) / path.relative_to(top)) for top in (path, *path.parents))})
