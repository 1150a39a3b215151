"""A file of relative attributes: one row each, with its name and then a rank under each class."""

import unicodedata
from collections.abc import Collection

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.sheets import fold, open_sheet, text

Ranks = dict[str, dict[str, float]]  # by attribute, then by class

_RESERVED_NAMES = ("likeness", "typicality", "rules", "base", "others")


def read_ranks(uri: str, classes: Collection[str]) -> Ranks:
    """Return the ranks of these classes. A higher rank is a stronger attribute; an empty cell is no rank."""
    folded = set(map(fold, classes))
    ranks: Ranks = {}
    expected = "an attribute column and a column for each class"
    with open_sheet(uri, lambda cells: len(folded & set(map(fold, cells))) >= 2, expected) as sheet:
        columns = {name: at for name in sorted(classes) if (at := sheet.column(name)) is not None}
        names = sheet.column("attribute")
        if names is None:
            names = max(min(columns.values()) - 1, 0)
        if names in columns.values():
            raise FuzzydistError(f"{uri} has no header with {expected}. Put the attributes' names first.")
        for line, cells in sheet.rows:
            attribute = unicodedata.normalize("NFC", text(cells[names]))
            if not attribute or attribute in ranks:
                raise sheet.error(line, f"expected a new attribute's name, found {attribute!r}. Name each once.")
            if attribute in _RESERVED_NAMES:
                raise sheet.error(line, f"{attribute!r} names a part of every score. Give the attribute another name.")
            ranks[attribute] = {
                name: sheet.number(line, cells[at], f"a rank under {name}")
                for name, at in columns.items()
                if text(cells[at])
            }
    if not ranks:
        raise FuzzydistError(f"{uri} has no attributes. Add a row for each below its header.")
    return ranks
