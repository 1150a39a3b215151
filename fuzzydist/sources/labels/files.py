"""Label files: rows of `path,label`, answers as `path,class,correct`, or annotations."""

import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from fuzzydist.errors import FuzzydistError, StorageError
from fuzzydist.options import SourceOptions
from fuzzydist.sources.accounts.account import Account, faults_of
from fuzzydist.sources.annotations.registry import find_annotations
from fuzzydist.sources.listing import ID_KEY
from fuzzydist.sources.named_files import real_spelling
from fuzzydist.sources.sheets import Sheet, fold, group_name, has_columns, text, unguarded
from fuzzydist.sources.tabular.parts import open_table
from fuzzydist.sources.tabular.paths import RowPaths, has_path_and_label, has_path_column
from fuzzydist.sources.tabular.row_labels import FLAGS, RowLabels
from fuzzydist.storage.location import accent_spellings, is_a_file, is_s3

log = logging.getLogger(__name__)

_CACHED_FOLDERS = 65_536
_YES_AND_NO = FLAGS | {"yes": True, "y": True, "no": False, "n": False}
_TIME_COLUMNS = ("corrected_at", "corrected at")
ANSWER_COLUMNS = ("class", "correct")


@dataclass(slots=True)
class LabelRow:
    """What a file says of one image: all its labels, or with a `class_name` whether it shows that class."""

    path: str  # as the file has it, made absolute
    labels: frozenset[str]  # none means "none of these", or for an answer, no
    class_name: str | None = None
    group: str | None = None
    corrected_at: str | None = None  # when a person said so
    is_withdrawal: bool = False
    digest: str | None = None  # of the picture that the person saw
    is_asked: bool = False  # whether `ask` or `audit` chose the image for this answer


def read_label_file(file: str, account: Account | None = None, encoding: str | None = None) -> list[LabelRow]:
    """Join the rows about one image: all of their labels, the first of their groups, and the latest time.

    Without an `account` to fill in, its faults are warnings.
    """
    filled = account or Account()
    joined: dict[tuple[str, str | None, str | None, bool], LabelRow] = {}
    shared: dict[frozenset[str], frozenset[str]] = {}  # a file may name millions of images
    for row in _read(file, filled, encoding):
        first = joined.setdefault((row.path, row.digest, row.class_name, row.is_withdrawal), row)
        if row.class_name and first.labels != row.labels:
            raise FuzzydistError(f"{file} has both yes and no for {row.class_name} in {row.path}. Keep one.")
        first.labels = shared.setdefault(labels := first.labels | row.labels, labels)
        first.group = first.group or row.group
        first.corrected_at = max(first.corrected_at or "", row.corrected_at or "") or None
    for fault in () if account else faults_of(file, filled.lines()):
        log.warning("%s", fault)
    return list(joined.values())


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


def yes_or_no(sheet: Sheet, line: int, cell: object, column: str) -> bool | None:
    """Return None for an empty cell, for which pandas writes NaN."""
    if (word := fold(text(cell))) not in (*_YES_AND_NO, "", "nan"):
        raise sheet.error(line, f"expected yes or no under {column}, found {cell!r}. Correct it.")
    return _YES_AND_NO.get(word)


def cell_labels(sheet: Sheet, cell: object) -> list[str]:
    """Return the labels in a cell. Text is always one label."""
    exact = unguarded(sheet, cell)
    return [unicodedata.normalize("NFC", exact)] if exact else sheet.labels(cell)


def one_class(sheet: Sheet, line: int, cell: object) -> str:
    if len(names := cell_labels(sheet, cell)) != 1:
        raise sheet.error(line, "expected one class. Fill it in, or delete the row.")
    return names[0]


def _is_header(cells: list[str]) -> int:
    return has_path_column(cells) if has_columns(*ANSWER_COLUMNS)(cells) else has_path_and_label(cells)


def _read(file: str, account: Account, encoding: str | None) -> Iterator[LabelRow]:
    if annotations := find_annotations(file, is_a_file(file), SourceOptions(encoding=encoding)):
        read = annotations.read(account, may_take_folders=False) or {}
        if not (annotated := {path: classes for path, classes in read.items() if classes is not None}):
            cause = [*faults_of(file, account.lines()), "Check that its images and annotations are in place."][0]
            raise FuzzydistError(f"{file} gives no image a label. {cause}")
        yield from (LabelRow(path, frozenset(classes)) for path, classes in annotated.items())
        return
    with open_table(file, _is_header, "the columns path and label, or path, class and correct", encoding) as sheet:
        paths, labels = RowPaths(sheet, file), RowLabels(sheet)
        # These mean something only in a file that fuzzydist has written, or that is made like one.
        time = next((name for name in _TIME_COLUMNS if has_columns(name)(sheet.header)), None)
        names = ["group", *((time, "withdrawn", "digest", "by") if time else ())]
        names += ANSWER_COLUMNS if has_columns(*ANSWER_COLUMNS)(sheet.header) else ()
        places = {name: place for name in names if (place := sheet.column(name)) is not None}
        for line, cells in sheet.rows:
            extra = {name: cells[place] for name, place in places.items()}
            row = LabelRow(paths.of(line, cells), frozenset(), group=group_name(extra.get("group")))
            if "%" in row.path and not row.path.startswith(ID_KEY) and not time:
                with suppress(StorageError):  # the image may be in an index all the same
                    row.path = real_spelling(row.path) or row.path
            if "class" in extra and (labels.column is None or text(extra["class"])):
                if (answer := yes_or_no(sheet, line, extra["correct"], "correct")) is None:
                    account.count("answers", "left empty")
                    continue
                account.count("answers")
                row.class_name = one_class(sheet, line, extra["class"])
                row.labels = frozenset([row.class_name] if answer else [])
            elif (stated := labels.stated(line, cells)) is None:
                continue
            else:
                row.labels = frozenset(stated)
            if time:
                with suppress(ValueError, OverflowError):  # the label counts all the same, as one without a time
                    row.corrected_at = time_text(datetime.fromisoformat(text(extra[time])))
                row.is_withdrawal = bool(yes_or_no(sheet, line, extra.get("withdrawn"), "withdrawn"))
                row.digest = text(extra.get("digest")) or None
            if text(extra.get("by")) != "teacher":
                yield row
        labels.account_for(account, {paths.column, *places.values()})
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


def forget_links() -> None:
    """`spellings` remembers where links lead, which may change before another file is read."""
    _resolved_folders.cache_clear()
    _real_path.cache_clear()


@lru_cache(maxsize=_CACHED_FOLDERS)
def _resolved_folders(folder: str) -> tuple[str, ...]:
    """Return a folder's other paths: each has the links resolved from the root down to one of the folders above it."""
    ends = [end for end, character in enumerate(f"{folder}/") if end and character == "/"]
    return tuple({_real_path(folder[:end]) + folder[end:] for end in ends} - {folder})


@lru_cache(maxsize=_CACHED_FOLDERS)
def _real_path(folder: str) -> str:
    return os.path.realpath(folder).rstrip("/")
