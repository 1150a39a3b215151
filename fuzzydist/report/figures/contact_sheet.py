"""A grid of thumbnails with captions."""

from PIL import Image

from fuzzydist.descriptors.decode import decode
from fuzzydist.errors import FuzzydistError
from fuzzydist.report.figures.canvas import MARGIN, MUTED, PANEL, Canvas
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.threads import map_ahead

THUMBNAIL = 224
_COLUMNS = 5
_HEIGHT, _CAPTION, _GAP, _HEADER = 224, 44, 20, 96


def contact_sheet(title: str, subtitle: str, images: list[tuple[str, str, float]]) -> bytes:
    """Return a PNG of the images, numbered and in rows. Each is given by its key, its caption and its score."""
    thumbnails = map_ahead(_thumbnail, (uri for uri, _, _ in images), 4)
    inner = _COLUMNS * (THUMBNAIL + _GAP) - _GAP
    with Canvas(inner + 2 * MARGIN) as canvas:
        canvas.text(MARGIN, 40, title, 24, bold=True, within=inner)
        canvas.text(MARGIN, 70, subtitle, 13, MUTED, within=inner)
        bottom = _HEADER
        for number, ((_, name, score), pixels) in enumerate(zip(images, thumbnails, strict=True)):
            row, column = divmod(number, _COLUMNS)
            left, top = MARGIN + column * (THUMBNAIL + _GAP), _HEADER + row * (_HEIGHT + _CAPTION)
            canvas.rectangle((left, top, THUMBNAIL, _HEIGHT), PANEL)
            if pixels:
                canvas.image(pixels, (left, top, THUMBNAIL, _HEIGHT), centred=True)
            else:
                canvas.text(left + THUMBNAIL / 2, top + _HEIGHT / 2, "cannot be read", 13, MUTED, align="center")
            line = top + _HEIGHT + 15
            taken = canvas.text(left + THUMBNAIL, line, f"{score:.3f}", 12, bold=True, align="right")
            canvas.text(left, line, f"{number + 1}. {name}", 12, MUTED, within=THUMBNAIL - taken - 8)
            bottom = top + _HEIGHT + _CAPTION
        return canvas.png(bottom + MARGIN / 2)


def _thumbnail(uri: str) -> Image.Image | None:
    try:
        pixels = decode(read_image(uri), 2 * THUMBNAIL).pixels
    except FuzzydistError:
        return None
    pixels.thumbnail((2 * THUMBNAIL, 2 * THUMBNAIL))
    return pixels
