"""The examples of a training: which rows of which indexes, and what their sources and the label log say of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.labels.importing import Pictures
from fuzzydist.labels.log import KEYWORDS, LabelLog
from fuzzydist.labels.verdicts import Verdict
from fuzzydist.models.files import read_file
from fuzzydist.sources.labels.files import LabelRow, forget_links, spellings
from fuzzydist.sources.videos.keys import split_frame
from fuzzydist.storage.base import digest
from fuzzydist.tables.features import KeySet, described_digests
from fuzzydist.tables.locations import paths
from fuzzydist.tables.shards import Shard

MOST_CORRECTIONS_PER_FILE = 5000  # a model copies its corrections' descriptors, and this bounds the copy


class Index(Protocol):
    """An index, or for a dry run what it would hold."""

    @property
    def location(self) -> str: ...

    @property
    def recipe(self) -> Recipe: ...

    def scan(self, columns: Sequence[str]) -> Iterator[tuple[Shard, pa.Table]]: ...

    def count_readable(self) -> int: ...

    def lost_labels(self) -> set[str]: ...


@dataclass(frozen=True, slots=True)
class Example:
    """One picture, however many files hold it, and the row that has its descriptors."""

    digest: str
    shard: Shard
    row: int
    group: str | None = None  # the user's name for images that must be held out together
    verdict: Verdict = Verdict()  # noqa: RUF009 (it is a tuple)
    model_labelled: bool = False  # whether its labels are the teacher's, but for any answers
    is_correction: bool = False  # if so, it stays an example when its image is gone
    asked: tuple[str, ...] = ()  # the classes whose answers were to questions of ours
    clip: str | None = None  # shared by the frames of a video that has its labels from the source
    has_keywords: bool = False  # whether any of its labels is a keyword of the library

    @property
    def labels(self) -> frozenset[str]:
        return self.verdict.labels


@dataclass
class Images:
    """Where the descriptors of the labelled pictures are. Each dictionary is by digest."""

    from_source: dict[str, Example] = field(default_factory=dict)  # with the labels that their source gives them
    in_examples: dict[str, Example] = field(default_factory=dict)  # in the index of the examples, and not gone
    gone_examples: dict[str, Example] = field(default_factory=dict)
    in_collection: dict[str, Example] = field(default_factory=dict)  # in another index, gone or not
    kept: dict[str, Example] = field(default_factory=dict)  # the model's copies of corrected images
    taught: dict[str, Example] = field(default_factory=dict)  # its copies of those that the teacher has seen
    unreadable: int = 0  # images with source labels

    def without_source_labels(self, digests: Collection[str]) -> "Images":
        """These pictures can still get labels from the log."""
        unlabelled = {key: replace(self.from_source[key], verdict=Verdict(), clip=None) for key in digests}
        kept = {key: example for key, example in self.from_source.items() if key not in unlabelled}
        return replace(self, from_source=kept, in_examples=self.in_examples | unlabelled)


def scan_described(index: Index, columns: Sequence[str]) -> Iterator[tuple[Shard, pa.Table]]:
    """Yield each shard's rows, with a `digest` only in those that have descriptors."""
    for shard, rows in index.scan([*columns, "error"]):
        yield shard, rows.set_column(columns.index("digest"), "digest", described_digests(rows))


def find_images(indexes: Sequence[Index], log: LabelLog, *, source_labels: bool, has_examples: bool) -> Images:
    """Find the rows of the log's images. If the first index `has_examples`, it may give `source_labels` too."""
    images, logged, verdict = Images(), KeySet(log.images), cache(_whole_set)
    frames: dict[str, set[str]] = defaultdict(set)  # the digests of each video with source labels
    for number, index in enumerate(indexes):
        labelled = source_labels and number == 0
        columns = ["digest", "group", "gone_at", "source_labels", "none_of_these", "uri"]
        for shard, keys in scan_described(index, columns) if labelled or log.images else ():
            is_gone, is_logged = keys["gone_at"].is_valid().to_numpy(), logged.has(keys["digest"])
            has_labels = pc.fill_null(pc.list_value_length(keys["source_labels"]), 0).to_numpy() > 0
            has_labels = (has_labels | keys["none_of_these"].is_valid().to_numpy()) & ~is_gone & labelled
            rows = np.flatnonzero(is_logged | has_labels)
            cells = (keys[name].take(rows).to_pylist() for name in ("digest", "group", "source_labels", "uri"))
            for row, key, group, labels, uri in zip(rows.tolist(), *cells, strict=True):
                if key is None:
                    images.unreadable += 1
                elif has_labels[row]:  # identical files are one example, with all their labels
                    first = images.from_source.get(key) or Example(key, shard, row)
                    group = min(filter(None, (first.group, group)), default=None)
                    joined = verdict(first.labels.union(labels))
                    images.from_source[key] = Example(key, first.shard, first.row, group, joined)
                    if frame := split_frame(uri):
                        frames[frame[0]].add(key)
                elif number == 0 and has_examples:
                    found = images.gone_examples if is_gone[row] else images.in_examples
                    found.setdefault(key, Example(key, shard, row, group))
                elif key not in images.in_collection or not is_gone[row]:
                    images.in_collection[key] = Example(key, shard, row, group)
    return _with_clips(images, frames)


def _with_clips(images: Images, frames: Mapping[str, set[str]]) -> Images:
    """A clip is named by its content, so that moving it changes nothing. Its frames are held out together.

    A frame that clips with different labels share, such as a title, shows none of them.
    """
    clips = {digest(" ".join(sorted(keys)).encode()): keys for keys in frames.values()}
    shared = set[str]()
    for clip, keys in sorted(clips.items()):
        fewest = min(len(images.from_source[key].labels) for key in keys)
        for key in keys:
            example = images.from_source[key]
            images.from_source[key] = replace(example, clip=clip, group=example.group or clip)
            shared.update([key] if len(example.labels) > fewest else [])
    return images.without_source_labels(shared) if shared else images


def settle_clips(images: Images, log: LabelLog, earlier: Mapping[str, Verdict]) -> tuple[Images, set[str]]:
    """Of the clips that a model has learnt from, keep the frames that it chose. Return the new clips too."""
    frames = [example for example in images.from_source.values() if example.clip and example.digest not in log.images]
    chosen = {
        each.digest for each in frames if each.digest in earlier and _has_a_label_of(earlier[each.digest], each, log)
    }
    known = {each.clip for each in frames if each.digest in chosen}
    idle = [each.digest for each in frames if each.clip in known and each.digest not in chosen]
    new = {each.clip for each in frames if each.clip and each.clip not in known}
    return images.without_source_labels(idle) if idle else images, new


def _has_a_label_of(earlier: Verdict, example: Example, log: LabelLog) -> bool:
    return earlier.labels == example.labels or not log.names(earlier.labels).isdisjoint(log.names(example.labels))


def label_examples(images: Images, log: LabelLog) -> list[Example]:
    """Return the examples in the order of their digests, which depends on neither paths nor shards."""
    sizes = Counter({file: len(rows) for file, rows in log.rows.items()})
    examples = []
    for key in sorted({*images.from_source, *log.images, *(log.taught.keys() & images.taught.keys())}):
        from_source, standing = images.from_source.get(key), log.standing(key)
        if from_source and not (standing or log.renamed):
            examples.append(from_source)
            continue
        among_examples = from_source or images.in_examples.get(key)
        elsewhere = images.in_collection.get(key) or images.kept.get(key) or images.taught.get(key)
        is_by_person = any(entry.by == "person" for entry in standing)
        is_small = any(sizes[entry.file or ""] <= MOST_CORRECTIONS_PER_FILE for entry in standing)
        if not (found := among_examples or elsewhere or (images.gone_examples.get(key) if is_by_person else None)):
            continue
        taught = log.taught.get(key) if key in images.taught and not from_source else None
        otherwise = from_source or taught
        if (verdict := log.verdict(key, otherwise.labels if otherwise else None)) == Verdict():
            continue
        examples.append(
            replace(
                found,
                group=log.group(key) or found.group,
                verdict=verdict,
                model_labelled=taught is not None and all(entry.class_name for entry in standing),
                is_correction=is_by_person or (is_small and not among_examples),
                asked=tuple(entry.class_name for entry in standing if entry.is_asked and entry.class_name),
                has_keywords=any(entry.file == KEYWORDS for entry in standing),
            )
        )
    return examples


def within_classes(examples: Sequence[Example], classes: Collection[str]) -> list[Example]:
    """Keep only what is said of these classes. An example that loses all of its labels is left out.

    If they were the teacher's, it becomes "none of these" instead: the teacher was asked about every word.
    """
    wanted = frozenset(classes)

    def narrowed(example: Example) -> Example | None:
        before = example.verdict
        if before.labels <= wanted and before.answered <= wanted:
            return example
        verdict = before.within(wanted)
        if before.labels and not verdict.labels and not example.model_labelled:
            verdict = verdict._replace(is_complete=False)
        return replace(example, verdict=verdict) if verdict.is_complete or verdict.answered else None

    return list(filter(None, map(narrowed, examples)))


def find_pictures(indexes: Sequence[Index], rows: Sequence[LabelRow], *, has_examples: bool = False) -> Pictures:
    """Look up the images that rows of a label file name. Examples are in the first index, if it `has_examples`."""
    keys = {row.path: spellings(row.path) for row in rows}
    forget_links()
    parts = (part for index in indexes for _, part in index.scan(paths.COLUMNS))
    found = paths.rows_by_path(parts, set().union(*keys.values()))
    by_path = {path: found[key]["digest"] for path, each in keys.items() for key in sorted(each) if key in found}
    digests = find_by_digest(indexes, {row.digest for row in rows if row.digest})
    present = {key for key, row in found.items() if row["uri"] == key and not row["gone_at"]}
    vacated = {path for path in by_path if present.isdisjoint(keys[path])}
    lost = {row.path for row in rows if row.digest not in (None, by_path.get(row.path)) and row.digest not in digests}
    replaced = {path: key for path in lost - vacated if (key := by_path.get(path))}
    examples = find_by_digest(indexes[:1], set(replaced.values()) if has_examples else ())
    where = " or ".join(index.location for index in indexes)
    return Pictures(by_path, digests, where, vacated, {path: key in examples for path, key in replaced.items()})


def find_by_digest(indexes: Sequence[Index], digests: Collection[str]) -> dict[str, Example]:
    """Return a row for each of these images that an index has, without labels. One that is not gone is preferred."""
    wanted, present, gone = KeySet(digests), dict[str, Example](), dict[str, Example]()
    for index in indexes if digests else ():
        for shard, keys in scan_described(index, ["digest", "group", "gone_at"]):
            rows = np.flatnonzero(wanted.has(keys["digest"]))
            for row, key in zip(rows.tolist(), keys.take(rows).to_pylist(), strict=True):
                example = Example(key["digest"], shard, row, key["group"])
                (gone if key["gone_at"] else present).setdefault(example.digest, example)
    return gone | present


def stored_examples(model: str, files: Sequence[str]) -> dict[str, Example]:
    """Return, by digest and without labels, the images of which a model has copies in these files."""
    found: dict[str, Example] = {}
    for file in files:
        data = read_file(model, file)
        keys = pq.ParquetFile(pa.BufferReader(data)).read(["digest", "group"], use_threads=False).to_pylist()
        shard = Shard(model, file, len(data), len(keys), len(keys))
        found |= {key["digest"]: Example(key["digest"], shard, row, key["group"]) for row, key in enumerate(keys)}
    return found


def _whole_set(labels: frozenset[str]) -> Verdict:
    return Verdict(labels, is_complete=True)
