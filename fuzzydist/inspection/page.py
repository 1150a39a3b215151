"""The issues as a page, with a gallery of each kind."""

import itertools
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.inspection.issues import KINDS
from fuzzydist.report.page.render import render_page
from fuzzydist.report.page.samples import round_robin
from fuzzydist.report.page.thumbnails import Thumbnails

_HEADINGS = {
    "leak": ("Leaks", "The left image is a copy of the right one, or in its group. That is in an earlier index."),
    "conflict": ("Conflicts", "These copies have different labels."),
    "wrong_label": ("Labels that look wrong", "Each image looks more like another class. The surest come first."),
    "duplicate": ("Duplicates", "The left image is a copy of the right one, which is the best of its group."),
    "outlier": ("Outliers", "These images are unlike all others."),
}


def issues_page(title: str, lines: Sequence[str], rows: pa.Table, most: int, *, has_pictures: bool) -> bytes:
    """The kinds take turns for the `most` issues that are shown."""
    of_kind = {kind: rows.filter(pc.equal(rows["issue"], kind)) for kind in KINDS}
    turns = round_robin([kind] * min(len(each), most) for kind, each in of_kind.items())
    counts = Counter(itertools.islice(turns, most))
    shown = {kind: of_kind[kind].slice(0, count).to_pylist() for kind, count in counts.items()}
    thumbnails = Thumbnails()
    if has_pictures:
        thumbnails.load(
            filter(None, (row[key] for each in shown.values() for row in each for key in ("path", "duplicate_of")))
        )
    galleries = [
        {
            "kind": kind,
            "title": _HEADINGS[kind][0],
            "text": _HEADINGS[kind][1],
            "count": len(of_kind[kind]),
            "rows": each,
        }
        for kind, each in shown.items()
    ]
    data = {"table": title, "notes": thumbnails.notes(), "lines": lines, "galleries": galleries}
    return render_page("inspect", data | {"pictures": thumbnails.encoded})
