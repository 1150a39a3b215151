"""What a tagger says of images, as Python's objects and as Arrow."""

from dataclasses import dataclass, fields

import pyarrow as pa

from fuzzydist.notebooks import MOST_ROWS, html_of, html_rows
from fuzzydist.tables.schema import RESULTS


@dataclass(frozen=True)
class Prediction:
    """One image's columns of a result table. If it has an `error`, those from `label` on are None."""

    uri: str | None  # None unless the image was given as a path
    digest: str | None  # of its file; None for bare pixels
    model: str  # its id
    error: str | None = None
    error_kind: str | None = None
    label: str | None = None
    labels: list[str] | None = None
    unsure: list[str] | None = None
    possible: list[str] | None = None
    ranking: str | None = None
    scores: dict[str, float] | None = None
    confidences: dict[str, float] | None = None
    tagged_by: str | None = None
    model_labels: list[str] | None = None

    def to_dict(self) -> dict[str, object]:
        return dict(vars(self))

    def _repr_html_(self) -> str:
        return html_of(self.to_dict())


PREDICTIONS = pa.schema([RESULTS.field(each.name) for each in fields(Prediction)])


class Predictions(list[Prediction]):
    """A list with one prediction for each image, in their order."""

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist([each.to_dict() for each in self], PREDICTIONS)

    def _repr_html_(self) -> str:
        shown = ("uri", "labels", "unsure", "ranking", "error")
        rows = [{"": n} | {name: getattr(each, name) for name in shown} for n, each in enumerate(self[:MOST_ROWS])]
        return html_rows(rows, len(self))
