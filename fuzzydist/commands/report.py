"""`report`: one HTML page that opens offline, on which people correct results, or name an index's images."""

import logging

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.option_kinds import Place, Places, check_range
from fuzzydist.report.page.index_page import index_page, with_first_commands
from fuzzydist.report.page.render import is_page, render_page
from fuzzydist.report.page.results_page import results_page
from fuzzydist.report.provenance import Provenance
from fuzzydist.settings import Settings, with_options
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.storage.location import locate, locations, storage
from fuzzydist.summary import Summary
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

IMAGES = 1500


class ReportSummary(Summary):
    file: str
    bytes: int
    rows: int
    shown: int  # images
    unknown: int
    doubtful: int
    groups: int
    close_calls: int
    suspect_labels: int
    failed: int
    notes: list[str]  # what the page lacks, and why
    unsure_images: int | None = None  # with any unsure class; None if no row records that

    def __str__(self) -> str:
        unsure = "" if self.unsure_images is None else f"{self.unsure_images:,} unsure, "
        return (
            f"{self.file}: {self.rows:,} rows, {self.shown:,} images shown, {self.bytes / 1e6:.1f} MB\n"
            f"  to look at: {self.unknown:,} unknown and {self.doubtful:,} doubtful (groups: {self.groups}), "
            f"{unsure}{self.close_calls:,} close calls, {self.suspect_labels:,} suspect labels, {self.failed:,} failed"
        )


class IndexReportSummary(ReportSummary):
    def __str__(self) -> str:
        return (
            f"{self.file}: {self.rows:,} rows, {self.shown:,} images shown, {self.bytes / 1e6:.1f} MB\n"
            f"  to look at: {self.groups} groups to name, {self.failed:,} failed"
        )


@with_options
def report(
    results: Place,
    out: Place,
    *,
    labels: Places | None = None,
    images: int = IMAGES,
    model: Place | None = None,
    index: Place | None = None,
    settings: Settings,
) -> ReportSummary:
    """Write a page about `results` to `out`, with at most this many `images`.

    The truth is in the `labels` files, or else in the rows' source labels. Give `model` or `index`
    if it has moved since the results were made. If `results` is an index, the page has groups of its images to name.
    """
    target = locate(out)
    if not is_page(target):
        raise UsageError(f"The report is a web page, but its file is {target}. End the name in .html.")
    check_range("--images", images, ge=20, le=10_000)
    table = Table.open(locate(results))
    table.require_outside(target)
    if table.kind == "index":
        if labels or model is not None or index is not None:
            raise UsageError(f"{table.location} is an index, but --labels, --model and --index are for results.")
        data = with_first_commands(index_page(table, images))
    elif table.shards():
        moved = (None if place is None else locate(place) for place in (model, index))
        data = results_page(Provenance(table, *moved), TruthFiles(locations(labels)), images)
    else:
        raise FuzzydistError(f"{table.location} has no rows yet. Run `fuzzydist classify` first.")
    for note in data["notes"]:
        log.warning("%s", note)
    page = render_page("review", data)
    storage(target).write(target, page)
    has_results = table.kind == "results"
    rows = sum(len(table.present_rows(shard)) for shard in table.shards())
    return (ReportSummary if has_results else IndexReportSummary)(
        file=target,
        bytes=len(page),
        rows=rows,
        shown=len(data["cards"]),
        unknown=data["unknown"] if has_results else 0,
        doubtful=data["doubtful"] if has_results else 0,
        groups=len(data["groups"]),
        close_calls=data["close"]["count"] if has_results else 0,
        suspect_labels=data["suspects"]["count"] if has_results else 0,
        failed=rows - table.count_readable(),
        notes=data["notes"],
        unsure_images=data["unsureCounts"]["images"] if data.get("unsureCounts") else None,
    )
