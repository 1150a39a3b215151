"""A grid of thumbnails with captions."""

from collections.abc import Iterable
from dataclasses import dataclass

from PIL import Image

from fuzzydist.report.figures.canvas import MARGIN, MUTED, PANEL, Canvas

THUMBNAIL = 224
_COLUMNS = 5
_HEIGHT, _CAPTION, _GAP, _HEADER = 224, 44, 20, 96


@dataclass(frozen=True)
class Frame:
    pixels: Image.Image | None  # None: it could not be read
    name: str
    figure: str


def contact_sheet(title: str, subtitle: str, frames: Iterable[Frame]) -> bytes:
    """Return a PNG of the frames, numbered and in rows."""
    inner = _COLUMNS * (THUMBNAIL + _GAP) - _GAP
    with Canvas(inner + 2 * MARGIN) as canvas:
        canvas.text(MARGIN, 40, title, 24, bold=True, within=inner)
        canvas.text(MARGIN, 70, subtitle, 13, MUTED, within=inner)
        bottom = _HEADER
        for number, frame in enumerate(frames):
            row, column = divmod(number, _COLUMNS)
            left, top = MARGIN + column * (THUMBNAIL + _GAP), _HEADER + row * (_HEIGHT + _CAPTION)
            canvas.rectangle((left, top, THUMBNAIL, _HEIGHT), PANEL)
            if frame.pixels:
                canvas.image(frame.pixels, (left, top, THUMBNAIL, _HEIGHT), centred=True)
            else:
                canvas.text(left + THUMBNAIL / 2, top + _HEIGHT / 2, "cannot be read", 13, MUTED, align="center")
            line = top + _HEIGHT + 15
            taken = canvas.text(left + THUMBNAIL, line, frame.figure, 12, bold=True, align="right")
            canvas.text(left, line, f"{number + 1}. {frame.name}", 12, MUTED, within=THUMBNAIL - taken - 8)
            bottom = top + _HEIGHT + _CAPTION
        return canvas.png(bottom + MARGIN / 2)
