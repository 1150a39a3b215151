"""The picture that `explain` draws: the ranking, and below it one band for each class explained."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image

from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.report.figures.canvas import AMBER, BLUE, INK, LINE, MARGIN, MUTED, PANEL, RED, Box, Canvas, open_canvas
from fuzzydist.report.reasons import Json, score_formula

_BADGE = 17  # the side of a box's number
_COLUMN, _GUTTER, _COLUMNS = 384, 32, 3
_INNER = _COLUMNS * (_COLUMN + _GUTTER) - _GUTTER
_CHART = 144  # the height of an attribute's chart
_BAND = 2 * _CHART  # the height of a photo, and of the rules beside it
_MOST_LISTED, _RULED_OUT_LISTED = 8, 2  # rows of the ranking, and how many of them are kept for ruled-out classes
_RANK_ROW = 26
_GLOW, _TINT = "#ff4d12", "#2563c914"
_PATCH = 68
_MOST_ATTRIBUTES, _LOWEST_ATTRIBUTES = 24, 6  # of more than 24 attributes, the 6 with the lowest membership are drawn


@dataclass(frozen=True)
class FigureImages:
    photo: Image.Image | None  # None for a model of vectors
    heat_maps: dict[str, FloatArray | None]  # by class
    examples: dict[str, Image.Image]  # the training images that could be read, by digest
    view: Box = (0, 0, 1, 1)  # the part of the photo that a heat map covers: left, top, right and bottom in 0..1


def explanation_figure(caption: str, reasons: Json, images: FigureImages) -> bytes:
    """Return a PNG of an image's reasons. Each class in them must also have its `point` and `strong_rules`."""
    with open_canvas(_INNER + 2 * MARGIN) as canvas:
        y = _overview(canvas, caption, reasons, images.photo)
        for explained in reasons["classes"]:
            y = _class_band(canvas, y, explained, images)
        return canvas.png(_legend(canvas, y, reasons["classes"]))


def _left(column: int) -> int:
    return MARGIN + column * (_COLUMN + _GUTTER)


def _overview(canvas: Canvas, caption: str, reasons: Json, photo: Image.Image | None) -> float:
    """Draw the photo and the ranking. Return the `y` below them, as `_class_band` and `_legend` also do."""
    left = _left(1 if photo else 0)
    right = MARGIN + _INNER
    bottom = sum(canvas.image(photo, (MARGIN, MARGIN, _COLUMN, _BAND))[1::2]) if photo else 0
    tags = list(dict.fromkeys([reasons["label"], *reasons["labels"]])) if reasons["label"] else []
    no_tag = f"Unsure: {', '.join(reasons['unsure'])}" if reasons["unsure"] else "None of these"
    canvas.text(left, MARGIN + 12, ", ".join(tags) or no_tag, 26, bold=True, within=right - left)
    canvas.text(left, MARGIN + 44, caption, 13, MUTED, within=right - left)
    y = MARGIN + 76.0
    ranking = reasons["ranking"].replace("× ", "×\N{NO-BREAK SPACE}")
    y += 22 * canvas.paragraph(left, y, ranking, right - left, 16, INK, 2) + 16
    bars, notes = left + 140, left + 330
    canvas.text(bars, y, "score", 12, MUTED)
    canvas.text(notes, y, "confidence, or why it is ruled out", 12, MUTED)
    y += 24
    possible = reasons["possible"][: _MOST_LISTED - min(len(reasons["ruled_out"]), _RULED_OUT_LISTED)]
    for name in [*possible, *reasons["ruled_out"]][:_MOST_LISTED]:
        score, out = reasons["scores"][name], name in reasons["ruled_out"]
        canvas.text(left, y, name, 14, MUTED if out else INK, bold=name in tags, within=130)
        canvas.rectangle((bars, y - 6, 130, 12), PANEL)
        canvas.rectangle((bars, y - 6, 130 * score, 12), MUTED if out else BLUE)
        canvas.text(bars + 138, y, f"{score:.2f}", 13, MUTED if out else INK)
        if out:
            lines = canvas.paragraph(notes, y, _cause(name, reasons["ruled_out"][name]), right - notes, 12, MUTED, 2)
            y += 17 * (lines - 1)
        else:
            canvas.text(notes, y, f"{reasons['confidences'][name]:.2f}".replace("0.00", "< 0.01"), 13)
        y += _RANK_ROW
    if (more := len(reasons["scores"]) - _MOST_LISTED) > 0:
        canvas.text(left, y, f"and {more:,} more", 12, MUTED)
        y += _RANK_ROW
    return max(y - _RANK_ROW / 2, bottom) + 24


def _cause(name: str, sentence: str) -> str:
    return sentence.removeprefix(f"{name} is ruled out: ").removesuffix(".")


def _class_band(canvas: Canvas, y: float, explained: Json, images: FigureImages) -> float:
    canvas.line([(MARGIN, y), (MARGIN + _INNER, y)])
    y += 28
    name, ruled_out, tagged = explained["name"], explained["ruled_out"], explained["tagged"]
    no_tag = ("unsure", INK) if explained["unsure"] else ("possible", MUTED)
    state, colour = ("ruled out", RED) if ruled_out else ("tagged", BLUE) if tagged else no_tag
    used_width = canvas.text(MARGIN, y, name, 19, bold=True, within=_COLUMN - 80)
    canvas.text(MARGIN + used_width + 12, y + 2, state, 13, colour)
    score = f"score {explained['score']:.2f} {score_formula(explained)}"
    canvas.text(_left(1), y + 2, score, 14, within=_INNER - _COLUMN - _GUTTER)
    if ruled_out:
        y += 26
        canvas.text(MARGIN, y, _cause(name, ruled_out), 13, RED, within=_INNER)
    attributes = explained["attributes"]
    if len(attributes) > _MOST_ATTRIBUTES:
        y += 24
        note = f"The {_LOWEST_ATTRIBUTES} of {len(attributes):,} attributes with the lowest membership:"
        canvas.text(MARGIN, y, note, 13, MUTED)
        blamed = _cause(name, ruled_out or "").partition(" is ")[0]
        attributes = sorted(attributes, key=lambda each: (each["name"] != blamed, each["membership"]))
        del attributes[_LOWEST_ATTRIBUTES:]
    y += 24
    bottom, used_cells = y, set[tuple[int, int]]()
    if images.photo and explained["regions"]:
        _evidence(canvas, (MARGIN, y, _COLUMN, _BAND), explained, images.photo, images.heat_maps[name], images.view)
        _rules(canvas, y, explained, images.photo, images.examples)
        bottom, used_cells = y + _BAND, {(0, 0), (0, 1), (1, 0), (1, 1)}
    elif explained["rules"]:
        canvas.rectangle((MARGIN, y, _COLUMN, _CHART - 16), PANEL)
        canvas.text(MARGIN + _COLUMN / 2, y + _CHART / 2 - 8, "No rule for this class fires", 13, MUTED, align="center")
        bottom, used_cells = y + _CHART - 16, {(0, 0)}
    free = (cell for number in count() if (cell := divmod(number, _COLUMNS)) not in used_cells)
    for attribute, (row, column) in zip(attributes, free, strict=False):
        top = y + row * _CHART + 20 * bool(explained["regions"] and row >= 2)
        _attribute(canvas, _left(column), top, _COLUMN, attribute)
        bottom = max(bottom, top + _CHART)
    return bottom + 24


def _attribute(canvas: Canvas, left: float, top: float, width: float, attribute: Json) -> None:
    """Draw an attribute's histogram, its trapezoid and the image's value."""
    value, edges, counts = attribute["value"], attribute["edges"], attribute["counts"]
    colour = INK if attribute["membership"] > 0 else RED
    figures = f"{value:{'z.2f' if abs(value) >= 0.1 else 'z.2g'}} · membership {attribute['membership']:.2f}"
    used_width = canvas.text(left + width, top + 8, figures, 12, colour, align="right")
    canvas.text(left, top + 8, attribute["name"], 13, bold=True, within=width - used_width - 12)

    marks = [value, edges[0], edges[-1], *(corner for corner in attribute["trapezoid"] if corner is not None)]
    margin = 0.08 * (max(marks) - min(marks)) or 0.5
    low, high = min(marks) - margin, max(marks) + margin
    ceiling, floor = top + 34, top + _CHART - 34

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


def _evidence(
    canvas: Canvas, cell: Box, explained: Json, photo: Image.Image, heat: FloatArray | None, view: Box
) -> None:
    """Draw the photo in grey, glowing where the class's rules respond, and frame the regions that fired them."""
    shown = photo.convert("L").convert("RGB")
    if heat is not None:
        opacity = (np.clip((heat - 0.45) / 0.55, 0, 1) * 165).astype(np.uint8)
        x0, y0, x1, y1 = (round(share * side) for share, side in zip(view, photo.size * 2, strict=True))
        mask = Image.fromarray(opacity).resize((max(x1 - x0, 1), max(y1 - y0, 1)), Image.Resampling.BICUBIC)
        shown.paste(_GLOW, (x0, y0), mask)
    left, top, width, height = canvas.image(shown, cell)
    boxes = [
        (left + x * width, top + y * height, (right - x) * width, (bottom - y) * height)
        for x, y, right, bottom in (region["box"] for region in explained["regions"])
    ]
    for box in boxes:
        canvas.rectangle(box, edge=AMBER, width=2)
    for place, corner in enumerate(badge_corners(boxes)):
        _badge(canvas, *corner, place)
    if explained["point"]:
        _ring(canvas, left + explained["point"][0] * width, top + explained["point"][1] * height)


def badge_corners(boxes: Sequence[Box]) -> list[tuple[float, float]]:
    """Return each box's top left corner, or where an earlier badge is in the way, the next free place to its right."""
    corners: list[tuple[float, float]] = []
    for left, top, *_ in boxes:
        for x, y in sorted(corners):
            if abs(x - left) < _BADGE and abs(y - top) < _BADGE:
                left = x + _BADGE + 1
        corners.append((left, top))
    return corners


def _badge(canvas: Canvas, left: float, top: float, place: int) -> None:
    canvas.rectangle((left, top, _BADGE, _BADGE), AMBER)
    canvas.text(left + _BADGE / 2, top + _BADGE / 2, str(place + 1), 12, bold=True, align="center")


def _ring(canvas: Canvas, x: float, y: float) -> None:
    canvas.disc(x, y, 6, edge=INK, width=4.5)
    canvas.disc(x, y, 6, edge="white", width=2)


def _rules(canvas: Canvas, top: float, explained: Json, photo: Image.Image, examples: dict[str, Image.Image]) -> None:
    left, summed_regions = _left(1), set()
    for row, rule in enumerate(explained["strong_rules"]):
        y, region = top + row * (_BAND - _PATCH - 22) / 2, explained["regions"][rule["region"]]
        used_width = canvas.text(left, y + 8, f"Rule {rule['rule']}", 13, bold=True)
        note = f"adds {rule['contribution']:.3f}"
        if len(region["rules"]) > 1 and rule["region"] not in summed_regions:
            summed_regions.add(rule["region"])
            note += f"; the {len(region['rules'])} that fire here add {region['contribution']:.3f}"
        canvas.text(left + used_width + 8, y + 8, note, 12, MUTED, within=_COLUMN - used_width - 8)
        y += 22
        canvas.image(_crop(photo, region["box"]), (left, y, _PATCH, _PATCH))
        canvas.rectangle((left, y, _PATCH, _PATCH), edge=AMBER, width=2)
        _badge(canvas, left, y, rule["region"])
        for step, word in ((-8, "learnt"), (8, "from")):
            canvas.text(left + _PATCH + 28, y + _PATCH / 2 + step, word, 12, MUTED, align="center")
        start = left + _PATCH + 56
        patches = [patch for patch in rule["patches"] if patch["digest"] in examples]
        for place, patch in enumerate(patches):
            pixels = _crop(examples[patch["digest"]], patch["box"])
            x = start + place * (_PATCH + 6)
            canvas.image(pixels, (x, y, _PATCH, _PATCH))
            if patch["model_labelled"]:
                canvas.rectangle((x, y + _PATCH - 13, _PATCH, 13), PANEL)
                canvas.text(x + _PATCH / 2, y + _PATCH - 6.5, "model-labelled", 9, align="center")
        if not patches:
            canvas.rectangle((start, y, 3 * _PATCH + 12, _PATCH), PANEL)
            canvas.text(start + 1.5 * _PATCH + 6, y + _PATCH / 2, "examples out of reach", 12, MUTED, align="center")


def _crop(image: Image.Image, box: list[float]) -> Image.Image:
    """Return a box of an image, squeezed into a square."""
    left, top, right, bottom = (np.array(box) * (image.size * 2)).tolist()
    return image.resize((2 * _PATCH, 2 * _PATCH), Image.Resampling.BICUBIC, (left, top, right, bottom))


def _legend(canvas: Canvas, y: float, classes: list[Json]) -> float:
    canvas.line([(MARGIN, y), (MARGIN + _INNER, y)])
    x, y = float(MARGIN), y + 24

    def entry(text: str) -> float:
        return x + 24 + canvas.text(x + 24, y, text, 12, MUTED) + 28

    if any(explained["regions"] for explained in classes):
        canvas.rectangle((x + 1, y - 7, 14, 14), edge=AMBER, width=2)
        x = entry("where rules fired")
    if any(explained["point"] for explained in classes):
        canvas.rectangle((x - 2, y - 10, 20, 20), _GLOW)
        _ring(canvas, x + 8, y)
        x = entry("evidence; strongest at the ring")
    if any(explained["attributes"] for explained in classes):
        for step, high in enumerate((6, 14, 9)):
            canvas.rectangle((x + 5.5 * step, y + 7 - high, 5, high), LINE)
        x = entry("the class's examples")
        canvas.line([(x, y + 7), (x + 5, y - 6), (x + 11, y - 6), (x + 16, y + 7)], BLUE, 1.8)
        x = entry("membership; 0 is outside the class")
        canvas.line([(x + 8, y - 8), (x + 8, y + 8)], INK, 2)
        entry("this image")
    return y + 28
