"""The counts of what has been committed to a table, and the summary that `index` and `classify` return."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa

from fuzzydist.errors import FuzzydistError
from fuzzydist.option_kinds import exceeds
from fuzzydist.options import SyncOptions
from fuzzydist.sources.accounts.account import AccountLine, account_text
from fuzzydist.sources.listing import UnmatchedPaths
from fuzzydist.sources.passed_over import described
from fuzzydist.summary import Summary, abridged, counts
from fuzzydist.tables.plan import Plan
from fuzzydist.tables.results import UnsureCounts
from fuzzydist.tables.table import Table


@dataclass
class Tally:
    """What has been committed."""

    processed: int = 0
    reused: int = 0
    updated: int = 0
    removed: int = 0
    gone: int = 0
    moved: int = 0
    conflicts: int = 0  # changes that were not committed, because they conflicted with another writer's
    conflicting_uris: list[str] = field(default_factory=list)  # the images that those changes would have redone
    missing: UnmatchedPaths = field(default_factory=UnmatchedPaths)  # listed without a check, and then not found
    bytes_rewritten: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    labels: Counter[str | None] = field(default_factory=Counter)
    unsure: UnsureCounts = field(default_factory=UnsureCounts)

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


class TableSummary(Summary):
    """The outcome of `index` or `classify`: `seen` = `processed` + `failed` + `skipped`."""

    location: str
    version: int  # of the table, after the run
    seen: int
    processed: int
    failed: int  # in this run
    skipped: int  # done before, or failed for good before
    updated: int  # of those skipped, the rows that got new labels, a new id or a new source
    removed: int  # rows that were deleted
    passed_over: int  # hidden and excluded files, and files of other kinds
    failures: dict[str, int]  # in this run, by `error_kind`
    good_rows: int  # in the whole table, without those of images that are gone
    bytes_rewritten: int
    seconds: float
    model: str | None
    unknown: int  # of those processed
    classes: dict[str, int]  # how many of those processed have each class as their `label`
    unknown_share: float | None = None  # of those processed; None when nothing was scored
    class_shares: dict[str, float] = field(default_factory=dict)
    passed_over_kinds: dict[str, int] = field(default_factory=dict)  # by extension, or by a word such as "hidden"
    drift: list[str] = field(default_factory=list)  # in `run`: a warning if many new images are unusual
    reused: int = 0  # of those processed, the images whose bytes the index had described already
    gone: int = 0  # rows that this run has marked
    moved: int = 0  # of those removed, the rows of images that are elsewhere now
    unreachable: list[str] = field(default_factory=list)  # folders whose missing images were taken for a fault
    unsure: dict[str, int] = field(default_factory=dict)  # how many of those processed have each class in `unsure`
    unknown_unsure: int = 0  # of the unknown, those with an unsure class
    none_of_these: int = 0  # the other unknown ones
    drift_share: float | None = None  # in `run`: the unusual share of the new images, if they were enough to judge
    account: list[AccountLine] = field(default_factory=list)  # of the source's annotations, splits and columns

    @classmethod
    def of(cls, tally: Tally, table: Table, plan: Plan, model: str | None, seconds: float) -> Self:
        failed = tally.failures.total()
        classes = {name: count for name, count in tally.labels.most_common() if name is not None}
        return cls(
            location=table.location,
            version=table.version,
            seen=plan.seen,
            processed=tally.processed,
            reused=tally.reused,
            failed=failed,
            skipped=max(plan.seen - tally.processed - failed, 0),
            updated=tally.updated,
            removed=tally.removed,
            gone=tally.gone,
            moved=tally.moved,
            passed_over=plan.source.passed_over.total(),
            passed_over_kinds=dict(plan.source.passed_over.most_common()),
            account=plan.source.account.lines(),
            failures=dict(tally.failures.most_common()),
            good_rows=table.count_readable(),
            bytes_rewritten=tally.bytes_rewritten,
            seconds=round(seconds, 2),
            model=model,
            unknown=tally.labels[None],
            classes=classes,
            unknown_share=tally.labels[None] / tally.processed if model and tally.processed else None,
            class_shares={name: count / tally.processed for name, count in classes.items()},
            **tally.unsure.figures(),
        )

    def check(self, options: SyncOptions) -> None:
        """Fail a step whose work is saved, but that has no good row or too many failures, or could not prune."""
        max_failed = options.max_failed
        causes = f"`fuzzydist status {self.location}` gives the causes."
        if not self.good_rows:
            error = FuzzydistError(f"None of the {self.seen:,} images could be used. {causes}")
        elif exceeds(max_failed, self.failed, self.seen):
            error = FuzzydistError(f"{self.failed:,} images failed, above --max-failed {max_failed}. {causes}")
        elif self.unreachable and options.prune:
            error = FuzzydistError(
                f"Nothing was pruned from {self.location}, because too many images are missing from "
                f"{abridged(self.unreachable, 10)}. Check that all is mounted and listed, or add --max-gone 100%."
            )
        else:
            return
        error.summary = self
        raise error

    def to_arrow(self) -> pa.Table:
        """Return the table's rows as this run left them, in memory, without those of images that are gone."""
        rows = Table(self.location, self.version).to_arrow()
        return rows.filter(rows["gone_at"].is_null())

    def __str__(self) -> str:
        reused = f" ({self.reused:,} reused)" if self.reused else ""
        text = f"{self.location}: {self.seen:,} seen, {self.processed:,} processed{reused}, {self.failed:,} failed"
        if self.failures:
            text += f" ({counts(self.failures)})"
        text += f", {self.skipped:,} skipped"
        extras = {"updated": self.updated, "moved": self.moved, "gone": self.gone, "removed": self.removed - self.moved}
        text += "".join(f", {count:,} {what}" for what, count in extras.items() if count)
        text += f" in {self.seconds:.1f} s"
        if self.model and self.processed:
            shown = [f"{count:,} {name} ({count / self.processed:.0%})" for name, count in self.classes.items()]
            text += f"\n  {abridged(shown, 12)}; " if shown else "\n  "
            text += f"{self.unknown:,} unknown ({self.unknown / self.processed:.0%})"
            text += unsure_text(self.unsure, self.unknown_unsure, self.none_of_these)
        if self.drift_share is not None:
            text += f"\n  drift: {self.drift_share:.0%} of the new images are unusual"
        return text + account_text(self.account) + described(self.passed_over_kinds)


def unsure_text(by_class: Mapping[str, int], unknown_unsure: int, none_of_these: int) -> str:
    """Continue a line that ends with the number of unknown images."""
    text = f": {unknown_unsure:,} unsure, {none_of_these:,} none of these" if unknown_unsure or none_of_these else ""
    shown = abridged([f"{count:,} {name}" for name, count in by_class.items()], 12)
    return f"{text}\n  unsure, by class: {shown}" if shown else text
