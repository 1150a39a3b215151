"""Label files: rows of `path,label` and optionally `group`, or annotations. They override an image's source labels."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.annotations.registry import find_annotations
from fuzzydist.sources.listing import ID_KEY, UnmatchedPaths
from fuzzydist.sources.sheets import Sheet, fold, group_name, unguarded
from fuzzydist.sources.tabular.parts import open_table
from fuzzydist.sources.tabular.paths import RowPaths, has_path_and_label
from fuzzydist.sources.tabular.row_labels import RowLabels
from fuzzydist.storage.location import accent_spellings, is_a_file, is_s3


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


def cell_labels(sheet: Sheet, cell: object) -> list[str]:
    """Return the labels in a cell. Text is always one label."""
    exact = unguarded(sheet, cell)
    return [unicodedata.normalize("NFC", exact)] if exact else sheet.labels(cell)


def _read(file: str) -> dict[str, Stated]:
    if annotations := find_annotations(file, is_a_file(file)):
        annotated = {path: Stated(classes) for path, classes in annotations.read().items() if classes is not None}
        if not annotated:
            raise FuzzydistError(f"{file} gives no image a label. Check that its images and annotations are in place.")
        return annotated
    by_path: dict[str, Stated] = {}
    with open_table(file, has_path_and_label, "the columns path and label") as sheet:
        paths, labels, group = RowPaths(sheet, file), RowLabels(sheet), sheet.column("group")
        for line, cells in sheet.rows:
            stated = by_path.setdefault(paths.of(line, cells), Stated(set()))
            stated.labels.update(labels.of(line, cells))
            if group is not None:
                stated.group = stated.group or group_name(cells[group])
        labels.warn_of_joined_labels(file)
    return by_path


def spellings(uri: str) -> set[str]:
    """Return the keys that a path may have in a table.

    A key has the links above its source resolved, but not those inside it.
    """
    if uri.startswith(ID_KEY):
        return {uri}
    folder, _, name = uri.rpartition("/")
    folders = (folder,) if is_s3(uri) else _resolved_folders(folder)
    return {spelling for each in folders for spelling in accent_spellings(f"{each}/{name}")}


@lru_cache(maxsize=4096)
def _resolved_folders(folder: str) -> tuple[str, ...]:
    path = Path(folder or "/")
    return tuple({folder, *(str(os.path.realpath(top) / path.relative_to(top)) for top in (path, *path.parents))})
