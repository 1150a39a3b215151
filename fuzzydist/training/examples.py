"""The labelled examples of a training: which rows of which indexes, with which labels."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fuzzydist.models.files import read_file
from fuzzydist.models.teaching import Teaching
from fuzzydist.sources.labels.files import LabelFiles, Statement
from fuzzydist.tables.shards import Shard
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Example:
    """One picture, however many files hold it. With no labels, it is an example of "none of these"."""

    digest: str
    labels: frozenset[str]
    shard: Shard
    row: int
    statement: Statement | None  # None when its labels are those of its source
    group: str | None = None  # the user's name for images that must be held out together
    model_labelled: bool = False  # whether its labels are the teacher's


def find_examples(indexes: Sequence[Table], files: LabelFiles, *, source_labels: bool) -> list[Example]:
    """Return the examples in the order of their digests, which depends on neither paths nor shards."""
    stated = pa.array(files.uris(), pa.string())
    examples: dict[str, Example] = {}
    label_sets: dict[frozenset[str], frozenset[str]] = {}
    unreadable = 0
    for number, index in enumerate(indexes):
        labelled = source_labels and number == 0
        if not (labelled or len(stated)):
            continue
        for shard, keys in index.scan(["uri", "digest", "source_labels", "group", "none_of_these"]):
            wanted = pc.is_in(keys["uri"], stated)
            if labelled:
                wanted = pc.or_(wanted, pc.fill_null(pc.greater(pc.list_value_length(keys["source_labels"]), 0), False))
                wanted = pc.or_(wanted, pc.is_valid(keys["none_of_these"]))
            rows = pc.indices_nonzero(wanted)
            for row, key in zip(rows.to_pylist(), keys.take(rows).to_pylist(), strict=True):
                statement = files.about(key["uri"])
                if key["digest"] is None:
                    unreadable += 1
                    continue
                labels = statement.labels if statement else frozenset(key["source_labels"])
                group = (statement.group if statement else None) or key["group"]
                example = Example(key["digest"], label_sets.setdefault(labels, labels), shard, row, statement, group)
                duplicate = examples.get(example.digest)
                examples[example.digest] = _joined(duplicate, example) if duplicate else example
    files.report_unmatched(" or ".join(index.location for index in indexes))
    if unreadable:
        log.warning(
            "%d labelled images could not be read, and are left out. `status` on the index says why.", unreadable
        )
    return [examples[key] for key in sorted(examples)]


def find_by_digest(indexes: Sequence[Table], digests: Collection[str]) -> dict[str, Example]:
    """Return a row for each of these images that an index has, without labels."""
    wanted, found = pa.array(list(digests), pa.string()), dict[str, Example]()
    for index in indexes if digests else ():
        for shard, keys in index.scan(["digest", "group"]):
            rows = pc.indices_nonzero(pc.is_in(keys["digest"], wanted))
            for row, key in zip(rows.to_pylist(), keys.take(rows).to_pylist(), strict=True):
                found.setdefault(key["digest"], Example(key["digest"], frozenset(), shard, row, None, key["group"]))
    return found


def teacher_examples(location: str, teaching: Teaching, by_people: Sequence[Example]) -> list[Example]:
    """Return the images that a model's teacher has labelled and no person has. Their rows are in the model's folder."""
    labels, taken = teaching.load_labels(location), {example.digest for example in by_people}
    data = read_file(location, teaching.rows)
    keys = pq.ParquetFile(pa.BufferReader(data)).read(["digest", "group"], use_threads=False).to_pylist()
    shard = Shard(location, teaching.rows, len(data), len(keys), len(keys))
    return [
        Example(key["digest"], frozenset(labels[key["digest"]]), shard, row, None, key["group"], model_labelled=True)
        for row, key in enumerate(keys)
        if key["digest"] in labels and key["digest"] not in taken
    ]


def _joined(one: Example, other: Example) -> Example:
    """Join two identical files. A later label file wins, and any wins over a folder. On a tie, all labels count."""
    file_numbers = [example.statement.file_number if example.statement else -1 for example in (one, other)]
    group = min(filter(None, (one.group, other.group)), default=None)
    if file_numbers[0] != file_numbers[1]:
        return replace(one if file_numbers[0] > file_numbers[1] else other, group=group)
    first = other if one.statement and other.statement and other.statement.path < one.statement.path else one
    return replace(first, labels=one.labels | other.labels, group=group)


def within_classes(examples: Sequence[Example], classes: Collection[str]) -> list[Example]:
    """Keep only the labels that are classes. An example that loses all of its labels is left out.

    If they were the teacher's, it becomes "none of these" instead: the teacher was asked about every word.
    """
    wanted = frozenset(classes)
    return [
        example if example.labels <= wanted else replace(example, labels=example.labels & wanted)
        for example in examples
        if not example.labels or example.labels & wanted or example.model_labelled
    ]
