"""Test images that are copies of a model's examples, and so make its figures look too good."""

import numpy as np
import pyarrow as pa

from fuzzydist.fuzzy.copies import copies_of
from fuzzydist.fuzzy.features import BoolArray, IntArray, checksums
from fuzzydist.models.files import read_arrays
from fuzzydist.models.job_labels import open_log
from fuzzydist.models.model import Model
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.tested import TestedRows
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.features import features_of, find_batches
from fuzzydist.tables.table import Table

_MOST_COMPARED = 5000  # examples, and test images, whose vectors are compared
_COMPARED = ["uri", "vector"]
_DIGEST = np.dtype("S16")


def find_leaks(provenance: Provenance, tested: TestedRows) -> tuple[int, str | None]:
    """Count the test images that are examples, near copies of one, or in the group of one, and name one of them.

    Near copies are found only where the results were made from an index. With the model out of reach, none are.
    """
    count, first = 0, None
    with provenance.noting_failure("Copies of the examples are not looked for"):
        if (model := provenance.scoring_model()) is None:
            return count, first
        examples, truth = _examples(model)
        if not len(examples):
            return count, first
        uris, groups = set(examples["uri"].to_pylist()), set(examples["group"].drop_null().to_pylist())
        label_log = open_log(model.location, model)
        groups.update(filter(None, map(label_log.group, label_log.images)))
        compared, step = [], tested.count // _MOST_COMPARED + 1
        for number, (uri, group) in enumerate(tested.uris_and_groups()):
            if uri in uris or group in groups:
                count, first = count + 1, first or uri
            elif number % step == 0:
                compared.append(uri)
        index = provenance.index
        if index and index.recipe == model.recipe and (parts := list(find_batches(index, "uri", compared, _COMPARED))):
            rows = pa.concat_tables(parts)
            vectors, known = (features_of(each, model.recipe).vectors for each in (rows, examples))
            copies = rows["uri"].filter(copies_of(vectors, known, truth)).to_pylist()
            count, first = count + len(copies), first or next(iter(copies), None)
    return count, first


def _examples(model: Model) -> tuple[pa.Table, BoolArray]:
    """Return the index rows of a bounded number of the model's examples, and their (examples, classes) truth."""
    positives: list[IntArray] = []
    digests = np.zeros(0, _DIGEST)  # the lowest so far, sorted
    for arrays in map_ahead(lambda trained: read_arrays(model.location, trained.file), model.classes.values(), 4):
        # A model-labelled example has told the model nothing of the truth that it is tested against.
        by_people = ~arrays.get("examples.model_labelled", np.zeros(len(arrays["examples.digests"]), bool))
        more = arrays["examples.digests"][by_people].view(_DIGEST).ravel()
        if len(digests):
            places = np.searchsorted(digests, more)
            more = more[(places < _MOST_COMPARED) & (digests.take(places, mode="clip") != more)]
        if len(more):
            digests = np.sort(np.concatenate([digests, np.unique(more)]), kind="stable")[:_MOST_COMPARED]
        positives.append(arrays["examples.positive"].copy())
    wanted = [row.tobytes().hex() for row in digests.view(np.uint8).reshape(-1, _DIGEST.itemsize)]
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
    return rows, np.column_stack([np.isin(sums, each) for each in positives])
