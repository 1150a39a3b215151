"""Result tables that are written directly, from drawn scores."""

import uuid

import numpy as np
import pyarrow as pa

from fuzzydist.fuzzy.ranking import rank
from fuzzydist.fuzzy.scorer import Scores
from fuzzydist.options import RankingOptions
from fuzzydist.sources.listing import KEYS, table_of
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.results import result_rows, scored_columns
from fuzzydist.tables.schema import RESULTS
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table


def scored_rows(keys, classes, scores, possible, model="one", unsure=False):
    """Return the result rows of `keys`, a dictionary of columns. The arrays are (rows without an error, classes).

    A class is unsure where `unsure` marks it, if it is possible and no tag.
    """
    weights = np.where(possible, scores + 1e-3, 0)
    confidences = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    order, tagged = rank(confidences, scores), possible & (scores >= 0.25)
    scored = Scores(scores.astype(np.float32), confidences, order, tagged, possible & ~tagged & unsure)
    return result_rows(table_of(KEYS, len(keys["uri"]), keys), scored_columns(scored, classes, RankingOptions()), model)


def results_of(folder, *shards):
    """Write a table with these shards, each an Arrow table or a list of records, and return its location."""
    table = Table.create(f"{folder}/results", "results", None)
    for rows in shards:
        rows = pa.Table.from_pylist(rows, RESULTS) if isinstance(rows, list) else rows
        Writer(table).commit([Change([write_shard(table.location, rows)])])
    return table.location


def tagged_results(folder, tags, **more):
    """Write a new table in which each `uri` has its `tags`, and return its location. None stands for an error."""
    classes = sorted({tag for each in tags.values() for tag in each or ()}) or ["nothing"]
    given = np.array([[name in each for name in classes] for each in tags.values() if each is not None])
    keys = {"uri": list(map(str, tags)), "error": ["torn" if each is None else None for each in tags.values()]}
    scores = np.where(given, np.linspace(0.9, 0.5, len(classes)), 0.01)
    keys |= {name: [value] * len(tags) for name, value in more.items()}
    return results_of(f"{folder}/{uuid.uuid4().hex}", scored_rows(keys, classes, scores, np.ones_like(given)))
