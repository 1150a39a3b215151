"""One pass over a result table: exact counts, and samples of the rows that are worth a look."""

import zlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.groups import DOUBTFUL_BELOW
from fuzzydist.report.accuracy import Accuracy
from fuzzydist.report.page.samples import Samples
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.tables.results import per_class
from fuzzydist.tables.shards import read_rows
from fuzzydist.tables.table import Table

Row = dict[str, Any]

CLOSE_WITHIN = 0.3  # the gap between the first two confidences
UNKNOWN, DOUBTFUL, SURE = range(3)  # the buckets of `sureness`
OTHER = "(other labels)"
_FOREIGN_LABELS = 200  # an archive's folders may be countless, and are no classes
_FAILURES_PER_KIND = 20
_ROWS_AT_ONCE = 4096
_PAIR = 1 << 24
_SCANNED = ["uri", "source_labels", "error_kind", "model", "label", "labels", "scores", "confidences"]
_SHOWN = ["uri", "version", "error", *_SCANNED[1:], "ranking"]


class Survey:
    """A row is known by its number in the whole table, and a class or true label by its place in `names`."""

    def __init__(self, table: Table, files: LabelFiles, depth: int) -> None:
        self.files = files
        self.names: list[str | None] = [None]  # None: unknown as a label, and "none of these" as the truth
        self.classes: set[str] = set()
        self.models: Counter[str] = Counter()
        self.scored = 0  # rows without an error
        self.galleries, self.overlaps, self.sureness, self.close, self.confusion, self.failures = (
            Samples(size) for size in (*[depth] * 5, _FAILURES_PER_KIND)
        )
        self.error_kinds: list[str] = []
        self.accuracy = Accuracy()  # of the scored rows that have a truth
        self._numbers: dict[str | None, int] = {None: 0}
        self._stated = pa.array(files.uris(), pa.string())
        self._shards = []
        start = 0
        for shard, rows in table.scan(_SCANNED):
            self._shards.append((start, shard))
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                self._add(rows.slice(first, _ROWS_AT_ONCE), start + first)
            start += len(rows)
        files.report_unmatched(table.location)

    @property
    def has_truth(self) -> bool:
        """Source labels of which none is a class are just folders."""
        return bool(self.files.files) or any(self.names[number] in self.classes for number in self.accuracy.true)

    def pair(self, bucket: int) -> tuple[str | None, str | None]:
        """Name a bucket of `overlaps`, or one of `confusion`: the truth, then the label."""
        return self.names[bucket // _PAIR], self.names[bucket % _PAIR]

    def figures(self) -> list[Row]:
        return [{"name": name} | self.accuracy.figures(self._numbers[name]) for name in sorted(self.classes)]

    def read(self, numbers: Iterable[int]) -> dict[int, Row]:
        """Return whole rows, each with its `truth`: a list of labels, or None."""
        wanted = np.unique(np.fromiter(numbers, np.int64))
        found: dict[int, Row] = {}
        for start, shard in self._shards:
            own = wanted[(wanted >= start) & (wanted < start + shard.rows)]
            if len(own):
                parts = read_rows(shard.uri, shard.size, own - start, _SHOWN)
                rows = [row for part in parts for row in part.to_pylist(maps_as_pydicts="strict")]
                found |= zip(own.tolist(), rows, strict=True)
        sourced = self.has_truth and not self.files.files
        for row in found.values():
            statement = self.files.about(row["uri"])
            row["truth"] = sorted(statement.labels) if statement else (sourced and row["source_labels"]) or None
        return found

    def _add(self, rows: pa.Table, start: int) -> None:
        numbers = np.arange(start, start + len(rows))
        # A sample by hash is a random one, and the same however the table is cut into shards.
        hashes = np.array([zlib.crc32(uri) for uri in rows["uri"].cast(pa.binary()).to_pylist()], np.uint32)
        lots = (hashes * np.uint32(0x9E3779B1)).astype(np.float64)
        good = pc.is_null(rows["error_kind"]).to_numpy(zero_copy_only=False)
        if not good.all():
            kinds = rows["error_kind"].drop_null().to_pylist()
            self.error_kinds += sorted(set(kinds).difference(self.error_kinds))
            self.failures.add(np.array([self.error_kinds.index(kind) for kind in kinds]), lots[~good], numbers[~good])
            self._truths(rows.filter(~good))  # a stated image that failed is no stray path
            rows, numbers, lots = rows.filter(good), numbers[good], lots[good]
        if len(rows):
            self._add_scored(rows, numbers, lots)

    def _add_scored(self, rows: pa.Table, numbers: IntArray, lots: FloatArray) -> None:
        self.scored += len(rows)
        self.models.update({pair["values"]: pair["counts"] for pair in pc.value_counts(rows["model"]).to_pylist()})
        classes = sorted({name for chunk in rows["scores"].chunks for name in pc.unique(chunk.keys).to_pylist()})
        self.classes.update(classes)
        places = np.array([self._number(name) for name in (*classes, None)])
        scores, confidences = per_class(rows["scores"], classes), per_class(rows["confidences"], classes)
        columns = pa.array(classes, pa.string())
        first = pc.fill_null(pc.index_in(rows["label"], columns), len(classes)).to_numpy()
        lists = rows["labels"].combine_chunks()
        tagged = np.zeros(scores.shape, bool)
        tagged[pc.list_parent_indices(lists).to_numpy(), pc.index_in(lists.flatten(), columns).to_numpy()] = True

        def sample(samples: Samples, chosen: IntArray, buckets: IntArray) -> None:
            samples.add(buckets, lots[chosen], numbers[chosen])

        chosen, own = np.nonzero(tagged | (first[:, None] == np.arange(len(classes))))
        sample(self.galleries, chosen, places[own])
        for column in np.flatnonzero(tagged[tagged.sum(axis=1) > 1].any(axis=0)).tolist():
            holders = np.flatnonzero(tagged[:, column])
            chosen, own = np.nonzero(tagged[holders, column + 1 :])
            sample(self.overlaps, holders[chosen], places[column] * _PAIR + places[own + column + 1])
        possible = np.where(confidences > 0, scores, 0)
        sureness = np.select([first == len(classes), possible.max(axis=1) < DOUBTFUL_BELOW], [UNKNOWN, DOUBTFUL], SURE)
        self.sureness.add(sureness, lots, numbers)
        leading = np.argsort(-confidences, axis=1)[:, :2]
        shares, strengths = (np.take_along_axis(each, leading, axis=1) for each in (confidences, possible))
        gaps = shares[:, 0] - shares[:, -1]
        # Two classes that are both plainly there overlap, and leave nothing to decide.
        close = (shares[:, -1] > 0) & (gaps <= CLOSE_WITHIN) & (strengths.min(axis=1) < DOUBTFUL_BELOW)
        self.close.add(np.zeros(close.sum(), np.int64), gaps[close] + lots[close] * 1e-16, numbers[close])
        sample(self.confusion, *self._judge(rows, places[first], places[:-1], tagged))

    def _judge(
        self, rows: pa.Table, labels: IntArray, places: IntArray, tagged: BoolArray
    ) -> tuple[IntArray, IntArray]:
        """Tally the rows that have a truth; return them, with their cells of the confusion matrix."""
        owners, truths = self._truths(rows)
        truth, tags = np.zeros((2, len(rows), len(self.names)), bool)
        truth[owners, truths], tags[:, places] = True, tagged
        judged = np.unique(owners)
        images, true = self.accuracy.add(truth[judged], labels[judged], tags[judged])
        return judged[images], true * _PAIR + labels[judged[images]]

    def _truths(self, rows: pa.Table) -> tuple[IntArray, IntArray]:
        """Return pairs of a row and the number of one of its true labels."""
        if self.files.files:
            stated = pc.indices_nonzero(pc.is_in(rows["uri"], self._stated))
            pairs = [
                (row, self._true_number(label))
                for row, uri in zip(stated.to_pylist(), rows["uri"].take(stated).to_pylist(), strict=True)
                if (statement := self.files.about(uri))
                for label in sorted(statement.labels) or [None]  # type: ignore[list-item]
            ]
            owners, truths = np.array(pairs, np.int64).reshape(-1, 2).T
            return owners, truths
        lists = rows["source_labels"].combine_chunks()
        coded = lists.flatten().dictionary_encode()
        numbers = np.array([self._true_number(label) for label in coded.dictionary.to_pylist()], np.int64)
        return pc.list_parent_indices(lists).to_numpy(), numbers[coded.indices.to_numpy()]

    def _true_number(self, label: str | None) -> int:
        crowded = label not in self._numbers and len(self.names) > len(self.classes) + _FOREIGN_LABELS
        return self._number(OTHER if crowded else label)

    def _number(self, name: str | None) -> int:
        if name not in self._numbers:
            self._numbers[name] = len(self.names)
            self.names.append(name)
        return self._numbers[name]
