"""Plain data as HTML tables, which a notebook shows. Every text in them is escaped."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import islice
from typing import Any

MOST_ROWS, MOST_ITEMS = 50, 12  # of a table, and of a list in one cell


def html_of(value: Any) -> str:
    """Records become a table with a row for each. Any other mapping has a row for each of its entries."""
    if not isinstance(value, Mapping):
        return html_rows(value) if _are_records(value) else _text(value)
    if _are_records(list(value.values())):
        return html_rows([{"": name, **record} for name, record in value.items()])
    entries = [(name, each) for name, each in value.items() if each not in (None, [], {})]
    rows = [f"<th>{_text(name)}</th><td>{html_of(each)}</td>" for name, each in entries[:MOST_ROWS]]
    return _table(rows, len(entries) - len(rows))


def html_rows(records: Sequence[Mapping[str, Any]], total: int = 0) -> str:
    """Show the first records, of a `total` if that is more, without the columns that are empty in all of them."""
    shown = records[:MOST_ROWS]
    filled = (name for record in shown for name, value in record.items() if value not in (None, [], {}))
    names = list(dict.fromkeys(filled))
    header = "".join(f"<th>{_text(name)}</th>" for name in names)
    rows = ["".join(f"<td>{_text(record.get(name))}</td>" for name in names) for record in shown]
    return _table([header, *rows], max(total, len(records)) - len(shown))


def _are_records(value: Any) -> bool:
    """Whether this is a list of mappings that all have the same keys."""
    if not (isinstance(value, list) and value and all(isinstance(each, Mapping) for each in value)):
        return False
    return all(each.keys() == value[0].keys() for each in value)


def _table(rows: Sequence[str], more: int) -> str:
    note = f"<p>and {more:,} more</p>" if more else ""
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>{note}"


def _text(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        first = islice(value, MOST_ITEMS)
        items = (
            (f"{_text(key)}: {_text(value[key])}" for key in first) if isinstance(value, Mapping) else map(_text, first)
        )
        return ", ".join(items) + ", …" * (len(value) > MOST_ITEMS)
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    # Jupyter would read the text between two dollar signs as mathematics, unless each is in an element of its own.
    return "" if value is None else escape(str(value)).replace("$", "<span>$</span>")
