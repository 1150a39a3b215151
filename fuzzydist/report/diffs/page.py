"""The page of the images that each class has gained and lost."""

import itertools
from collections.abc import Sequence

from fuzzydist.report.diffs.tags import TagChanges
from fuzzydist.report.page.render import render_page
from fuzzydist.report.page.samples import round_robin
from fuzzydist.report.page.thumbnails import Thumbnails

Grid = tuple[list[str], list[list[str]]]  # a header, and rows


def diff_page(
    title: str, lines: Sequence[str], grids: Sequence[Grid], changes: TagChanges, most: int, *, has_pictures: bool
) -> bytes:
    """The galleries take turns for the `most` images. The class with the most changes comes first."""
    moved = changes.counts["gained"] + changes.counts["lost"]
    keys = sorted(changes.samples, key=lambda key: (-moved[key[0]], key))
    turns = round_robin([(key, image) for image in sorted(changes.samples[key])] for key in keys)
    shown = list(itertools.islice(turns, most))
    thumbnails = Thumbnails()
    thumbnails.load(image.uri for _, image in shown if has_pictures)
    galleries = [
        {"name": name, "way": way, "count": changes.counts[way][name], "images": images}
        for name, way in keys
        if (images := [image for key, image in shown if key == (name, way)])
    ]
    data = {"table": title, "notes": thumbnails.notes(), "lines": lines, "grids": grids, "galleries": galleries}
    return render_page("diff", data | {"pictures": thumbnails.encoded})
