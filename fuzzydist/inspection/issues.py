"""The issues of one or more indexes, as rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.execution.cluster import Cluster
from fuzzydist.fuzzy.features import FloatArray, IntArray
from fuzzydist.fuzzy.suspects import Suspects
from fuzzydist.inspection.collection import Collection
from fuzzydist.inspection.copies import Copies, find_duplicates, find_leaks
from fuzzydist.inspection.files import are_one_file
from fuzzydist.inspection.labels import Labels, find_wrong_labels
from fuzzydist.inspection.neighbours import NEIGHBOURS, Neighbours, find_neighbours
from fuzzydist.inspection.overlay import COPY_SHIFT, LEAK_SHIFT
from fuzzydist.inspection.pairs import PairJudge
from fuzzydist.sources.listing import STRINGS, table_of

KINDS = ("leak", "conflict", "wrong_label", "duplicate", "outlier")  # in the order of the list
LISTED = pa.schema(
    {
        "path": pa.string(),
        "issue": pa.string(),
        "suggested": pa.string(),
        "score": pa.float64(),
        "duplicate_of": pa.string(),
    }
)
_ROWS = pa.schema([*LISTED, ("labels", STRINGS)])

MOST_SUSPECTS = 0.4  # if a larger share of the labels looks wrong, they are something other than classes
_LEAST_TO_TELL = 20  # labelled images
OUTLIER_DEVIATIONS = 2.5
_LEAST_DEVIATION = 0.05  # of the usual distance


class Inspection:
    """Collects the issues of each index that is added, and its leaks from those that were added before."""

    def __init__(self, cluster: Cluster, *, reads_images: bool) -> None:
        self._cluster, self._reads_images = cluster, reads_images
        self._earlier: list[Collection] = []
        self._parts = [_ROWS.empty_table()]
        self.unread: set[str] = set()
        self.notes: list[str] = []

    def add(self, collection: Collection, labels: Labels) -> None:
        def record(issue: str, images: IntArray, scores: FloatArray, **more: Any) -> None:
            columns = {"path": collection.rows["uri"].take(images), "labels": labels.lists.take(images)}
            columns |= {"issue": pa.repeat(issue, len(images)), "score": scores.astype(np.float64).round(4)}
            self._parts.append(table_of(_ROWS, len(images), columns | more))

        neighbours = find_neighbours(collection, collection)
        judge = self._judge(collection, collection, neighbours, COPY_SHIFT)
        copies = find_duplicates(collection, judge)
        self.unread |= judge.unread
        images: IntArray = np.flatnonzero(copies.originals >= 0)
        images = images[~are_one_file(_paths(collection, images), _paths(collection, copies.originals[images]))]
        record("duplicate", images, copies.scores[images], duplicate_of=_paths(collection, copies.originals[images]))

        suspects = self._suspects(collection, labels, neighbours)
        names = pa.array([*labels.classes, None], pa.string())
        record("wrong_label", suspects.examples, suspects.scores, suggested=names.take(suspects.likely))
        likely = np.full(len(collection), len(labels.classes))
        likely[suspects.examples] = suspects.likely
        images, scores, others = _conflicts(copies, labels)
        record(
            "conflict", images, scores, suggested=names.take(likely[images]), duplicate_of=_paths(collection, others)
        )
        record("outlier", *_outliers(collection, neighbours))

        is_listed = np.zeros(len(collection), bool)
        for earlier in self._earlier:
            judge = self._judge(collection, earlier, find_neighbours(collection, earlier), LEAK_SHIFT)
            leaks = find_leaks(collection, earlier, judge)
            self.unread |= judge.unread
            is_listed[images := np.flatnonzero((leaks.originals >= 0) & ~is_listed)] = True
            record("leak", images, leaks.scores[images], duplicate_of=_paths(earlier, leaks.originals[images]))
        self._earlier.append(collection)

    def rows(self) -> pa.Table:
        """Return the `LISTED` columns and each image's `labels`, by kind, and the surest first."""
        rows = pa.concat_tables(self._parts)
        kinds = rows.append_column("kind", pc.index_in(rows["issue"], pa.array(KINDS)))
        return rows.take(
            pc.sort_indices(kinds, [("kind", "ascending"), ("score", "descending"), ("path", "ascending")])
        )

    def _judge(self, collection: Collection, among: Collection, neighbours: Neighbours, shift: float) -> PairJudge:
        return PairJudge(self._cluster, collection, among, neighbours, shift if self._reads_images else None)

    def _suspects(self, collection: Collection, labels: Labels, neighbours: Neighbours) -> Suspects:
        suspects, judged = find_wrong_labels(self._cluster, collection, labels, neighbours), len(labels.comparable())
        if judged < _LEAST_TO_TELL or len(suspects.examples) <= MOST_SUSPECTS * judged:
            return suspects
        self.notes.append(
            f"No wrong label is listed for {collection.index.location}, because {len(suspects.examples) / judged:.0%} "
            "of its labels do not follow from the pictures. If its folders are no classes, add --no-source-labels."
        )
        return Suspects(*(column[:0] for column in vars(suspects).values()))


def _paths(collection: Collection, images: IntArray) -> pa.ChunkedArray:
    return collection.rows["uri"].take(images)


def _conflicts(copies: Copies, labels: Labels) -> tuple[IntArray, FloatArray, IntArray]:
    """Return the labelled images of the groups whose labels differ, their scores, and a copy with other labels."""
    groups = np.where(copies.originals < 0, np.arange(len(copies.originals)), copies.originals)
    members = np.flatnonzero((np.bincount(groups)[groups] > 1) & labels.is_known)
    members = members[np.argsort(copies.originals[members] >= 0, kind="stable")]  # the best copies first
    said = list(map(frozenset, labels.lists.take(members).to_pylist()))
    entries = list(zip(members.tolist(), groups[members].tolist(), said, strict=True))
    firsts: dict[int, dict[frozenset[str], int]] = {}  # by group, the first image with each set of labels
    for image, group, own in entries:
        firsts.setdefault(group, {}).setdefault(own, image)
    found: Sequence[tuple[int, int]] = [
        (image, next(other for theirs, other in firsts[group].items() if theirs != own))
        for image, group, own in entries
        if len(firsts[group]) > 1
    ]
    images, others = np.array(found, np.int64).reshape(-1, 2).T
    scores = np.where(copies.originals < 0, 1, copies.scores)
    return images, np.minimum(scores[images], scores[others]), others


def _outliers(collection: Collection, neighbours: Neighbours) -> tuple[IntArray, FloatArray]:
    """Return the images that are much farther from their neighbours than is usual, and their scores."""
    if len(neighbours.images) <= 2 * NEIGHBOURS:
        return np.zeros(0, np.int64), np.zeros(0)
    # What the search leaves out counts too. Most of a foreign image lies there.
    squared = neighbours.distances + collection.rest[neighbours.images, None] + collection.rest[neighbours.numbers]
    # The farthest neighbour counts, so that a handful of foreign images do not vouch for each other.
    distances = np.sqrt(squared.max(axis=1, where=neighbours.numbers >= 0, initial=0))
    usual, high = np.quantile(distances, [0.5, 0.8413], method="lower")  # one deviation apart, in a normal distribution
    is_far = distances > usual + OUTLIER_DEVIATIONS * max(high - usual, _LEAST_DEVIATION * usual)
    places = np.searchsorted(neighbours.images, collection.best_equal)
    images = np.flatnonzero(is_far[places])
    return images, 1 - usual / distances[places[images]]
