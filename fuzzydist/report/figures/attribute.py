"""One attribute in the picture of an explanation: its histogram, its trapezoid and the image's value."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from fuzzydist.report.figures.canvas import BLUE, INK, LINE, MUTED, RED, Canvas
from fuzzydist.report.reasons import Json

HEIGHT = 144
_TINT = "#2563c914"


def draw_attribute(canvas: Canvas, left: float, top: float, width: float, attribute: Json) -> None:
    value, edges, counts = attribute["value"], attribute["edges"], attribute["counts"]
    colour = INK if attribute["membership"] > 0 else RED
    figures = f"{value:{'z.2f' if abs(value) >= 0.1 else 'z.2g'}} · membership {attribute['membership']:.2f}"
    used_width = canvas.text(left + width, top + 8, figures, 12, colour, align="right")
    canvas.text(left, top + 8, attribute["name"], 13, bold=True, within=width - used_width - 12)

    marks = [value, edges[0], edges[-1], *(corner for corner in attribute["trapezoid"] if corner is not None)]
    margin = 0.08 * (max(marks) - min(marks)) or 0.5
    low, high = min(marks) - margin, max(marks) + margin
    ceiling, floor = top + 34, top + HEIGHT - 34

    def x(at: float) -> float:
        return float(left + width * (at - low) / (high - low))

    # An open side of the trapezoid stays at full height up to the edge of the chart.
    start, a, b, end = attribute["trapezoid"]
    outline = [(left, ceiling)] if a is None else [(left, floor), (x(start), floor), (x(a), ceiling)]
    outline += [(left + width, ceiling)] if b is None else [(x(b), ceiling), (x(end), floor), (left + width, floor)]
    canvas.polygon([(left, floor), *outline, (left + width, floor)], _TINT)
    for number in np.flatnonzero(counts).tolist():
        bar_height = 0.85 * (floor - ceiling) * counts[number] / max(counts)
        bar_width = max(x(edges[number + 1]) - x(edges[number]), 1.5)
        canvas.rectangle((x(edges[number]), floor - bar_height, bar_width, bar_height), "#aab2c0")
    canvas.line([(left, floor), (left + width, floor)], LINE)
    canvas.line(outline, BLUE, 1.8)
    for tick in MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high):
        if left + 10 <= x(tick) <= left + width - 10:
            canvas.line([(x(tick), floor), (x(tick), floor + 4)], MUTED)
            canvas.text(x(tick), floor + 13, f"{round(tick, 12):zg}", 11, MUTED, align="center")
    canvas.line([(x(value), ceiling - 8), (x(value), floor)], colour, 2)
    canvas.disc(x(value), floor - (floor - ceiling) * attribute["membership"], 4.5, colour, "white")
