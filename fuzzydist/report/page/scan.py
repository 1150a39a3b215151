"""One pass over a result table: exact counts, and samples of the rows that are worth a look."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.groups import DOUBTFUL_THRESHOLD, MAX_GROUPED_IMAGES
from fuzzydist.report.accuracy import Accuracy
from fuzzydist.report.columns import GroundTruth, value_counts
from fuzzydist.report.page.outcomes import COLUMNS, Outcome
from fuzzydist.report.page.samples import BucketSamples
from fuzzydist.report.provenance import Provenance
from fuzzydist.sources.labels.files import require_distinct
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.sources.sheets import fold
from fuzzydist.summary import abridged
from fuzzydist.tables.results import UnsureCounts, label_mask, per_class, scored_classes, with_model_tags
from fuzzydist.tables.shards import read_shard_rows

Row = dict[str, Any]

CLOSE_WITHIN = 0.3  # the gap between the first two confidences
UNKNOWN, DOUBTFUL, SURE = range(3)  # the buckets of `certainty`
OTHER = "(other labels)"
MOST_WRONG = 5000  # images that a page lists
_MOST_FOREIGN_LABELS = 200  # true labels that are not classes, such as countless folders; the rest count as OTHER
_ROWS_AT_ONCE = 4096
_PAIR = 1 << 24  # the bucket of two label numbers is first * _PAIR + second
_OUTCOME = ["label", "labels", "model_labels", "unsure", "scores", "confidences"]
_SCANNED = ["uri", "source_labels", "none_of_these", "error_kind", "model", "gone_at", *_OUTCOME]
_KEYS = ["uri", "version", "model", "model_labels"]


class ResultScan:
    """Rows are numbered through the whole table. Classes and true labels are numbered by their place in `names`."""

    def __init__(self, provenance: Provenance, files: TruthFiles, images: int) -> None:
        """The samples are large enough for a page of so many `images`."""
        table, self.ground_truth = provenance.table, GroundTruth(files, provenance)
        self.names: list[str | None] = [None]  # None is "unknown" as a label, and "none of these" as the truth
        self.classes: set[str] = set()
        self.models: Counter[str] = Counter()
        self.scored = 0  # rows without an error
        self.labelled: Counter[str | None] = Counter()  # by `label`
        self.unsure_counts = UnsureCounts()
        depth = max(images, MAX_GROUPED_IMAGES)
        self.galleries, self.overlaps, self.certainty, self.unsure, self.close = map(BucketSamples, [depth] * 5)
        self.confusion, self.wrong_tags, self.misses = map(BucketSamples, [depth] * 3)
        self.wrong = BucketSamples(MOST_WRONG)  # the images whose tags are not just their true classes
        self.notes: list[str] = []
        self._folded_classes: set[str] = set()
        self.accuracy = Accuracy()  # of the scored rows that have a truth
        self._numbers: dict[str | None, int] = {None: 0}
        self._shards = []
        start = 0
        for shard in table.shards():
            self._shards.append((start, shard))
            for rows in table.row_groups(shard, np.arange(shard.rows), _SCANNED):
                for first in range(0, len(rows), _ROWS_AT_ONCE):
                    self._add(rows.slice(first, _ROWS_AT_ONCE), start + first)
                start += len(rows)
        files.report_unmatched(table.location)
        self.has_truth = self._check_truth(is_from_files=bool(files.files))

    def tag_count(self, name: str) -> int:
        return self.galleries.counts[self._numbers[name]]

    def pair(self, bucket: int) -> tuple[str | None, str | None]:
        """Return a bucket's two names: two classes in `overlaps`, or the truth and the label in `confusion`."""
        return self.names[bucket // _PAIR], self.names[bucket % _PAIR]

    def figures(self) -> list[Row]:
        """Return each class's precision and recall in the columns `label` and `labels`, with the counts behind them."""
        return [
            {
                "name": name,
                "images": self.accuracy.true[name],
                "label": self._shares(name, "label"),
                "labels": self._shares(name, "labels"),
                "wrong": self.wrong_tags.counts[self._numbers[name]],
                "missed": self.misses.counts[self._numbers[name]],
            }
            for name in sorted(self.classes if self.has_truth else ())
        ]

    def read(self, numbers: Iterable[int]) -> dict[int, Row]:
        """Return rows with their `_KEYS`, `unsure` and `outcome`, and their `truth`: a list of labels, or None."""
        found = {}
        for its_numbers, rows in self._batches(numbers, [*_KEYS, "unsure", "source_labels", "none_of_these", *COLUMNS]):
            truth = self.ground_truth.of(rows) if self.has_truth else pa.nulls(len(rows))
            keys = rows.select([*_KEYS, "unsure"]).append_column("truth", truth).to_pylist()
            for number, row, outcome in zip(its_numbers, keys, Outcome.of_rows(rows), strict=True):
                found[number] = row | {"outcome": outcome}
        return found

    def wrong_images(self) -> Row:
        """Return the `count` of the images with a wrong or a missed tag, and the `uri`, truth and tags of the first."""
        numbers, listed = self.wrong.rows().get(0, []) if self.has_truth else [], list[Any]()
        for _, rows in self._batches(numbers, ["uri", "source_labels", "none_of_these", "labels", "model_labels"]):
            columns = rows["uri"], self.ground_truth.of(rows), pc.coalesce(rows["model_labels"], rows["labels"])
            listed += zip(*(column.to_pylist() for column in columns), strict=True)
        return {"count": self.wrong.counts[0] if self.has_truth else 0, "rows": sorted(listed)}

    def read_keys(self, numbers: Iterable[int]) -> dict[int, Row]:
        batches = self._batches(numbers, _KEYS)
        return {number: row for each, rows in batches for number, row in zip(each, rows.to_pylist(), strict=True)}

    def _shares(self, name: str, column: str) -> list[float | None]:
        """They are rounded here, as `evaluate` rounds them."""
        return [share and round(share, 3) for share in self.accuracy.precision_and_recall(name, column)]

    def _check_truth(self, *, is_from_files: bool) -> bool:
        """Whether there is a truth. Source labels are one only if any is a class; otherwise they are folder names."""
        foreign = sorted({name for name in self.accuracy.true if name is not None} - self.classes)
        misspelt = [name for name in foreign if fold(name) in self._folded_classes]
        try:
            require_distinct([*self.classes, *(foreign if is_from_files else misspelt)])
        except FuzzydistError as error:
            if is_from_files:
                raise
            self.notes.append(f"The source labels are not taken as the truth. {error}")
            return False
        if is_from_files and foreign:
            self.notes.append(f"The model has no class for the labels {abridged(foreign, 5)}.")
        return is_from_files or not self.classes.isdisjoint(self.accuracy.true)

    def _batches(self, numbers: Iterable[int], columns: list[str]) -> Iterator[tuple[list[int], pa.Table]]:
        wanted = np.unique(np.fromiter(numbers, np.int64))
        for start, shard in self._shards:
            left = wanted[(wanted >= start) & (wanted < start + shard.rows)]
            for rows in read_shard_rows(shard, left - start, columns) if len(left) else ():
                yield left[: len(rows)].tolist(), rows
                left = left[len(rows) :]

    def _add(self, rows: pa.Table, start: int) -> None:
        numbers = np.arange(start, start + len(rows))
        # Sorting by a hash of the `uri` gives a random sample that does not depend on how the table is sharded.
        hashes = np.array([zlib.crc32(uri) for uri in rows["uri"].cast(pa.binary()).to_pylist()], np.uint32)
        sort_keys = (hashes * np.uint32(0x9E3779B1)).astype(np.float64)
        good = pc.and_(rows["error_kind"].is_null(), rows["gone_at"].is_null()).to_numpy()
        if not good.all():
            self._truth_mask(rows.filter(~good))  # or a label file's paths of these would count as unmatched
            rows, numbers, sort_keys = rows.filter(good), numbers[good], sort_keys[good]
        if len(rows):
            self._add_scored(rows, numbers, sort_keys)

    def _add_scored(self, rows: pa.Table, numbers: IntArray, sort_keys: FloatArray) -> None:
        self.scored += len(rows)
        self.models.update(value_counts(rows["model"]))
        classes = scored_classes(rows)
        self.labelled.update(value_counts(rows["label"]))
        self._folded_classes.update(map(fold, set(classes) - self.classes))
        self.classes.update(classes)
        class_numbers = np.array([self._number(name) for name in classes])
        scores, confidences = per_class(rows["scores"], classes), per_class(rows["confidences"], classes)
        tagged = label_mask(rows["labels"], classes)

        def sample(samples: BucketSamples, chosen: IntArray, buckets: IntArray) -> None:
            samples.add(buckets, sort_keys[chosen], numbers[chosen])

        chosen, columns = np.nonzero(tagged)
        sample(self.galleries, chosen, class_numbers[columns])
        for first in np.flatnonzero(tagged[tagged.sum(axis=1) > 1].any(axis=0)).tolist():
            with_first = np.flatnonzero(tagged[:, first])
            chosen, later = np.nonzero(tagged[with_first, first + 1 :])
            sample(self.overlaps, with_first[chosen], class_numbers[first] * _PAIR + class_numbers[first + 1 + later])
        possible_scores = np.where(confidences > 0, scores, 0)
        certainty = np.select(
            [~tagged.any(axis=1), possible_scores.max(axis=1) < DOUBTFUL_THRESHOLD], [UNKNOWN, DOUBTFUL], SURE
        )
        self.certainty.add(certainty, sort_keys, numbers)
        self.unsure_counts += UnsureCounts.of(rows)
        unsure = label_mask(rows["unsure"], classes)
        chosen, columns = np.nonzero(unsure)
        self.unsure.add(class_numbers[columns], sort_keys[chosen] * 1e-20 - scores[chosen, columns], numbers[chosen])
        top_two = np.argsort(-confidences, axis=1)[:, :2]
        shares, top_scores = (np.take_along_axis(each, top_two, axis=1) for each in (confidences, possible_scores))
        gaps = shares[:, 0] - shares[:, -1]
        # If both classes score high, the image shows both. That is an overlap, and leaves nothing to decide.
        close = (shares[:, -1] > 0) & (gaps <= CLOSE_WITHIN) & (top_scores.min(axis=1) < DOUBTFUL_THRESHOLD)
        # An unsure image is shown under its class, and any other without a tag is none of these.
        close &= (len(classes) > 1) & tagged.any(axis=1) & ~unsure.any(axis=1)
        self.close.add(np.zeros(close.sum(), np.int64), gaps[close] + sort_keys[close] * 1e-16, numbers[close])

        self._add_accuracy(with_model_tags(rows), classes, numbers, sort_keys)

    def _add_accuracy(self, rows: pa.Table, classes: list[str], numbers: IntArray, sort_keys: FloatArray) -> None:
        def sample(samples: BucketSamples, chosen: IntArray, buckets: IntArray) -> None:
            samples.add(buckets, sort_keys[chosen], numbers[chosen])

        class_numbers, tagged = np.array([self._number(name) for name in classes]), label_mask(rows["labels"], classes)
        labels = pc.index_in(rows["label"], pa.array(self.names, pa.string())).to_numpy().astype(np.int64)
        truth = self._truth_mask(rows)
        tags = np.zeros_like(truth)
        tags[:, class_numbers] = tagged
        with_truth = np.flatnonzero(truth.any(axis=1))
        images, true = self.accuracy.add(self.names, truth[with_truth], labels[with_truth], tags[with_truth])
        sample(self.confusion, with_truth[images], true * _PAIR + labels[with_truth[images]])
        is_true, is_tagged = truth[np.ix_(with_truth, class_numbers)], tagged[with_truth]
        wrong = with_truth[(is_true != is_tagged).any(axis=1)]
        sample(self.wrong, wrong, np.zeros(len(wrong), np.int64))
        for samples, mask in ((self.wrong_tags, is_tagged & ~is_true), (self.misses, is_true & ~is_tagged)):
            images, columns = np.nonzero(mask)
            sample(samples, with_truth[images], class_numbers[columns])

    def _truth_mask(self, rows: pa.Table) -> BoolArray:
        """Return a (rows, names) mask of true labels, all False for a row without a truth. New labels join `names`."""
        lists = self.ground_truth.of(rows)
        encoded = lists.flatten().dictionary_encode()
        numbers = np.array([self._true_number(label) for label in encoded.dictionary.to_pylist()], np.int64)
        mask = np.zeros((len(rows), len(self.names)), bool)
        mask[pc.list_parent_indices(lists).to_numpy(), numbers[encoded.indices.to_numpy()]] = True
        mask[:, 0] = lists.value_lengths().fill_null(-1).to_numpy() == 0
        return mask

    def _true_number(self, label: str) -> int:
        too_many = label not in self._numbers and len(self.names) > len(self.classes) + _MOST_FOREIGN_LABELS
        return self._number(OTHER if too_many and fold(label) not in self._folded_classes else label)

    def _number(self, name: str | None) -> int:
        if name not in self._numbers:
            self._numbers[name] = len(self.names)
            self.names.append(name)
        return self._numbers[name]
