"""Label files: rows of `path,label` and optionally `group`, or annotations. They override an image's source labels."""

import os
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Self

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.annotations.registry import find_annotations
from fuzzydist.sources.listing import ID_KEY, UnmatchedPaths
from fuzzydist.sources.sheets import Sheet, fold, group_name, text, unguarded
from fuzzydist.sources.tabular.parts import open_table
from fuzzydist.sources.tabular.paths import RowPaths, has_path_and_label
from fuzzydist.sources.tabular.row_labels import FLAGS, RowLabels
from fuzzydist.storage.location import accent_spellings, is_a_file, is_s3

_CACHED_FOLDERS = 65_536
_WITHDRAWN_WORDS = FLAGS | {"yes": True, "no": False, "": False, "nan": False}  # pandas writes NaN for an empty cell


@dataclass(frozen=True, slots=True)
class Statement:
    """What one label file says of one image. No labels means "none of these"."""

    path: str  # as the file has it, made absolute
    labels: frozenset[str]
    file: str
    file_number: int  # its file's place in the list; the highest wins
    group: str | None = None
    corrected_at: str | None = None  # when a person said so on the review page


@dataclass(slots=True)
class Stated:
    """What the rows of one file say of one path."""

    labels: Collection[str]
    group: str | None = None
    corrected_at: str | None = None
    is_withdrawn: bool = False  # the row gives no label, and cancels what earlier files say of the path


@dataclass
class _FileContent:
    """One file's rows, joined by path: all of their labels, the first of their groups, and the latest time."""

    labels: dict[str, frozenset[str]] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    times: dict[str, str] = field(default_factory=dict)
    withdrawn: dict[str, str | None] = field(default_factory=dict)  # the time of each withdrawal

    @classmethod
    def of(cls, rows: Iterable[tuple[str, Stated]]) -> Self:
        content, shared = cls(), dict[frozenset[str], frozenset[str]]()
        for path, stated in rows:
            if stated.is_withdrawn:
                content.withdrawn[path] = stated.corrected_at
                continue
            joined = content.labels.get(path, frozenset()).union(stated.labels)
            content.labels[path] = shared.setdefault(joined, joined)
            if stated.group:
                content.groups.setdefault(path, stated.group)
            if stated.corrected_at:
                content.times[path] = max(stated.corrected_at, content.times.get(path, ""))
        return content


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
        self._times: dict[int, str] = {}  # by statement
        contents = [_FileContent.of(_read(file) if content is None else content.items()) for file in files]
        self.withdrawn = _apply_withdrawals(contents)  # by spelling, the time of each
        while contents:
            self._add_file(contents.pop(0))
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
        return replace(last[0], labels=labels, group=group)

    def report_unmatched(self, table: str) -> None:
        """Call this once `about` has seen every row of the table."""
        for file, (start, end) in zip(self.files, pairwise([0, *self._ends]), strict=True):
            unmatched = UnmatchedPaths.of([self._paths[n] for n in range(start, end) if not self._matched[n]])
            unmatched.report(end - start, file, table, refuse_all=file not in self.may_match_nothing)

    def _add_file(self, content: _FileContent) -> None:
        for number, path in enumerate(content.labels, len(self._paths)):
            if path in content.times:
                self._times[number] = content.times[path]
        self._paths += content.labels
        self._labels += content.labels.values()
        self._groups += map(content.groups.get, content.labels)
        self._ends.append(len(self._paths))

    def _statement(self, number: int) -> Statement:
        place = bisect_right(self._ends, number)
        path, labels, group = self._paths[number], self._labels[number], self._groups[number]
        return Statement(path, labels, self.files[place], place, group, self._times.get(number))


def _apply_withdrawals(contents: list[_FileContent]) -> dict[str, str | None]:
    """Remove from each file the paths that a later one withdraws. Return the time of each path's last withdrawal."""
    later: dict[str, str | None] = {}
    for content in reversed(contents):
        if later:
            for path in [path for path in content.labels if not later.keys().isdisjoint(spellings(path))]:
                del content.labels[path]
        for path, time in content.withdrawn.items():
            for spelling in spellings(path):
                later.setdefault(spelling, time)
    return later


def require_distinct(labels: Iterable[str]) -> None:
    """Refuse two labels that differ only in letter case or outer spaces."""
    seen: dict[str, str] = {}
    for label in sorted(set(labels)):
        if (other := seen.setdefault(fold(label), label)) != label:
            raise FuzzydistError(
                f"The labels {other!r} and {label!r} differ only in letter case or outer spaces. Spell them alike."
            )


def time_text(moment: datetime) -> str:
    """Write a time as the review page does. Such times sort as text. One without a zone is taken to be in UTC."""
    in_utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return f"{in_utc.isoformat(timespec='milliseconds')}Z"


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
        time = sheet.column("corrected_at")
        withdrawn = None if time is None else sheet.column("withdrawn")
        for line, cells in sheet.rows:
            path = paths.of(line, cells)
            stated = Stated(labels.of(line, cells), None if group is None else group_name(cells[group]))
            if time is not None:
                with suppress(ValueError, OverflowError):  # the label counts all the same, as one set by hand
                    stated.corrected_at = time_text(datetime.fromisoformat(text(cells[time])))
            if withdrawn is not None:
                stated.is_withdrawn = _is_withdrawn(sheet, line, cells[withdrawn])
            yield path, stated
        labels.warn_of_joined_labels(file)


def _is_withdrawn(sheet: Sheet, line: int, cell: object) -> bool:
    if (flag := _WITHDRAWN_WORDS.get(fold(text(cell)))) is None:
        raise sheet.error(line, f"expected yes or nothing under withdrawn, found {cell!r}. Correct it.")
    return flag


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
