"""`report`: one HTML page that opens offline, on which people review and correct results."""

import logging
from typing import Any

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.groups import MAX_GROUPED_IMAGES
from fuzzydist.option_kinds import Place, Places, check_range
from fuzzydist.options import with_options
from fuzzydist.report.page.cards import Cards
from fuzzydist.report.page.contents import choose_contents
from fuzzydist.report.page.render import page_data, render_page
from fuzzydist.report.page.scan import ResultScan
from fuzzydist.report.page.thumbnails import Thumbnails
from fuzzydist.report.provenance import Provenance
from fuzzydist.sources.labels.files import LabelFiles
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

    def __str__(self) -> str:
        return (
            f"{self.file}: {self.rows:,} rows, {self.shown:,} images shown, {self.bytes / 1e6:.1f} MB\n"
            f"  to look at: {self.unknown:,} unknown and {self.doubtful:,} doubtful (groups: {self.groups}), "
            f"{self.close_calls:,} close calls, {self.suspect_labels:,} suspect labels, {self.failed:,} failed"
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
    **options: Any,
) -> ReportSummary:
    """Write a page about `results` to `out`, with at most this many `images`.

    The truth is in the `labels` files, or else in the rows' source labels. Give `model` or `index`
    if it has moved since the results were made.
    """
    target = locate(out)
    if not target.lower().endswith((".html", ".htm")):
        raise UsageError(f"The report is a web page, but its file is {target}. End the name in .html.")
    check_range("--images", images, ge=20, le=10_000)
    table = Table.open(locate(results), "results")
    table.require_outside(target)
    if not table.shards():
        raise FuzzydistError(f"{table.location} has no rows yet. Run `fuzzydist classify` first.")
    provenance = Provenance(table, None if model is None else locate(model), None if index is None else locate(index))
    scan = ResultScan(table, LabelFiles(locations(labels)), max(images, MAX_GROUPED_IMAGES))
    thumbnails = Thumbnails(provenance)
    contents = choose_contents(scan, provenance, thumbnails, images)
    cards = Cards(contents, provenance, thumbnails)
    notes = provenance.notes
    if missing := sum(thumbnail is None for thumbnail in thumbnails.encoded.values()):
        notes.append(f"{missing:,} of the images could not be read, and have no picture. {thumbnails.first_error}")
    if provenance.model and not provenance.model.method.is_calibrated:
        notes.append("The scores of a --paper model are mostly near 0, so most images count as doubtful.")
    for note in notes:
        log.warning("%s", note)
    data = page_data(scan, provenance, contents, cards)
    page = render_page(data).encode()
    storage(target).write(target, page)
    return ReportSummary(
        file=target,
        bytes=len(page),
        rows=scan.scored + data["failed"],
        shown=len(cards.cards),
        unknown=data["unknown"],
        doubtful=data["doubtful"],
        groups=len(data["groups"]),
        close_calls=data["close"]["count"],
        suspect_labels=contents.training.suspected,
        failed=data["failed"],
        notes=notes,
    )
