"""Counting the tags of two sides, and those that each class gains and loses between them."""

import heapq
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import IntArray
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.labels.verdicts import Verdict, personal_tags
from fuzzydist.models.model import Model
from fuzzydist.report.columns import value_counts
from fuzzydist.report.diffs.sides import Night
from fuzzydist.sources.listing import STRINGS
from fuzzydist.storage.regrouping import slices
from fuzzydist.storage.scratch import scratch
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.changes import reading_version, shards_at
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, features_of
from fuzzydist.tables.results import scored_columns
from fuzzydist.tables.shards import Shard, read_shard, read_shard_rows

_KEPT = 200  # images for each class that has gained or lost them
_TAGS = pa.schema({"uri": pa.string(), "labels": STRINGS})
_DIFFERENT = """
    SELECT uri, o.labels AS before, n.labels AS after FROM earlier o JOIN later n USING (uri)
    WHERE list_sort(o.labels) != list_sort(n.labels)
"""
_SHARED = "SELECT count(*) FROM earlier JOIN later USING (uri)"


class ChangedImage(NamedTuple):
    order: int  # a hash, so that the kept images are a sample
    uri: str
    before: list[str]
    after: list[str]


@dataclass
class SideCounts:
    images: int = 0  # that were scored
    failed: int = 0
    unknown: int = 0
    unsure: int = 0
    tags: Counter[str] = field(default_factory=Counter)

    def add(self, scored: pa.Table) -> None:
        self.images += len(scored)
        self.unknown += pc.sum(pc.equal(pc.list_value_length(scored["labels"]), 0), min_count=0).as_py()
        self.unsure += pc.sum(pc.greater(pc.list_value_length(scored["unsure"]), 0), min_count=0).as_py()
        self.tags.update(value_counts(pc.list_flatten(scored["labels"])))


class TagChanges:
    """Classes are counted under their latest names, so that a renaming changes no tag."""

    def __init__(self, renamed: Mapping[str, str]) -> None:
        self.renamed, self.sides = renamed, (SideCounts(), SideCounts())
        self.shared = self.changed = 0  # the images that both sides have scored, and those of them with other tags
        self.counts = {"gained": Counter[str](), "lost": Counter[str]()}
        self.samples: dict[tuple[str, str], list[ChangedImage]] = defaultdict(list)  # by class, and "gained" or "lost"

    def add_pairs(self, pairs: pa.Table) -> None:
        """Count images that have the columns `uri`, `before` and `after`."""
        for uri, *lists in zip(*(pairs[name].to_pylist() for name in ("uri", "before", "after")), strict=True):
            before, after = ({self.renamed.get(name, name) for name in each} for each in lists)
            self.changed += before != after
            for way, names in (("gained", after - before), ("lost", before - after)):
                for name in names:
                    self.counts[way][name] += 1
                    sample, image = self.samples[name, way], ChangedImage(zlib.crc32(uri.encode()), uri, *lists)
                    (heapq.heappush if len(sample) < _KEPT else heapq.heappushpop)(sample, image)

    def tags(self, side: int) -> Counter[str]:
        counts = Counter[str]()
        for name, count in self.sides[side].tags.items():
            counts[self.renamed.get(name, name)] += count
        return counts

    def add_nights(self, before: Night, after: Night) -> None:
        with scratch() as space:
            for name, night, counts in zip(("earlier", "later"), (before, after), self.sides, strict=True):
                with reading_version(night.table, night.version):
                    space.put(name, _TAGS, _scored_rows(night, counts))
            [(self.shared,)] = space.fetch(_SHARED)
            space.derive("different", _DIFFERENT)
            for pairs in space.read("different"):
                self.add_pairs(pairs)

    def add_tagged(self, before: pa.Table, after: pa.Table) -> None:
        """Count what `tag_with_both` has returned."""
        for counts, rows in zip(self.sides, (before, after), strict=True):
            counts.add(rows)
        self.shared += len(before)
        self.add_pairs(pa.table({"uri": before["uri"], "before": before["labels"], "after": after["labels"]}))


def _scored_rows(night: Night, counts: SideCounts) -> Iterator[pa.Table]:
    columns = ["uri", "labels", "unsure", "error_kind", "gone_at"]
    for rows in map_ahead(lambda shard: read_shard(shard, columns), shards_at(night.table, night.version), 4):
        present = rows.filter(rows["gone_at"].is_null())
        scored = present.filter(present["error_kind"].is_null())
        counts.failed += len(present) - len(scored)
        counts.add(scored)
        yield scored.select(_TAGS.names).cast(_TAGS)


_loaded: dict[str, tuple[Scorer, dict[str, Verdict]]] = {}  # a worker loads the two models only once


def tag_with_both(models: tuple[Model, Model], part: tuple[Shard, IntArray]) -> list[pa.Table]:
    """Return `uri`, `labels` and `unsure` of some rows of an index, as `classify` would give them with each model."""
    for key in _loaded.keys() - {model.id for model in models}:
        del _loaded[key]
    _loaded.update({each.id: (each.scorer(), each.read_verdicts()) for each in models if each.id not in _loaded})
    (shard, numbers), empty = part, pa.schema([*_TAGS, ("unsure", STRINGS)]).empty_table()
    tables = [[empty], [empty]]
    columns = ["uri", "digest", "error", *DESCRIPTOR_COLUMNS]
    for group in read_shard_rows(shard, numbers, columns):
        for rows in slices(group.filter(group["error"].is_null()), Scorer.batch_images):
            features = features_of(rows, models[0].recipe)
            for model, parts in zip(models, tables, strict=True):
                (scorer, verdicts), classes = _loaded[model.id], list(model.classes)
                said = personal_tags(verdicts, rows["digest"].to_pylist(), classes)
                scored = scored_columns(scorer(features), classes, model.ranking, said)
                parts.append(pa.table([rows["uri"], scored["labels"], scored["unsure"]], schema=empty.schema))
    return list(map(pa.concat_tables, tables))
