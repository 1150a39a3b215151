"""`export`: a table as one CSV, JSON Lines or Parquet file."""

import logging
from datetime import time
from pathlib import Path

from fuzzydist.errors import UsageError
from fuzzydist.option_kinds import Names, Place
from fuzzydist.report.exports.selection import Selection
from fuzzydist.report.exports.writers import WRITERS, Writer
from fuzzydist.report.moments import Moment, version_at
from fuzzydist.storage.location import locate, storage
from fuzzydist.summary import Summary, counts
from fuzzydist.tables.results import unrecorded_note
from fuzzydist.tables.table import Table
from fuzzydist.temporary import temporary_folder

log = logging.getLogger(__name__)

HUGE_BYTES = 10**9
_SAMPLE_ROWS = 100


class ExportSummary(Summary):
    file: str
    rows: int
    version: int  # the table's version, to pass as `since` next time
    since: int | None = None
    changes: dict[str, int] | None = None  # how many rows are new, changed and removed

    def __str__(self) -> str:
        if self.changes is not None:
            return f"{self.file}: {counts(self.changes)} since version {self.since}. Next time: --since {self.version}"
        return f"{self.file}: {self.rows:,} rows of version {self.version}"


def export(
    results: Place,
    file: Place,
    *,
    since: Moment | None = None,
    top: int | None = None,
    class_: Names | None = None,
    columns: Names | None = None,
    gone: bool = False,
    unsure: bool = False,
) -> ExportSummary:
    """Write the rows of a result table or an index to `file`, whose ending decides its format.

    With `since`, write only the images whose tags are new, changed or removed after that version of the table,
    or since the start of that date, each with its earlier tags.
    With `class_`, write only the images that are tagged with one of these classes, and only these classes' scores.
    With `unsure`, write only the images that have an unsure class; with `class_` too, one of those classes.
    `top` keeps that many of each row's best classes, and `columns` keeps these columns.
    Images that are gone are left out, unless `gone` is set.
    """
    target = locate(file)
    write = WRITERS.get(target.lower().rpartition(".")[2])
    if write is None:
        raise UsageError(f"Cannot tell the format of {target}. End its name in .csv, .jsonl or .parquet.")
    table = Table.open(locate(results))
    table.require_outside(target)
    since = None if since is None else version_at(table, since, time.min)
    selection = Selection(table, since, top, class_, columns, gone=gone, unsure=unsure)
    with temporary_folder() as folder:
        path = folder / "export"
        if (size := _expected_bytes(selection, write, path)) > HUGE_BYTES:
            flags = "--top N, --class A,B or --columns A,B" if table.kind == "results" else "--columns A,B"
            log.warning("%s will take about %s GB. To make it smaller, give %s.", target, f"{size / 1e9:,.1f}", flags)
        write(path, selection.schema, selection.parts())
        storage(target).write(target, path)
    if selection.unrecorded:
        log.warning("%s Until then, --unsure leaves them out.", unrecorded_note(selection.unrecorded))
    return ExportSummary(target, selection.rows, table.version, since, selection.changes)


def _expected_bytes(selection: Selection, write: Writer, path: Path) -> float:
    """Estimate the file's size by writing a sample. Return 0 for a few rows, or if tags decide how many there are."""
    if selection.is_by_class or selection.most_rows <= _SAMPLE_ROWS:
        return 0
    sample, sizes = selection.sample(_SAMPLE_ROWS), []
    half = len(sample) // 2
    for rows in (sample.slice(0, half), sample):  # the difference leaves out the header, and Parquet's dictionaries
        write(path, selection.schema, [rows])
        sizes.append(path.stat().st_size)
    return (sizes[1] - sizes[0]) / (len(sample) - half) * selection.most_rows
