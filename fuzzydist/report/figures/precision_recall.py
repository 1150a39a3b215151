"""The picture of `evaluate --plot`: one precision-recall curve per class."""

import math
from collections.abc import Mapping

import numpy as np

from fuzzydist.report.curves import Curve
from fuzzydist.report.figures.canvas import BLUE, LINE, MARGIN, MUTED, RED, Canvas, open_canvas

_MOST_POINTS = 4000  # of one curve; that is 20 for each pixel
_SIDE, _AXIS, _TITLE, _HEADER = 200, 44, 30, 64
_MOST_COLUMNS, _LEAST_WIDTH = 5, 560


def curves_figure(caption: str, curves: Mapping[str, Curve], note: str) -> bytes:
    """Return a PNG file with the curves. The `note` says which are left out, if any are."""
    columns = max(min(len(curves), _MOST_COLUMNS), 1)
    width = max(2 * MARGIN + columns * (_AXIS + _SIDE), _LEAST_WIDTH)
    with open_canvas(width) as canvas:
        canvas.text(MARGIN, MARGIN, caption, 15, bold=True, within=width - 2 * MARGIN)
        legend = f"Precision (up) against recall (right). The dot marks the tags as they are. {note}".rstrip()
        canvas.text(MARGIN, MARGIN + 22, legend, 12, MUTED, within=width - 2 * MARGIN)
        for number, (name, curve) in enumerate(curves.items()):
            row, column = divmod(number, columns)
            left, top = MARGIN + _AXIS + column * (_AXIS + _SIDE), _HEADER + _TITLE + row * (_TITLE + _SIDE + _AXIS)
            _draw_curve(canvas, left, top + 8, name, curve)
        return canvas.png(_HEADER + math.ceil(len(curves) / columns) * (_TITLE + _SIDE + _AXIS) + 8)


def _draw_curve(canvas: Canvas, left: float, top: float, name: str, curve: Curve) -> None:
    def point(recall: float, precision: float) -> tuple[float, float]:
        return left + _SIDE * recall, top + _SIDE * (1 - precision)

    canvas.text(left, top - 16, name, 13, bold=True, within=_SIDE)
    for tick in (0, 0.25, 0.5, 0.75, 1):
        canvas.line([point(tick, 0), point(tick, 1)], LINE)
        canvas.line([point(0, tick), point(1, tick)], LINE)
        canvas.text(point(tick, 0)[0], top + _SIDE + 12, f"{tick:g}", 10, MUTED, align="center")
        canvas.text(left - 6, point(0, tick)[1], f"{tick:g}", 10, MUTED, align="right")
    if len(curve.recalls):
        drawn = np.linspace(0, len(curve.recalls) - 1, min(len(curve.recalls), _MOST_POINTS)).round().astype(np.intp)
        points = [point(*each) for each in zip(curve.recalls[drawn], curve.precisions[drawn], strict=True)]
        canvas.line([point(0, curve.precisions[0]), *points], BLUE, 1.8)
    precision, recall = curve.current
    if precision is not None and recall is not None:
        canvas.disc(*point(recall, precision), 4.5, RED, "white")
