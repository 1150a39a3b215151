"""The base of everything that a command returns: it prints well, and converts to JSON and Arrow."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, cast, dataclass_transform

import pyarrow as pa

from fuzzydist.notebooks import html_of


def unlisted() -> Any:
    """Declare a field that `to_dict` leaves out, because it is too large for JSON."""
    return field(default=None, compare=False, metadata={"unlisted": True})


@dataclass_transform(frozen_default=True)
class Summary:
    def __init_subclass__(cls) -> None:
        """Make every subclass a frozen dataclass that keeps the `repr` below."""
        dataclass(frozen=True, repr=False)(cls)

    def to_dict(self) -> dict[str, Any]:
        left_out = dict.fromkeys(each.name for each in fields(cast(Any, self)) if each.metadata)
        values = asdict(replace(cast(Any, self), **left_out))
        return {name: value for name, value in values.items() if name not in left_out}

    def to_arrow(self) -> pa.Table:
        """Return the figures as one row, with lists and dictionaries as JSON."""
        cells = {
            name: json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
            for name, value in self.to_dict().items()
        }
        return pa.Table.from_pylist([cells])

    def __str__(self) -> str:
        return "\n".join(f"{name}: {value}" for name, value in self.to_dict().items())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        """A notebook shows this in place of the text."""
        return html_of(self.to_dict())


class PerClassSummary(Summary):
    """A summary whose field `classes` holds the figures of each class."""

    def to_arrow(self) -> pa.Table:
        """Return one row per class."""
        return pa.Table.from_pylist([{"class": name} | figures for name, figures in self.to_dict()["classes"].items()])


def counts(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in by_name.items())


def abridged(items: Sequence[str], most: int) -> str:
    return ", ".join([*items[:most], "..."] if len(items) > most else items)


def grid(header: Sequence[str], rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Lay cells out in columns: numbers are aligned to the right, and text to the left."""
    columns: list[list[str]] = []
    for title, *cells in zip(header, *rows, strict=True):
        width = max(map(len, [title, *cells]))
        numeric = bool(columns) and all(cell[:1].isdigit() or cell == "." for cell in cells)
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in (title, *cells)])
    return "\n".join(indent + "  ".join(line).rstrip() for line in zip(*columns, strict=True))


def class_grid(classes: Mapping[str, Mapping[str, Any]]) -> str:
    """Lay out a model's figures, and below them the thresholds that have been set.

    The held-out precision and recall of the examples are left out, because they would be read as the collection's.
    """
    columns = {"examples": ("examples", ","), "distinct": ("distinct", ",")}
    notes = ["  Only `audit` or `evaluate` can say how right the tags are in your collection."]
    if any(row["least_recall"] is not None for row in classes.values()):
        columns |= {"least_precision": ("precision", ".2f"), "least_recall": ("recall", ".2f")}
        notes = [
            "  The ranges are estimates for your collection, and miss images unlike all examples. `audit` measures."
        ]
    if any(row["agreement"] is not None for row in classes.values()):
        columns |= {"model_labelled": ("model-labelled", ","), "agreement": ("agreement", ".3f")}
        notes.append("  Agreement is with the teacher's labels, which may be wrong.")
    rows = []
    for name, row in classes.items():
        cells = [
            "." if row[key] is None else format(row[key], form) + " to 1" * key.startswith("least_")
            for key, (_, form) in columns.items()
        ]
        rows.append([name, *cells, row["confused_with"] or "-"])
        if row["threshold"] is not None:
            promise = f", at a promised precision of {row['promised_precision']:g}" if row["promised_precision"] else ""
            notes.append(f"  {name} is a tag from a score of {row['threshold']:.4g}{promise}")
        if row["audit"]:
            notes.append(f"  audit of {name}: {row['audit']}")
    table = grid(["class", *(title for title, _ in columns.values()), "confused with"], rows, "  ")
    return "\n".join([table, *notes])
