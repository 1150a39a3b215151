"""The labels of a table's rows: in a column `label`, as a list in one cell, or in columns of 0 and 1."""

import ast
import json
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.accounts.account import USED, Account, account_line
from fuzzydist.sources.sheets import NO_LABEL, Sheet, fold, label_text, text, unguarded
from fuzzydist.sources.tabular.denials import Denials
from fuzzydist.summary import abridged

log = logging.getLogger(__name__)

FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true"), True) | dict.fromkeys(("0", "0.0", "0,0", "false"), False)
_ITEM = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?\d+(?:\.\d*)?)"""
# As JSON and Python write a list, and as NumPy does, without commas.
_LIST = re.compile(rf"\[\s*(?:{_ITEM}(?:(?:\s*,\s*|\s+){_ITEM})*\s*,?\s*)?\]")
_MARKS, _MARKS_AND_SPACES = re.compile(r"\s*[,;|]\s*"), re.compile(r"[\s,;|+/]+")
_LABELS_COMPARED = 20_000
OTHER_NAMES_OF_LABELS = ("class", "classes", "class_name", "category", "tags", "target")


class RowLabels:
    def __init__(
        self,
        sheet: Sheet,
        flag_columns: Sequence[str] = (),
        *,
        has_features: bool = False,
        label_column: str | None = None,
    ) -> None:
        """In a table that `has_features`, a column such as `labels` or `confidence` may be one of those."""
        self.sheet = sheet
        self.column = sheet.column("label")
        # In an export of results, `labels` has all of an image's tags, and `label` only the first.
        is_export = {"uri", "labels", "ranking"} <= set(sheet.header)
        if not has_features and (self.column is None or is_export):
            self.column = sheet.column("labels")
        if label_column is not None:  # the empty name stands for none
            self.column = sheet.column(label_column) if label_column else None
        self.flags: dict[str, int] = {}  # the 0/1 column of each class
        for name in flag_columns:
            if (number := sheet.column(name)) is None:
                raise FuzzydistError(f"{sheet.uri} has no column {name!r}. Check --label-columns.")
            self.flags[name] = number
        self._account = Account()
        is_deniable = self.column is not None and not (has_features or is_export)
        others = list(self.flags.values() if is_deniable else range(len(sheet.header)))
        self._denials = Denials(sheet, self._account, others)
        self._rows = self._unlabelled = self._marked = 0  # those that are used, empty, and marked with -1
        self._first_labels: set[str] = set()
        self._seen: set[str] = set()  # the labels that had a cell to themselves
        self._flag_list: str | None = None  # the first cell such as [1, 0, 0]

    def of(self, line: int, cells: Sequence[Any]) -> list[str]:
        return self.stated(line, cells) or []

    def stated(self, line: int, cells: Sequence[Any]) -> list[str] | None:
        """Return None for a row that says nothing of what its image shows: its label is -1, or is denied."""
        labels = [] if self.column is None else self._in_cell(cells[self.column])
        if labels is None:
            self._marked += 1
            return None
        if labels and self._denials.denies(line, cells):
            return None
        for name, at in self.flags.items():
            if (flag := FLAGS.get(fold(label_text(cells[at])) or "0")) is None:
                raise self.sheet.error(line, f"expected 0 or 1 under {name}, found {cells[at]!r}. Correct it.")
            labels += [name] if flag else []
        if labels or self.are_all_filled(cells):
            self._rows += 1
        else:
            self._unlabelled += 1
        if len(self._first_labels) < 2:
            self._first_labels.update(labels)
        return sorted(set(labels))

    def account_for(self, account: Account, other_columns: Collection[int | None]) -> None:
        """Call this once `of` has seen every row. The caller has read the `other_columns`."""
        used = {*other_columns, self.column, self._denials.column, *self.flags.values()}
        self.sheet.account_for_columns(account, used)
        account.count("rows", USED, self._rows)
        account.count("rows", "with no label", self._unlabelled)
        remedy = "Beside 1 alone, it may be a class, or mean no label. Give the class a name, or empty those cells"
        is_signed = bool(self._first_labels) and self._first_labels <= {"1", "+1", "1.0"}
        account.extend([account_line("rows", "with the label -1", self._marked, (), remedy if is_signed else None)])
        account.extend(self._account.lines())

    def are_all_filled(self, cells: Sequence[Any]) -> bool:
        """Whether a row answers every 0/1 column. If it has no label all the same, it is "none of these"."""
        return bool(self.flags) and all(text(cells[at]) for at in self.flags.values())

    def warn_of_joined_labels(self, location: str) -> None:
        """Call this once `of` has seen every row."""
        if self._flag_list:
            log.warning(
                "%s has lists of labels such as %s, which count as the classes 0 and 1. If each place stands for a "
                "class, list the classes' names instead, or give each class a column for --label-columns.",
                *(location, self._flag_list),
            )
        if joined := _joined_label(self._seen):
            log.warning(
                "%s has the label %r, which looks like several labels in one cell, but counts as one. If it is "
                "several, give each a row of its own, or write the cell as a list: %s.",
                *(location, joined[0], json.dumps(joined[1], ensure_ascii=False)),
            )

    def _in_cell(self, cell: Any) -> list[str] | None:
        if exact := unguarded(self.sheet, cell):
            return [unicodedata.normalize("NFC", exact)]
        if isinstance(cell, str) and (items := listed_items(cell.strip())) is not None:
            cell = list(items)
        labels = self.sheet.labels(cell)
        if len(labels) > 2 and set(map(fold, labels)) <= FLAGS.keys():
            self._flag_list = self._flag_list or f"[{abridged(labels, 5)}]"
        if isinstance(cell, str) and len(self._seen) < _LABELS_COMPARED:
            self._seen.update(labels)
        return [label for label in labels if label not in NO_LABEL] or (None if labels else [])


@lru_cache(maxsize=4096)
def listed_items(cell: str) -> tuple[str, ...] | None:
    """Return the items of a cell that is a list, or None for any other cell."""
    if _LIST.fullmatch(cell):
        with suppress(ValueError, SyntaxError):
            return tuple(map(_item, re.findall(_ITEM, cell)))
    return None


def _item(written: str) -> str:
    if written[0] == '"':
        return str(json.loads(written))
    return str(ast.literal_eval(written)) if written[0] == "'" else written


def _joined_label(labels: Collection[str]) -> tuple[str, list[str]] | None:
    """Return a label that seems to join others, with its parts. `golden retriever` and `tench, Tinca tinca` do not."""
    for separators in (_MARKS, _MARKS_AND_SPACES):
        parts = {label: list(filter(None, separators.split(label.strip("[]")))) for label in sorted(labels)}
        uses = Counter(part for each in parts.values() for part in set(each))
        are_combinations = len(parts) > len(uses)
        for label, its_parts in parts.items():
            recur = separators is _MARKS and sum(uses[part] > 1 for part in its_parts) >= len(its_parts) / 2
            if len(its_parts) > 1 and (are_combinations or recur or all(part in labels for part in its_parts)):
                return label, its_parts
    return None
