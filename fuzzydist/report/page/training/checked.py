"""A bounded sample of a model's examples: those whose labels look wrong, and those most like an image."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.fuzzy.suspects import find_suspects
from fuzzydist.models.model import Model
from fuzzydist.report.page.similar import nearest
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, features_of
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.examples import Example

MOST_CHECKED = 10_000


@dataclass(frozen=True)
class Suspect:
    example: Example
    likely: str | None  # the class that it looks like; None means "none of these"
    doubted: str | None  # the one of its labels that it looks least like; None if it has none


class CheckedExamples:
    def __init__(self, model: Model, examples: Sequence[Example]) -> None:
        self.model, self.classes = model, list(model.classes)
        chosen = ExampleSet.of(examples, self.classes, model.recipe).sample(MOST_CHECKED)
        self.examples = [examples[number] for number in chosen]
        self._set = ExampleSet.of(self.examples, self.classes, model.recipe)
        rows = ExampleReader(self._set, ["uri", "vector"]).rows()
        self.uris: list[str] = rows["uri"].to_pylist()
        self._vectors = features_of(rows, model.recipe).vectors

    def suspects(self, corrected: Collection[str]) -> list[Suspect]:
        """Return the suspects, the surest first. A person has already judged the `corrected` digests."""
        found, names = find_suspects(self._vectors, self._set.truth(), self._set.groups), [*self.classes, None]
        return [
            Suspect(self.examples[number], names[likely], names[doubted])
            for number, likely, doubted in zip(found.examples, found.likely, found.doubted, strict=True)
            if self.examples[number].digest not in corrected
        ]

    def most_similar(self, vectors: FloatArray, digests: Sequence[str], count: int) -> list[list[int]]:
        """Return the numbers of each image's `count` nearest examples, of which the image itself is none."""
        return [
            [number for number in numbers if self.examples[number].digest != digest][:count]
            for numbers, digest in zip(nearest(vectors, self._vectors, count + 1).tolist(), digests, strict=True)
        ]


def index_rows(model: Model, examples: Sequence[Example]) -> list[pa.Table]:
    """Return each example's row, with its `uri`, `digest` and descriptors."""
    if not examples:
        return []
    rows = ExampleReader(ExampleSet.of(examples, [], model.recipe), ["uri", "digest", *DESCRIPTOR_COLUMNS]).rows()
    return [rows.slice(number, 1) for number in range(len(rows))]
