"""A column that says whether its row's label holds, as `Confidence` does in the tables of Open Images."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from fuzzydist.sources.accounts.account import Account
from fuzzydist.sources.sheets import Sheet, fold, text

_AFFIRMING = re.compile(
    r"(label|class|is)?[ _]?(conf(idence)?s?|prob(ability)?|probabilities|present|presence|positive|exists)"
    r"([ _]?(score|level|value|pct|percent))?([\W_]*(\(.*\))?)"
)
_DENYING = re.compile(r"(is[ _]?)?(absent|negative|negated)")
# A 0 in one of these may deny the label, or mean something else.
_DOUBTFUL = ("score", "scores", "value", "verified", "is_verified", "confirmed")
_WORDS: dict[str, int | None] = {"": None, "nan": None}
_WORDS |= dict.fromkeys(("true", "t", "yes", "y", "present"), 1) | dict.fromkeys(("false", "f", "no", "n", "absent"), 0)


class Denials:
    def __init__(self, sheet: Sheet, account: Account, others: Sequence[int | None]) -> None:
        """The `others` are columns that mean something else, whatever their names."""
        self._sheet, self._account = sheet, account
        names = {at: fold(name) for at, name in enumerate(sheet.header) if at not in others}
        sure = [at for at, name in names.items() if _AFFIRMING.fullmatch(name) or _DENYING.fullmatch(name)]
        self.column = next(iter(sure or [at for at, name in names.items() if name in _DOUBTFUL]), None)
        self._is_sure = bool(sure)
        self._is_negated = bool(sure and _DENYING.fullmatch(names[sure[0]]))

    def denies(self, line: int, cells: Sequence[Any]) -> bool:
        """Whether a row's label does not hold. One that is in doubt counts as denied, and is a fault."""
        if self.column is None:
            return False
        name, word = self._sheet.header[self.column], fold(text(cells[self.column]))
        try:
            value = _WORDS[word] if word in _WORDS else float(word.removesuffix("%").replace(",", "."))
        except ValueError:  # such as "high"
            return False
        if value is None:
            return False
        value = 1 - value if self._is_negated else value
        if value >= 0.5 or (value != 0 and not self._is_sure):
            return False
        where = [f"{'line' if self._sheet.delimiter else 'row'} {line}"]
        if not self._is_sure:
            remedy = f"If that says that the class is absent, rename the column to confidence. If not, to {name}_other"
            self._account.name("rows", f"with 0 under {name}", where, remedy)
        elif value > 0:
            remedy = f"Write 0 where the class is absent and 1 where it is present, or remove the column {name}"
            self._account.name("rows", f"with a {name} between 0 and 0.5", where, remedy)
        else:
            self._account.count("rows", f"whose {name} says that the class is absent")
        return True


def without_denied(cell: Any, sheet: Sheet, line: int, account: Account) -> Any:
    """Return a cell of objects without those that are denied. They are a list, or have a list for each field."""

    def is_denied(item: Any) -> bool:
        if not isinstance(item, dict):
            return False
        fields = Sheet(sheet.uri, list(item), iter(()), sheet.delimiter)
        return Denials(fields, account, ()).denies(line, list(item.values()))

    if isinstance(cell, list):
        return [item for item in cell if not is_denied(item)]
    if not isinstance(cell, dict):
        return cell
    if not (lists := {name: values for name, values in cell.items() if isinstance(values, list) and name != "bbox"}):
        return None if is_denied(cell) else cell
    rows = [dict(zip(lists, values, strict=True)) for values in zip_longest(*lists.values())]
    kept = [row for row in rows if not is_denied(row)]
    return cell if len(kept) == len(rows) else kept
