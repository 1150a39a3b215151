"""The examples as arrays, and reading their rows from the indexes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.fuzzy.copies import group_codes
from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.space import interleave_classes
from fuzzydist.labels.verdicts import Verdict
from fuzzydist.tables.features import features_of
from fuzzydist.tables.shards import Shard, read_shard_rows
from fuzzydist.training.examples import Example

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class ExampleSet:
    """Where each example's descriptors are, and its labels."""

    recipe: Recipe
    classes: list[str]
    shards: list[Shard]
    shard_numbers: IntArray  # (examples,)
    rows: IntArray  # (examples,)
    digests: IntArray  # (examples, 16): the bytes of each digest
    label_sets: BoolArray  # (distinct verdicts, classes)
    decided: BoolArray  # (distinct verdicts, classes): whether it says anything of the class
    set_numbers: IntArray  # (examples,): each example's row of `label_sets`
    groups: IntArray  # (examples,): `group_codes` of the groups that the user has stated
    model_labelled: BoolArray  # (examples,)
    is_correction: BoolArray  # (examples,)
    has_keywords: BoolArray  # (examples,)
    asked: dict[str, list[int]]  # by class, the examples that it has asked about

    @classmethod
    def of(cls, examples: Sequence[Example], classes: list[str], recipe: Recipe) -> Self:
        shards: dict[Shard, int] = {}
        sets: dict[Verdict, int] = {}
        shard_numbers = [shards.setdefault(example.shard, len(shards)) for example in examples]
        set_numbers = [sets.setdefault(example.verdict, len(sets)) for example in examples]
        asked: dict[str, list[int]] = {}
        for number, example in enumerate(examples):
            for name in example.asked:
                asked.setdefault(name, []).append(number)
        return cls(
            recipe,
            classes,
            list(shards),
            np.array(shard_numbers),
            np.array([example.row for example in examples]),
            np.frombuffer(bytes.fromhex("".join(example.digest for example in examples)), np.uint8).reshape(-1, 16),
            np.array([[name in verdict.labels for name in classes] for verdict in sets], bool),
            np.array([list(map(verdict.decides, classes)) for verdict in sets], bool),
            np.array(set_numbers),
            group_codes([example.group for example in examples]),
            np.array([example.model_labelled for example in examples]),
            np.array([example.is_correction for example in examples]),
            np.array([example.has_keywords for example in examples]),
            asked,
        )

    def truth(self, chosen: IntArray | None = None) -> BoolArray:
        """Return the (examples, classes) mask of the true labels of the examples with these numbers, or of all."""
        return self.label_sets[self.set_numbers if chosen is None else self.set_numbers[chosen]]

    def sparse_truth(self) -> "csr_array":
        from scipy.sparse import csr_array

        return csr_array(self.label_sets)[self.set_numbers]

    def sample(self, most: int) -> IntArray:
        """Return the sorted numbers of up to `most` examples. The classes take turns, so that none is crowded out.

        An image of which only a "no" is known is left out, as it would pass for "none of these".
        """
        is_known = np.asarray(self.label_sets.any(axis=1) | self.decided.all(axis=1))[self.set_numbers]
        return np.sort(interleave_classes(np.flatnonzero(is_known), self.sparse_truth())[:most])


class ExampleReader:
    """Reads examples from their shards."""

    def __init__(self, example_set: ExampleSet, columns: list[str]) -> None:
        self.example_set, self.columns = example_set, columns

    def features(self, chosen: IntArray | None = None) -> Features:
        return features_of(self.rows(chosen), self.example_set.recipe)

    def vectors(self, chosen: IntArray) -> FloatArray:
        return features_of(self.rows(chosen, ["vector"]), self.example_set.recipe).vectors

    def rows(self, chosen: IntArray | None = None, columns: list[str] | None = None) -> pa.Table:
        """Return the index rows of the examples with these numbers, in that order. By default, return them all."""
        example_set = self.example_set
        chosen = np.arange(len(example_set.rows)) if chosen is None else chosen
        order = np.lexsort((example_set.rows[chosen], example_set.shard_numbers[chosen]))
        numbers, rows = example_set.shard_numbers[chosen[order]], example_set.rows[chosen[order]]
        columns = columns or self.columns
        parts = [self.of_shard(number, rows[numbers == number], columns) for number in np.unique(numbers).tolist()]
        return pa.concat_tables(parts).take(np.argsort(order))

    def of_shard(self, number: int, rows: IntArray, columns: list[str]) -> pa.Table:
        """Return the rows with these ascending numbers from one of the shards."""
        shard = self.example_set.shards[number]
        return pa.concat_tables(read_shard_rows(shard, rows, columns))
