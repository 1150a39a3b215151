"""One row for each video, from the result rows of its frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from fuzzydist.fuzzy.ranking import rank
from fuzzydist.fuzzy.scorer import Scores
from fuzzydist.options import RankingOptions
from fuzzydist.sources.videos.keys import are_of_videos, split_frame
from fuzzydist.tables.changes import CHANGES
from fuzzydist.tables.results import PersonalTags, scored_records
from fuzzydist.tables.schema import RESULTS
from fuzzydist.tables.shards import Shard, read_shard
from fuzzydist.tables.table import Table

TIMES = pa.field("times", pa.map_(pa.string(), pa.float64()))  # by tag or unsure class, the second of its best frame
VIDEOS, VIDEO_CHANGES = RESULTS.append(TIMES), CHANGES.append(TIMES)
_OF_FILE = ("source", "id", "version", "source_labels", "group", "model", "gone_at")
_LISTS = ("labels", "unsure", "possible", "model_labels")
_READ = ["uri", "error", "error_kind", "tagged_by", "scores", *_OF_FILE, *_LISTS]

Row = dict[str, Any]


@dataclass
class _Video:
    row: Row
    scores: dict[str, float] = field(default_factory=dict)  # each class's highest
    # For each list column: the classes that any frame has in it, each with the score and the time of its best frame.
    best: dict[str, dict[str, tuple[float, float]]] = field(default_factory=lambda: {name: {} for name in _LISTS})
    by_person: bool = False

    def add(self, row: Row, time: float | None) -> None:
        if row["error"]:
            if time is None or not self.row.get("error"):
                self.row |= {name: row[name] for name in ("error", "error_kind")}
            return
        self.by_person |= row["tagged_by"] == "person"
        self.row["model"], scores = row["model"], row["scores"]
        self.scores |= {name: score for name, score in scores.items() if score >= self.scores.get(name, 0)}
        lists = row | {"model_labels": row["labels"] if row["model_labels"] is None else row["model_labels"]}
        for column, best in self.best.items():
            for name in lists[column] or ():
                best[name] = max(best.get(name, (-1, 0)), (scores[name], -(time or 0)))  # of equal ones, the first

    def merged(self) -> Row:
        if not self.scores:
            return self.row
        classes = sorted(self.scores)
        scores = np.array([[self.scores[name] for name in classes]])
        tagged, unsure, possible, own = (np.array([[name in self.best[key] for name in classes]]) for key in _LISTS)
        weights = np.where(possible, np.maximum(scores, 1e-30), 0)
        confidences = weights / (weights.sum() or 1)
        scored = Scores(scores, confidences, rank(confidences, scores), own, unsure & ~tagged)
        said = PersonalTags(tagged | own, tagged) if self.by_person else None
        [record] = scored_records(scored, classes, RankingOptions(), said)
        best = self.best["unsure"] | self.best["labels"]
        return self.row | record | {"times": {name: abs(best[name][1]) for name in record["labels"] + record["unsure"]}}


def has_videos(shards: Iterable[Shard]) -> bool:
    return any(are_of_videos(read_shard(shard, ["uri", "error"])).any() for shard in shards)


def video_rows(table: Table, shards: Sequence[Shard], *, gone: bool = False) -> pa.Table:
    """A video has every tag that any of its frames has. With `gone`, those without a frame left are included."""
    videos: dict[tuple[str, bool], _Video] = {}  # by file, and by whether these frames are gone
    for shard in shards:
        for rows in table.row_groups(shard, np.flatnonzero(are_of_videos(read_shard(shard, ["uri", "error"]))), _READ):
            for row in rows.to_pylist(maps_as_pydicts="strict"):
                uri, time = split_frame(row["uri"]) or (row["uri"], None)
                if (key := (uri, row["gone_at"] is not None)) not in videos:
                    videos[key] = _Video({name: row[name] for name in _OF_FILE} | {"uri": uri})
                videos[key].add(row, time)
    kept = [key for key in sorted(videos) if not key[1] or (gone and (key[0], False) not in videos)]
    return pa.Table.from_pylist([videos[key].merged() for key in kept], VIDEOS)


def changed_videos(earlier: pa.Table, later: pa.Table) -> pa.Table:
    """Compare two results of `video_rows`, as `changed_rows` compares images."""

    def state(row: Row) -> tuple[object, ...]:
        return row["label"], sorted(row["labels"] or ()), row["error"] is None

    before, changes = {row["uri"]: row for row in earlier.to_pylist()}, []
    for row in later.to_pylist():
        if (old := before.pop(row["uri"], None)) is None or state(old) != state(row):
            changes.append(row | _previous(old) | {"change": "changed" if old else "new"})
    for old in before.values():
        changes.append({name: old[name] for name in ("uri", "source", "id")} | _previous(old) | {"change": "removed"})
    return pa.Table.from_pylist(changes, VIDEO_CHANGES)


def file_rows(results: Table, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yield the rows of the images that are not gone, and then one for each such video."""
    for rows in results.scan_present(list(dict.fromkeys([*columns, "uri", "error"]))):
        yield rows.filter(~are_of_videos(rows)).select(columns)
    yield video_rows(results, results.shards()).select(columns)


def _previous(row: Row | None) -> Row:
    return {"previous_label": row["label"], "previous_labels": row["labels"]} if row else {}
