"""The labelled examples of a training: which rows of which indexes, with which labels."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fuzzydist.models.files import read_file
from fuzzydist.models.teaching import Teaching
from fuzzydist.sources.labels.files import LabelFiles, Statement
from fuzzydist.sources.listing import Record
from fuzzydist.tables.features import KeySet
from fuzzydist.tables.moves.records import GoneRows, digests_of_old_keys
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


@dataclass(frozen=True)
class EarlierImages:
    """What a model remembers of the images that its label files have named."""

    model: str = ""  # its location
    digests: Mapping[str, str] = field(default_factory=dict)  # by the path in a label file
    copies: Mapping[str, str] = field(default_factory=dict)  # by digest, the model's file with the image's row
    labels: Mapping[str, Collection[str]] = field(default_factory=dict)  # by digest


def find_examples(
    indexes: Sequence[Table], files: LabelFiles, *, source_labels: bool, earlier: EarlierImages | None = None
) -> list[Example]:
    """Return the examples in the order of their digests, which depends on neither paths nor shards.

    An image that is gone has no source labels. A stated path that holds no image stands for the one that it held last.
    """
    earlier, unmatched = earlier or EarlierImages(), set(files.uris())
    stated, states_any = KeySet(unmatched), bool(unmatched)
    reused_paths = _reused_paths(indexes, files, stated, earlier)
    examples: dict[str, Example] = {}
    displaced: list[Example] = []  # stated images that are no longer at their paths
    label_sets: dict[frozenset[str], frozenset[str]] = {}
    unreadable, left_out = 0, set[str]()
    for number, index in enumerate(indexes):
        labelled = source_labels and number == 0
        if not (labelled or states_any):
            continue
        for shard, row, key in _rows(index, stated, labelled=labelled):
            statement = None if key["uri"] in reused_paths else files.about(key["uri"])
            if statement:
                unmatched.discard(key["uri"])
            elif not (labelled and (key["source_labels"] or key["none_of_these"] is not None)):
                continue
            if key["digest"] is None:
                unreadable += not key["is_gone"]
                continue
            labels = statement.labels if statement else frozenset(key["source_labels"])
            group = (statement.group if statement else None) or key["group"]
            example = Example(key["digest"], label_sets.setdefault(labels, labels), shard, row, statement, group)
            if not key["is_gone"]:
                _add(examples, example)
            elif statement:
                displaced.append(example)
            else:
                left_out.add(example.digest)
    for example in _followed(indexes, files, displaced, unmatched, earlier):
        _add(examples, example, is_displaced=True)
    files.report_unmatched(" or ".join(index.location for index in indexes))
    if unreadable:
        log.warning(
            "%d labelled images could not be read, and are left out. `status` on the index says why.", unreadable
        )
    if count := len(left_out - examples.keys()):
        log.info("%d labelled images of %s are gone from their source, and are left out.", count, indexes[0].location)
    return [examples[key] for key in sorted(examples)]


def _rows(index: Table, stated: KeySet, *, labelled: bool) -> Iterator[tuple[Shard, int, Record]]:
    """Yield the place and keys of the rows that are `stated`, and with `labelled` of those with source labels."""
    gone = GoneRows(index)
    for shard, keys in index.scan(["uri", "source", "digest", "source_labels", "group", "none_of_these"]):
        wanted = stated.has(keys["uri"])
        if labelled:
            wanted |= pc.fill_null(pc.list_value_length(keys["source_labels"]), 0).to_numpy() > 0
            wanted |= keys["none_of_these"].is_valid().to_numpy()
        rows = np.flatnonzero(wanted)
        chosen = keys.take(rows)
        chosen = chosen.append_column("is_gone", pa.array(gone.among(chosen))).drop_columns(["source"])
        yield from ((shard, row, key) for row, key in zip(rows.tolist(), chosen.to_pylist(), strict=True))


def _reused_paths(indexes: Sequence[Table], files: LabelFiles, stated: KeySet, earlier: EarlierImages) -> set[str]:
    """Return the stated paths that now hold another image, while the one that they named lies elsewhere, unnamed.

    If the label has changed too, it is taken to be the new image's.
    """
    if not earlier.digests:
        return set()
    changed, named = dict[str, str](), set[str]()
    for _, _, key in (row for index in indexes for row in _rows(index, stated, labelled=False)):
        if not key["is_gone"] and (statement := files.about(key["uri"])):
            named.add(key["digest"])
            old = earlier.digests.get(key["uri"])
            if old and old != key["digest"] and statement.labels == frozenset(earlier.labels[old]):
                changed[key["uri"]] = old
    elsewhere, _ = _present_and_gone(indexes, set(changed.values()) - named)
    reused = {uri for uri, old in changed.items() if old in elsewhere}
    if reused:
        text = "%d labelled paths, such as %s, now hold other images. Their labels stay with the earlier images."
        log.warning(text, len(reused), min(reused))
    return reused


def _followed(
    indexes: Sequence[Table], files: LabelFiles, displaced: list[Example], unmatched: set[str], earlier: EarlierImages
) -> list[Example]:
    """Return the examples of the `displaced` rows and the `unmatched` keys, with the rows that their bytes have now."""
    digests = {uri: earlier.digests[uri] for uri in unmatched if uri in earlier.digests}
    for index in indexes if unmatched else ():
        digests = digests_of_old_keys(index.location, unmatched) | digests
    wanted = {*digests.values(), *(example.digest for example in displaced)}
    present, gone = _present_and_gone(indexes, wanted)
    # The first index holds the examples, and one that is gone counts no more than after a prune.
    rows = {key: each for key, each in gone.items() if each.shard.table != indexes[0].location} | present
    for file in {earlier.copies[key] for key in wanted if key not in rows and key in earlier.copies}:
        rows = {example.digest: example for example in _stored_examples(earlier.model, file)} | rows
    followed = [replace(each, shard=at.shard, row=at.row) for each in displaced if (at := rows.get(each.digest))]
    if left_out := len(displaced) - len(followed):
        log.warning("%d images that the label files name are gone from their source, and are left out.", left_out)
    for uri, key in sorted(digests.items()):
        if (found := rows.get(key)) and (statement := files.about(uri)):
            group = statement.group or found.group
            followed.append(replace(found, labels=statement.labels, statement=statement, group=group))
    joined: dict[str, Example] = {}
    for example in followed:
        _add(joined, example)
    return list(joined.values())


def find_by_digest(indexes: Sequence[Table], digests: Collection[str]) -> dict[str, Example]:
    """Return a row for each of these images that an index has, without labels. One that is not gone is preferred."""
    present, gone = _present_and_gone(indexes, digests)
    return gone | present


def _present_and_gone(
    indexes: Sequence[Table], digests: Collection[str]
) -> tuple[dict[str, Example], dict[str, Example]]:
    wanted, present, others = KeySet(digests), dict[str, Example](), dict[str, Example]()
    for index in indexes if digests else ():
        gone = GoneRows(index)
        for shard, keys in index.scan(["digest", "group", *(["uri", "source"] if gone else [])]):
            rows = np.flatnonzero(wanted.has(keys["digest"]))
            chosen = keys.take(rows)
            for row, key, is_gone in zip(rows.tolist(), chosen.to_pylist(), gone.among(chosen), strict=True):
                example = Example(key["digest"], frozenset(), shard, row, None, key["group"])
                (others if is_gone else present).setdefault(example.digest, example)
    return present, others


def teacher_examples(location: str, teaching: Teaching, by_people: Sequence[Example]) -> list[Example]:
    """Return the images that a model's teacher has labelled and no person has. Their rows are in the model's folder."""
    labels, taken = teaching.load_labels(location), {example.digest for example in by_people}
    return [
        replace(example, labels=frozenset(labels[example.digest]), model_labelled=True)
        for example in _stored_examples(location, teaching.rows)
        if example.digest in labels and example.digest not in taken
    ]


def _stored_examples(location: str, file: str) -> list[Example]:
    """Return the images of one of a model's files of rows, without labels."""
    data = read_file(location, file)
    keys = pq.ParquetFile(pa.BufferReader(data)).read(["digest", "group"], use_threads=False).to_pylist()
    shard = Shard(location, file, len(data), len(keys), len(keys))
    return [Example(key["digest"], frozenset(), shard, row, None, key["group"]) for row, key in enumerate(keys)]


def _add(examples: dict[str, Example], new: Example, *, is_displaced: bool = False) -> None:
    """Join identical files. A later label file wins, and any wins over a folder. On a tie, all labels count.

    But within one file, what is said of an image's present path wins over what is said of an earlier one.
    """
    if (old := examples.get(new.digest)) is None:
        examples[new.digest] = new
        return
    file_numbers = [example.statement.file_number if example.statement else -1 for example in (old, new)]
    if file_numbers[0] != file_numbers[1] or is_displaced:
        winner = old if file_numbers[0] >= file_numbers[1] else new
    else:
        first = new if old.statement and new.statement and new.statement.path < old.statement.path else old
        winner = replace(first, labels=old.labels | new.labels)
    examples[new.digest] = replace(winner, group=min(filter(None, (old.group, new.group)), default=None))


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
