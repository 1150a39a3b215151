"""What each job returns. `to_dict` is what `--json` prints."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa

from fuzzydist.sources.source import Source
from fuzzydist.summary import Summary, class_grid, counts
from fuzzydist.tables.table import Table


@dataclass
class Tally:
    """What has been committed."""

    processed: int = 0
    updated: int = 0
    removed: int = 0
    overtaken: int = 0  # changes that another writer got in the way of
    overtaken_uris: list[str] = field(default_factory=list)  # the images that those would have read again
    missing: list[str] = field(default_factory=list)  # examples of files that were listed, but not found
    bytes_rewritten: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    labels: Counter[str | None] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass(frozen=True, repr=False)
class TableSummary(Summary):
    """The outcome of `index` or `classify`: `seen` = `processed` + `failed` + `skipped`."""

    location: str
    version: int  # of the table, after the run
    seen: int
    processed: int
    failed: int  # in this run
    skipped: int  # done before, or failed for good before
    updated: int  # of those skipped, the rows that got new labels, a new id or a new source
    removed: int
    passed_over: int  # hidden files and folders, and files of other kinds
    failures: dict[str, int]  # in this run, by `error_kind`
    good_rows: int  # in the whole table
    bytes_rewritten: int
    seconds: float
    model: str | None
    unknown: int  # of those processed
    classes: dict[str, int]  # how many of those processed have each class as their `label`
    unknown_share: float | None = None  # of those processed; None when nothing was scored
    class_shares: dict[str, float] = field(default_factory=dict)
    drift: list[str] = field(default_factory=list)  # in `run`: the shares that are far from earlier runs'

    @classmethod
    def of(
        cls,
        tally: Tally,
        table: Table,
        source: Source,
        seen: int,
        good_rows: int,
        model: str | None,
        seconds: float,
    ) -> Self:
        failed = tally.failures.total()
        classes = {name: count for name, count in tally.labels.most_common() if name is not None}
        return cls(
            location=table.location,
            version=table.version,
            seen=seen,
            processed=tally.processed,
            failed=failed,
            skipped=max(seen - tally.processed - failed, 0),
            updated=tally.updated,
            removed=tally.removed,
            passed_over=source.passed_over,
            failures=dict(tally.failures.most_common()),
            good_rows=good_rows,
            bytes_rewritten=tally.bytes_rewritten,
            seconds=round(seconds, 2),
            model=model,
            unknown=tally.labels[None],
            classes=classes,
            unknown_share=tally.labels[None] / tally.processed if model and tally.processed else None,
            class_shares={name: count / tally.processed for name, count in classes.items()},
        )

    def to_arrow(self) -> pa.Table:
        """Return the table's rows as this run left them, in memory."""
        return Table(self.location, self.version).to_arrow()

    def __str__(self) -> str:
        text = f"{self.location}: {self.seen:,} seen, {self.processed:,} processed, {self.failed:,} failed"
        if self.failures:
            text += f" ({counts(self.failures)})"
        text += f", {self.skipped:,} skipped"
        extras = {
            "updated": self.updated,
            "removed": self.removed,
            "other files passed over": self.passed_over,
        }
        text += "".join(f", {count:,} {what}" for what, count in extras.items() if count)
        text += f" in {self.seconds:.1f} s"
        if self.model and self.processed:
            shown = [f"{count:,} {name} ({count / self.processed:.0%})" for name, count in self.classes.items()]
            text += f"\n  {', '.join(shown[:12])}{', ...' * (len(shown) > 12)}"
            text += f"{'; ' * bool(self.classes)}{self.unknown:,} unknown ({self.unknown / self.processed:.0%})"
        return text


@dataclass(frozen=True, repr=False)
class TrainSummary(Summary):
    location: str
    model: str
    examples: int
    trained: list[str]
    kept: list[str]
    dropped: list[str]
    # Each class's `examples`, held-out `precision` and `recall`, and the class it is most `confused_with`.
    classes: dict[str, dict[str, Any]]
    too_small: list[str]
    refresh_advised: bool
    seconds: float

    def to_arrow(self) -> pa.Table:
        """Return one row per class."""
        return pa.Table.from_pylist([{"class": name} | figures for name, figures in self.classes.items()])

    def __str__(self) -> str:
        text = (
            f"{self.location}: model {self.model} from {self.examples:,} examples; {len(self.trained)} classes "
            f"trained, {len(self.kept)} kept, {len(self.dropped)} dropped in {self.seconds:.1f} s"
        )
        return f"{text}\n{class_grid(self.classes)}" if self.trained else text


@dataclass(frozen=True, repr=False)
class CompactSummary(Summary):
    location: str
    version: int
    shards_before: int
    shards_after: int
    bytes_rewritten: int
    files_deleted: int
    bytes_deleted: int

    def __str__(self) -> str:
        return (
            f"{self.location}: {self.shards_before:,} shards are now {self.shards_after:,}; "
            f"{self.files_deleted:,} unused files deleted ({self.bytes_deleted / 1e6:,.1f} MB)"
        )


@dataclass(frozen=True, repr=False)
class RunSummary(Summary):
    """One summary per step; None for a step that the job does not have, or did not reach."""

    train_index: TableSummary | None = None
    train: TrainSummary | None = None
    index: TableSummary | None = None
    classify: TableSummary | None = None

    def to_arrow(self) -> pa.Table:
        """Return the rows of the last step."""
        return next(step for step in (self.classify, self.index, self.train, self.train_index) if step).to_arrow()

    def __str__(self) -> str:
        return "\n".join(str(step) for step in vars(self).values() if step)
