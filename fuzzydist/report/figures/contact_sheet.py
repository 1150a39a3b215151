"""A grid of thumbnails with captions."""

from PIL import Image

from fuzzydist.errors import FuzzydistError
from fuzzydist.report.figures.canvas import MARGIN, MUTED, PANEL, open_canvas
from fuzzydist.report.images import thumbnail
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.threads import map_ahead

_COLUMNS = 5
_SIDE, _CAPTION, _GAP, _HEADER = 224, 44, 20, 96  # in pixels


def contact_sheet(title: str, subtitle: str, images: list[tuple[str, str, float]]) -> bytes:
    """Return a PNG of the images, numbered and in rows. Each image is given as (uri, caption, score)."""
    thumbnails = map_ahead(_read_thumbnail, (uri for uri, _, _ in images), 4)
    inner = _COLUMNS * (_SIDE + _GAP) - _GAP
    with open_canvas(inner + 2 * MARGIN) as canvas:
        canvas.text(MARGIN, 40, title, 24, bold=True, within=inner)
        canvas.text(MARGIN, 70, subtitle, 13, MUTED, within=inner)
        bottom = _HEADER
        for number, ((_, name, score), pixels) in enumerate(zip(images, thumbnails, strict=True)):
            row, column = divmod(number, _COLUMNS)
            left, top = MARGIN + column * (_SIDE + _GAP), _HEADER + row * (_SIDE + _CAPTION)
            canvas.rectangle((left, top, _SIDE, _SIDE), PANEL)
            if pixels:
                canvas.image(pixels, (left, top, _SIDE, _SIDE), centred=True)
            else:
                canvas.text(left + _SIDE / 2, top + _SIDE / 2, "cannot be read", 13, MUTED, align="center")
            line = top + _SIDE + 15
            used_width = canvas.text(left + _SIDE, line, f"{score:.3f}", 12, bold=True, align="right")
            canvas.text(left, line, f"{number + 1}. {name}", 12, MUTED, within=_SIDE - used_width - 8)
            bottom = top + _SIDE + _CAPTION
        return canvas.png(bottom + MARGIN / 2)


def _read_thumbnail(uri: str) -> Image.Image | None:
    try:
        return thumbnail(read_image(uri), 2 * _SIDE)
    except FuzzydistError:
        return None
