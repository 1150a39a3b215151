"""Test images that are copies of a model's examples, and so make its figures look too good."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.copies import copies_of
from fuzzydist.fuzzy.features import BoolArray
from fuzzydist.fuzzy.precedence import checksums
from fuzzydist.models.files import read_arrays
from fuzzydist.models.model import Model
from fuzzydist.report.provenance import Provenance
from fuzzydist.tables.features import features_of, find_batches
from fuzzydist.tables.table import Table
from fuzzydist.training.statements import load_statements

_MOST_COMPARED = 5000  # examples, and test images, whose vectors are compared


def find_leaks(provenance: Provenance, tested: pa.Table) -> BoolArray:
    """Mark the `tested` rows, with `uri` and `group`, that are examples, near copies of one, or in the group of one.

    Near copies are found only where the results were made from an index. With the model out of reach, none are.
    """
    leaked = np.zeros(len(tested), bool)
    with provenance.noting_failure("Copies of the examples are not looked for"):
        if (model := provenance.scoring_model()) is None:
            return leaked
        examples, truth = _examples(model)
        if not len(examples):
            return leaked
        stated = [statement["group"] for statement in load_statements(model).values() if "group" in statement]
        groups = pa.array([*stated, *examples["group"].drop_null().to_pylist()], pa.string())
        leaked |= pc.is_in(tested["uri"], examples["uri"].combine_chunks()).to_numpy(zero_copy_only=False)
        leaked |= pc.is_in(tested["group"], groups).to_numpy(zero_copy_only=False)
        if provenance.index and provenance.index.recipe == model.recipe:
            compared = tested["uri"].take(np.arange(0, len(tested), len(tested) // _MOST_COMPARED + 1)).to_pylist()
            if parts := list(find_batches(provenance.index, "uri", compared, ["uri", "vector"])):
                rows = pa.concat_tables(parts)
                vectors, known = (features_of(each, model.recipe).vectors for each in (rows, examples))
                copies = rows["uri"].filter(copies_of(vectors, known, truth)).combine_chunks()
                leaked |= pc.is_in(tested["uri"], copies).to_numpy(zero_copy_only=False)
    return leaked


def _examples(model: Model) -> tuple[pa.Table, BoolArray]:
    """Return the index rows of a bounded number of the model's examples, and their (examples, classes) truth."""
    positives: list[set[int]] = []
    digests: set[str] = set()
    for trained in model.classes.values():
        arrays = read_arrays(model.location, trained.file)
        # A model-labelled example has told the model nothing of the truth that it is tested against.
        by_people = ~arrays.get("examples.model_labelled", np.zeros(len(arrays["examples.digests"]), bool))
        digests.update(row.tobytes().hex() for row in arrays["examples.digests"][by_people])
        positives.append(set(arrays["examples.positive"].tolist()))
    wanted = sorted(digests)[:_MOST_COMPARED]
    indexes = [table for location in model.indexes if (table := Table.find(location, "index"))]
    parts = [
        part
        for index in indexes
        if index.recipe == model.recipe
        for part in find_batches(index, "digest", wanted, ["uri", "group", "vector"])
    ]
    if not parts:
        return pa.table({}), np.zeros((0, len(positives)), bool)
    rows = pa.concat_tables(parts)
    sums = checksums(features_of(rows, model.recipe).vectors)
    return rows, np.column_stack([np.isin(sums, list(each)) for each in positives])
