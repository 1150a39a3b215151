"""A page to draw on in pixels, from its top left corner, on which any name stays plain text."""

import io
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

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
_SCALE = 1.25  # dots of the file to one pixel of the layout

Box = tuple[float, float, float, float]  # left, top, width, height


class Canvas:
    """Use it as a context: inside, the user's matplotlib settings, such as TeX for text, do not apply."""

    def __init__(self, width: int) -> None:
        self.width = width

    def __enter__(self) -> "Canvas":
        self._style = style.context("default")
        self._style.__enter__()
        # With 72 pixels to the inch, sizes of type and of lines are in pixels too.
        self._figure = Figure(dpi=72 * _SCALE)
        self._renderer = FigureCanvasAgg(self._figure).get_renderer()  # type: ignore[no-untyped-call]
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()
        self._layer = 0
        return self

    def __exit__(self, *error: Any) -> None:
        self._style.__exit__(*error)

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
        """Write one line centred on the height `y`, cut in the middle to fit `within`. Return its width."""
        whole, font = _lettering(text, size, bold)
        text, kept = whole, len(whole)
        while (width := self._measure(text, font)) > (within or np.inf) and kept:
            kept = min(kept - 1, int(kept * (within or 0) / width))
            text = f"{whole[: kept - kept // 2]}…{whole[len(whole) - kept // 2 :]}"
        self._axes.text(
            x, y + 0.36 * size, text, color=colour, font=font, ha=align, parse_math=False, zorder=self._above()
        )
        return width

    def paragraph(self, x: float, y: float, text: str, within: float, size: float, colour: str, most: int) -> int:
        """Write up to `most` lines, the first centred on `y`. Return how many."""
        lines = [""]
        for word in text.split(" "):
            longer = f"{lines[-1]} {word}".lstrip()
            if lines[-1] and len(lines) < most and self._measure(*_lettering(longer, size, False)) > within:
                lines.append(word)
            else:
                lines[-1] = longer
        for number, line in enumerate(lines):
            self.text(x, y + 1.4 * size * number, line, size, colour, within=within)
        return len(lines)

    def image(self, pixels: Image.Image, box: Box, *, centred: bool = False) -> Box:
        """Fit an image into a box, and return the part that it takes."""
        left, top, width, height = box
        scale = min(width / pixels.width, height / pixels.height)
        wide, high = max(pixels.width * scale, 1), max(pixels.height * scale, 1)
        if centred:
            left, top = left + (width - wide) / 2, top + (height - high) / 2
        dots = pixels.resize((round(wide * _SCALE), round(high * _SCALE)), Image.Resampling.LANCZOS)
        extent = (left, left + wide, top + high, top)
        self._axes.imshow(dots, extent=extent, aspect="auto", interpolation="nearest", zorder=self._above())
        return left, top, wide, high

    def shape(
        self,
        points: Sequence[tuple[float, float]],
        fill: str = "none",
        edge: str = "none",
        width: float = 1,
        *,
        closed: bool = True,
    ) -> None:
        self._axes.add_artist(Polygon(points, closed=closed, fc=fill, ec=edge, lw=width, zorder=self._above()))

    def line(self, points: Sequence[tuple[float, float]], colour: str = LINE, width: float = 1) -> None:
        self.shape(points, edge=colour, width=width, closed=False)

    def rectangle(self, box: Box, fill: str = "none", edge: str = "none", width: float = 1) -> None:
        left, top, wide, high = box
        self.shape([(left, top), (left + wide, top), (left + wide, top + high), (left, top + high)], fill, edge, width)

    def disc(self, x: float, y: float, radius: float, fill: str = "none", edge: str = "none", width: float = 1) -> None:
        self._axes.add_artist(Circle((x, y), radius, fc=fill, ec=edge, lw=width, zorder=self._above()))

    def _above(self) -> int:
        self._layer += 1
        return self._layer

    def _measure(self, text: str, font: font_manager.FontProperties) -> float:
        return float(self._renderer.get_text_width_height_descent(text, font, False)[0]) / _SCALE


def _lettering(text: str, size: float, bold: bool) -> tuple[str, font_manager.FontProperties]:
    """Choose fonts that have the text's characters. One that none has is written as its code, like `\\u732b`."""
    families = {character: _family(character, bold) for character in text}
    if bold and any(family is None and _family(character, False) for character, family in families.items()):
        return _lettering(text, size, False)
    shown = "".join(each if families[each] else each.encode("unicode_escape").decode() for each in text)
    used = [_FONT, *sorted({family for family in families.values() if family} - {_FONT})]
    return shown, font_manager.FontProperties(family=used, weight="bold" if bold else "normal", size=size)


@cache
def _family(character: str, bold: bool) -> str | None:
    if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp"):
        return None
    # "Last Resort" has a stand-in for every character. Asking a family for a weight that it lacks would warn.
    faces = [
        face
        for face in font_manager.fontManager.ttflist
        if (face.style, face.weight, face.stretch) == ("normal", 700 if bold else 400, "normal")
        and not face.name.startswith(("Last Resort", "cm", "STIX"))
    ]
    for face in sorted(faces, key=lambda face: (face.name != _FONT, "Sans" not in face.name, face.name)):
        with suppress(OSError, RuntimeError):  # removed since matplotlib listed it, or not scalable
            if _opened(face.fname).get_char_index(ord(character)):
                return face.name
    return None


@cache
def _opened(file: str) -> FT2Font:
    return FT2Font(file)
