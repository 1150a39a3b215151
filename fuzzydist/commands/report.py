"""`report`: results as one HTML page that opens offline, and in which people correct them."""

import base64
import hashlib
import json
import logging
import shlex
from dataclasses import dataclass
from importlib.resources import files

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.groups import GROUPED
from fuzzydist.report.page.cards import Cards
from fuzzydist.report.page.contents import Contents, choose_contents
from fuzzydist.report.page.images import Album
from fuzzydist.report.page.origin import Origin
from fuzzydist.report.page.survey import DOUBTFUL, UNKNOWN, Survey
from fuzzydist.report.page.training_labels import commands
from fuzzydist.report.reasons import Data
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.storage.arguments import Places, locations
from fuzzydist.storage.location import Place, locate, storage
from fuzzydist.summary import Summary
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

IMAGES = 1500
IMAGE_RANGE = (20, 10_000)
_SCRIPTS = ("elements", "corrections", "labelling", "explanation", "galleries", "views", "main")


@dataclass(frozen=True, repr=False)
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


def report(
    results: Place,
    out: Place,
    *,
    labels: Places | None = None,
    images: int = IMAGES,
    model: Place | None = None,
    index: Place | None = None,
) -> ReportSummary:
    """Write a page about `results` to `out`, with at most this many `images`.

    The truth is in the `labels` files, or else in the rows' source labels. `model` and `index` say where
    those are, if they have moved since the results were made.
    """
    target = locate(out)
    if not target.lower().endswith((".html", ".htm")):
        raise UsageError(f"The report is a web page, but its file is {target}. End the name in .html.")
    if not IMAGE_RANGE[0] <= images <= IMAGE_RANGE[1]:
        raise UsageError(
            f"A page cannot show {images} images. Give --images from {IMAGE_RANGE[0]} to {IMAGE_RANGE[1]}."
        )
    table = Table.open(locate(results), "results")
    if target.startswith(f"{table.location}/"):
        raise UsageError(f"{target} lies inside the table. Name a file outside it.")
    if not table.shards():
        raise FuzzydistError(f"{table.location} has no rows yet. Run `fuzzydist classify` first.")
    origin = Origin(table, None if model is None else locate(model), None if index is None else locate(index))
    survey = Survey(table, LabelFiles(locations(labels)), max(images, GROUPED))
    album = Album(origin)
    contents = choose_contents(survey, origin, album, images)
    cards = Cards(contents, origin, album)
    if missing := sum(thumbnail is None for thumbnail in album.thumbnails.values()):
        origin.notes.append(f"{missing:,} of the images could not be read, and have no picture. {album.problem}")
    if origin.model and origin.model.options.paper:
        origin.notes.append("The scores of a --paper model are mostly near 0, so most images count as doubtful.")
    for note in origin.notes:
        log.warning("%s", note)
    data = _page_data(survey, origin, contents, cards)
    page = _render(data).encode()
    storage(target).write(target, page)
    return ReportSummary(
        file=target,
        bytes=len(page),
        rows=survey.scored + data["failed"],
        shown=len(cards.cards),
        unknown=data["unknown"],
        doubtful=data["doubtful"],
        groups=len(data["groups"]),
        close_calls=data["close"]["count"],
        suspect_labels=contents.lessons.suspected,
        failed=data["failed"],
        notes=origin.notes,
    )


def _page_data(survey: Survey, origin: Origin, contents: Contents, cards: Cards) -> Data:
    numbers = {card["uri"]: number for number, card in enumerate(cards.cards)}

    def numbered(part: Data) -> Data:
        return part | {"images": [numbers[uri] for uri in part["images"]]} if "images" in part else part

    lessons, model = contents.lessons, origin.model
    # Each round has a name of its own, so that no download replaces an earlier one.
    file = f"corrections-{model.id}.csv" if model else "corrections.csv"
    return {
        name: numbered(section) if isinstance(section, dict) else list(map(numbered, section))
        for name, section in contents.sections.items()
    } | {
        "results": origin.results,
        "models": [model_id for model_id, _ in survey.models.most_common()],
        "notes": origin.notes,
        "scored": survey.scored,
        "unknown": survey.sureness.counts[UNKNOWN],
        "doubtful": survey.sureness.counts[DOUBTFUL],
        "failed": survey.failures.counts.total(),
        "judged": survey.judged if survey.has_truth else 0,
        "figures": survey.figures(),
        "allCells": len(survey.confusion.counts) == len(contents.sections["cells"]),
        "multiLabel": lessons.multi_label if lessons.checked else survey.multi_label,
        "checked": lessons.checked,
        "suspects": numbered({"count": lessons.suspected, "images": [each.uri for each in lessons.suspects]}),
        "file": file,
        "carried": list(lessons.carried.items()),
        "commands": commands(origin, lessons, file),
        "leftOut": [[name, shlex.quote(f"--drop={name}")] for name in lessons.left_out],
        "shapes": cards.shapes,
        "cards": cards.cards,
    }


def _render(data: Data) -> str:
    from jinja2 import Environment, StrictUndefined

    def read(name: str) -> str:
        return (files("fuzzydist.report.page") / "assets" / name).read_text(encoding="utf-8")

    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    style, script = read("page.css"), "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(read("page.html"))
    return template.render(
        data=data,
        # Without "<", no name can end the script element or open a comment in it.
        json=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {source(style)}; script-src {source(script)}",
    )
