"""Drawing with matplotlib in pixels from the top left corner. Text is never read as TeX or mathematics."""

import io
import itertools
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
from matplotlib import font_manager, style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.patches import Circle, Polygon
from PIL import Image

INK, MUTED, LINE, PANEL = "#1c2330", "#667085", "#d5d9e0", "#f1f3f6"
BLUE, AMBER, RED = "#2563c9", "#ffc21a", "#c4362b"
MARGIN = 32

_FONT = "DejaVu Sans"  # it comes with matplotlib
_SCALE = 1.25  # pixels of the PNG per pixel of the layout
_open_font = cache(FT2Font)
_ONE_AT_A_TIME = threading.RLock()  # matplotlib's settings and fonts belong to the whole process

Box = tuple[float, float, float, float]  # left, top, width, height
Points = Sequence[tuple[float, float]]


class Canvas:
    def __init__(self, width: int) -> None:
        self.width = width
        # With 72 pixels to the inch, font sizes and line widths are in pixels too.
        self._figure = Figure(dpi=72 * _SCALE)
        self._renderer = FigureCanvasAgg(self._figure).get_renderer()  # type: ignore[no-untyped-call]
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()
        self._layers = itertools.count(1)  # whatever is drawn later lies on top

    def png(self, height: float) -> bytes:
        self._figure.set_size_inches(self.width / 72, height / 72)
        self._axes.set(xlim=(0, self.width), ylim=(height, 0))
        data = io.BytesIO()
        self._figure.savefig(data, format="png", metadata={"Software": None})
        return data.getvalue()

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float = 13,
        colour: str = INK,
        *,
        bold: bool = False,
        align: str = "left",
        within: float | None = None,
    ) -> float:
        """Write one line centred on the height `y`, shortened in the middle to fit `within`. Return its width."""
        whole, font = _choose_font(text, size, bold)
        text, kept = whole, len(whole)
        while (width := self._measure(text, font)) > (within or np.inf) and kept:
            kept = min(kept - 1, int(kept * (within or 0) / width))
            text = f"{whole[: kept - kept // 2]}…{whole[len(whole) - kept // 2 :]}"
        self._axes.text(
            x, y + 0.36 * size, text, color=colour, font=font, ha=align, parse_math=False, zorder=next(self._layers)
        )
        return width

    def paragraph(self, x: float, y: float, text: str, within: float, size: float, colour: str, most: int) -> int:
        """Wrap text into at most `most` lines, the first centred on `y`. Return the number of lines."""
        lines = [""]
        for word in text.split(" "):
            longer = f"{lines[-1]} {word}".lstrip()
            if lines[-1] and len(lines) < most and self._measure(*_choose_font(longer, size, False)) > within:
                lines.append(word)
            else:
                lines[-1] = longer
        for number, line in enumerate(lines):
            self.text(x, y + 1.4 * size * number, line, size, colour, within=within)
        return len(lines)

    def image(self, pixels: Image.Image, box: Box, *, centred: bool = False) -> Box:
        """Fit an image into a box, and return the box that it covers."""
        left, top, width, height = box
        scale = min(width / pixels.width, height / pixels.height)
        wide, high = max(pixels.width * scale, 1), max(pixels.height * scale, 1)
        if centred:
            left, top = left + (width - wide) / 2, top + (height - high) / 2
        resized = pixels.resize((round(wide * _SCALE), round(high * _SCALE)), Image.Resampling.LANCZOS)
        extent = (left, left + wide, top + high, top)
        self._axes.imshow(resized, extent=extent, aspect="auto", interpolation="nearest", zorder=next(self._layers))
        return left, top, wide, high

    def polygon(self, points: Points, fill: str = "none", edge: str = "none", width: float = 1) -> None:
        self._axes.add_artist(Polygon(points, fc=fill, ec=edge, lw=width, zorder=next(self._layers)))

    def line(self, points: Points, colour: str = LINE, width: float = 1) -> None:
        self._axes.add_artist(Polygon(points, closed=False, fc="none", ec=colour, lw=width, zorder=next(self._layers)))

    def rectangle(self, box: Box, fill: str = "none", edge: str = "none", width: float = 1) -> None:
        x, y, wide, high = box
        self.polygon([(x, y), (x + wide, y), (x + wide, y + high), (x, y + high)], fill, edge, width)

    def disc(self, x: float, y: float, radius: float, fill: str = "none", edge: str = "none", width: float = 1) -> None:
        self._axes.add_artist(Circle((x, y), radius, fc=fill, ec=edge, lw=width, zorder=next(self._layers)))

    def _measure(self, text: str, font: font_manager.FontProperties) -> float:
        return float(self._renderer.get_text_width_height_descent(text, font, False)[0]) / _SCALE


@contextmanager
def open_canvas(width: int) -> Iterator[Canvas]:
    """Yield a canvas. While it is open, the user's matplotlib settings, such as TeX for text, do not apply."""
    with _ONE_AT_A_TIME, style.context("default"):
        yield Canvas(width)


def _choose_font(text: str, size: float, bold: bool) -> tuple[str, font_manager.FontProperties]:
    """Return the text to draw, and its font. A character that no font has is replaced by its code, like `\\u732b`."""
    families = {character: _family(character, bold) for character in text}
    if bold and any(family is None and _family(character, False) for character, family in families.items()):
        return _choose_font(text, size, False)
    shown = "".join(each if families[each] else each.encode("unicode_escape").decode() for each in text)
    used = [_FONT, *sorted({family for family in families.values() if family} - {_FONT})]
    return shown, font_manager.FontProperties(family=used, weight="bold" if bold else "normal", size=size)


@cache
def _family(character: str, bold: bool) -> str | None:
    if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp"):
        return None
    # "Last Resort" has only placeholders. The weight must match, or matplotlib warns that the family lacks it.
    faces = [
        face
        for face in font_manager.fontManager.ttflist
        if (face.style, face.weight, face.stretch) == ("normal", 700 if bold else 400, "normal")
        and not face.name.startswith(("Last Resort", "cm", "STIX"))
    ]
    for face in sorted(faces, key=lambda face: (face.name != _FONT, "Sans" not in face.name, face.name)):
        with suppress(OSError, RuntimeError):  # the font is not scalable, or was removed after matplotlib listed it
            if _open_font(face.fname).get_char_index(ord(character)):
                return face.name
    return None
