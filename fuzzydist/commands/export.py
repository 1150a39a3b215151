"""`export`: a table as one file, and tags as keywords in sidecars or as folders of links."""

import logging
from dataclasses import field, replace
from datetime import time

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.exports import links as link_folders
from fuzzydist.exports import sidecars
from fuzzydist.exports.outcome import Outcome
from fuzzydist.exports.selection import Selection, chosen_classes
from fuzzydist.exports.writers import write_table, writer_of
from fuzzydist.option_kinds import Names, Place
from fuzzydist.options import TagExportOptions
from fuzzydist.report.moments import Moment, version_at
from fuzzydist.settings import Settings, with_options
from fuzzydist.storage.location import locate
from fuzzydist.summary import Summary, counts
from fuzzydist.tables.results import unrecorded_note
from fuzzydist.tables.table import Table
from fuzzydist.temporary import temporary_folder

log = logging.getLogger(__name__)

HUGE_BYTES = 10**9
_SAMPLE_ROWS = 100
_WORDS = {"left_alone": "left alone", "no_file": "without a file within reach"}


class ExportSummary(Summary):
    file: str | None
    rows: int  # of the file
    version: int  # the table's version, to pass as `since` next time
    since: int | None = None
    changes: dict[str, int] | None = None  # how many images are new, changed and removed
    sidecars: dict[str, int] | None = None  # `written`, `deleted`, `unchanged`, `left_alone`, and images with `no_file`
    links: dict[str, int] | None = None  # the same, with `made` for `written`
    problems: list[str] = field(default_factory=list)  # why files were left alone; the first 100

    def __str__(self) -> str:
        lines = [f"{self.file}: {self.rows:,} rows of version {self.version}"] if self.file else []
        if self.changes is not None:
            lines = [
                f"{self.file}: {counts(self.changes)} since version {self.since}. Next time: --since {self.version}"
            ]
        for title, counted in (("Sidecars", self.sidecars), ("Links", self.links)):
            if counted is not None:
                shown = {_WORDS.get(what, what): count for what, count in counted.items() if count}
                lines.append(f"{title}: {counts(shown) or 'no image has a tag'}")
        return "\n".join(lines)


@with_options
def export(
    results: Place,
    file: Place | None = None,
    *,
    since: Moment | None = None,
    top: int | None = None,
    class_: Names | None = None,
    columns: Names | None = None,
    gone: bool = False,
    unsure: bool = False,
    frames: bool = False,
    settings: Settings,
) -> ExportSummary:
    """Write the rows of a result table or an index to `file`, whose ending decides its format.

    With `since`, write only the images whose tags are new, changed or removed after that version of the table,
    or since the start of that date, each with its earlier tags.
    With `class_`, write only the images that are tagged with one of these classes, and only these classes' scores.
    With `unsure`, write only the images that have an unsure class; with `class_` too, one of those classes.
    `top` keeps that many of each row's best classes, and `columns` keeps these columns.
    Images that are gone are left out, unless `gone` is set. A video has one row, or with `frames` one for each frame.

    `xmp` writes the tags as keywords, and `links` as folders. Of the other keywords, only `class_` narrows these.
    """
    target, asked = None if file is None else locate(file), settings.exports
    check_exports(target, asked, "FILE")
    if not (target or asked.xmp or asked.links):
        raise UsageError("Nothing to export. Name a FILE, or give --xmp or --links FOLDER.")
    if (asked.xmp or asked.links) and (gone or unsure or frames or (since, top, columns) != (None, None, None)):
        raise UsageError(
            "--since, --top, --columns, --gone, --unsure and --frames are for a file, and do not go with --xmp or "
            "--links. Those keep up with every tag, and rewrite only what has changed."
        )
    table = Table.open(locate(results))
    if (asked.xmp or asked.links) and table.kind != "results":
        raise UsageError(f"{table.location} is an index, which has no tags. Name the results.")
    summary = ExportSummary(None, 0, table.version)
    if target:
        table.require_outside(target)
        since = None if since is None else version_at(table, since, time.min)
        selection = Selection(
            table, since, top, class_, columns, gone=gone, unsure=unsure, tall=asked.tall, frames=frames
        )
        _write_file(target, selection, table)
        summary = ExportSummary(target, selection.rows, table.version, since, selection.changes)
    return _with_tag_exports(summary, table, class_, asked) if asked.xmp or asked.links else summary


def check_exports(target: str | None, asked: TagExportOptions, file_flag: str) -> None:
    if target and not writer_of(target):
        raise UsageError(f"Cannot tell the format of {target}. End its name in .csv, .jsonl or .parquet.")
    for flag, is_given, other, has_other in (
        ("--tall", asked.tall, file_flag, target),
        ("--xmp-name", asked.xmp_name, "--xmp", asked.xmp),
        ("--copy", asked.copy, "--links FOLDER", asked.links),
    ):
        if is_given and not has_other:
            raise UsageError(f"{flag} needs {other}. Add that, or leave it out.")


def _with_tag_exports(
    summary: ExportSummary, table: Table, class_: Names | None, asked: TagExportOptions
) -> ExportSummary:
    classes = [] if class_ is None else chosen_classes(table, table.shards(), class_)
    outcomes: list[Outcome] = []
    if asked.links:
        outcomes.append(done := link_folders.write_links(table, locate(asked.links), classes, copies=asked.copy))
        summary = replace(summary, links={what: done.counts[what] for what in link_folders.COUNTS})
    if asked.xmp:
        outcomes.append(done := sidecars.write_sidecars(table, classes, short_names=asked.xmp_name == "NAME.xmp"))
        summary = replace(summary, sidecars={what: done.counts[what] for what in sidecars.COUNTS})
    summary = replace(summary, problems=[problem for each in outcomes for problem in each.problems])
    if failure := next((each.failure for each in outcomes if each.failure), None):
        error = FuzzydistError(failure)
        error.summary = summary
        raise error
    return summary


def _write_file(target: str, selection: Selection, table: Table) -> None:
    if (size := _expected_bytes(selection, target)) > HUGE_BYTES:
        flags = "--top N, --class A,B or --columns A,B" if table.kind == "results" else "--columns A,B"
        log.warning("%s will take about %s GB. To make it smaller, give %s.", target, f"{size / 1e9:,.1f}", flags)
    write_table(target, selection.schema, selection.parts())
    if selection.unrecorded:
        log.warning("%s Until then, --unsure leaves them out.", unrecorded_note(selection.unrecorded))


def _expected_bytes(selection: Selection, target: str) -> float:
    """Estimate the file's size by writing a sample. Return 0 for a few rows, or if tags decide how many there are."""
    if selection.is_by_class or selection.most_rows <= _SAMPLE_ROWS or (write := writer_of(target)) is None:
        return 0
    sample, sizes = selection.sample(_SAMPLE_ROWS), []
    half = len(sample) // 2
    with temporary_folder() as folder:
        for rows in (sample.slice(0, half), sample):  # the difference leaves out the header, and Parquet's dictionaries
            write(folder / "sample", selection.schema, [rows])
            sizes.append((folder / "sample").stat().st_size)
    return (sizes[1] - sizes[0]) / (len(sample) - half) * selection.most_rows
