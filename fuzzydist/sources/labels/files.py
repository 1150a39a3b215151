"""Label files: rows of `path,label` and optionally `group`, or annotations. They override an image's source labels."""

import os
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.annotations.registry import find_annotations
from fuzzydist.sources.listing import ID_KEY, UnmatchedPaths
from fuzzydist.sources.sheets import Sheet, fold, group_name, unguarded
from fuzzydist.sources.tabular.parts import open_table
from fuzzydist.sources.tabular.paths import RowPaths, has_path_and_label
from fuzzydist.sources.tabular.row_labels import RowLabels
from fuzzydist.storage.location import accent_spellings, is_a_file, is_s3

_CACHED_FOLDERS = 65_536


@dataclass(frozen=True, slots=True)
class Statement:
    """What one label file says of one image. No labels means "none of these"."""

    path: str  # as the file has it, made absolute
    labels: frozenset[str]
    file: str
    file_number: int  # its file's place in the list; the highest wins
    group: str | None = None


@dataclass(slots=True)
class Stated:
    """What the rows of one file say of one path."""

    labels: Collection[str]
    group: str | None = None


class LabelFiles:
    """The statements of some files, numbered in the files' order.

    A file may name millions of images. So a statement is kept as a place in three lists, and equal labels are shared.
    """

    def __init__(self, files: Sequence[str], content: Mapping[str, Stated] | None = None) -> None:
        """If the one file has been read already, `content` holds what it says of each path."""
        self.files = list(files)
        self.may_match_nothing: set[str] = set()  # files that are not refused if none of their paths matches
        self._paths: list[str] = []
        self._labels: list[frozenset[str]] = []
        self._groups: list[str | None] = []
        self._ends: list[int] = []  # for each file, the number after that of its last statement
        for file in files:
            self._add_file(_read(file) if content is None else content.items())
        self._matched = bytearray(len(self._paths))
        self._first: dict[str, int] = {}  # by spelling
        self._later: dict[str, list[int]] = {}  # for the spellings that several statements have
        for number, path in enumerate(self._paths):
            for spelling in spellings(path):
                if self._first.setdefault(spelling, number) != number:
                    self._later.setdefault(spelling, []).append(number)
        _resolved_folders.cache_clear()
        _real_path.cache_clear()

    @cached_property
    def statements(self) -> list[Statement]:
        return [self._statement(number) for number in range(len(self._paths))]

    @cached_property
    def has_groups(self) -> bool:
        return any(self._groups)

    def uris(self) -> list[str]:
        """Return every key under which a stated image may be stored."""
        return list(self._first)

    def follow(self, new_keys: Mapping[str, str]) -> None:
        """Let what is said of an image's earlier key hold for its new one, which no file names."""
        for old, new in new_keys.items():
            self._first[new] = self._first[old]
            if old in self._later:
                self._later[new] = self._later[old]

    def about(self, uri: str) -> Statement | None:
        """Return what the files say of an image. Of several files that name it, the last wins."""
        first = self._first.get(uri)
        if first is None:
            return None
        self._matched[first] = True
        if uri not in self._later:
            return self._statement(first)
        found = [self._statement(first)]
        for number in self._later[uri]:
            self._matched[number] = True
            found.append(self._statement(number))
        last = [statement for statement in found if statement.file_number == found[-1].file_number]
        labels = frozenset().union(*(statement.labels for statement in last))
        # A correction that names no group leaves the image in the group that an earlier file gave it.
        group = next((statement.group for statement in reversed(found) if statement.group), None)
        return Statement(last[0].path, labels, last[0].file, last[0].file_number, group)

    def report_unmatched(self, table: str) -> None:
        """Call this once `about` has seen every row of the table."""
        for file, (start, end) in zip(self.files, pairwise([0, *self._ends]), strict=True):
            unmatched = UnmatchedPaths.of([self._paths[n] for n in range(start, end) if not self._matched[n]])
            unmatched.report(end - start, file, table, refuse_all=file not in self.may_match_nothing)

    def _add_file(self, rows: Iterable[tuple[str, Stated]]) -> None:
        """Join the rows of each path into one statement, with all of their labels and the first of their groups."""
        labels: dict[str, frozenset[str]] = {}
        groups: dict[str, str] = {}
        shared: dict[frozenset[str], frozenset[str]] = {}
        for path, stated in rows:
            joined = labels.get(path, frozenset()).union(stated.labels)
            labels[path] = shared.setdefault(joined, joined)
            if stated.group:
                groups.setdefault(path, stated.group)
        self._paths += labels
        self._labels += labels.values()
        self._groups += map(groups.get, labels)
        self._ends.append(len(self._paths))

    def _statement(self, number: int) -> Statement:
        place = bisect_right(self._ends, number)
        return Statement(self._paths[number], self._labels[number], self.files[place], place, self._groups[number])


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


def _read(file: str) -> Iterator[tuple[str, Stated]]:
    """Yield each row's path, and what the row says of it."""
    if annotations := find_annotations(file, is_a_file(file)):
        annotated = {path: classes for path, classes in annotations.read().items() if classes is not None}
        if not annotated:
            raise FuzzydistError(f"{file} gives no image a label. Check that its images and annotations are in place.")
        yield from ((path, Stated(classes)) for path, classes in annotated.items())
        return
    with open_table(file, has_path_and_label, "the columns path and label") as sheet:
        paths, labels, group = RowPaths(sheet, file), RowLabels(sheet), sheet.column("group")
        for line, cells in sheet.rows:
            path = paths.of(line, cells)
            yield path, Stated(labels.of(line, cells), None if group is None else group_name(cells[group]))
        labels.warn_of_joined_labels(file)


def spellings(uri: str) -> set[str]:
    """Return the keys that a path may have in a table.

    A key has the links above its source resolved, but not those inside it.
    """
    if uri.startswith(ID_KEY):
        return {uri}
    folder, _, name = uri.rpartition("/")
    found = set(accent_spellings(uri))
    for other in () if is_s3(uri) else _resolved_folders(folder):
        found.update(accent_spellings(f"{other}/{name}"))
    return found


@lru_cache(maxsize=_CACHED_FOLDERS)
def _resolved_folders(folder: str) -> tuple[str, ...]:
    """Return a folder's other paths: each has the links resolved from the root down to one of the folders above it."""
    ends = [end for end, character in enumerate(f"{folder}/") if end and character == "/"]
    return tuple({_real_path(folder[:end]) + folder[end:] for end in ends} - {folder})


@lru_cache(maxsize=_CACHED_FOLDERS)
def _real_path(folder: str) -> str:
    return os.path.realpath(folder).rstrip("/")
