"""Simple scenes drawn from a seed, so that the demo needs no photos."""

import itertools
import math
import random

from PIL import Image, ImageDraw

SCENES = ("city", "coast", "forest", "mountain")
_SIDE = 512  # a scene is drawn at twice its final size, for smooth edges

Colour = tuple[int, int, int]


def sketch(scene: str, seed: int) -> Image.Image:
    """Draw one of `SCENES`, two of them joined by `+`, or `chequers`, which resembles none of them."""
    painter = _Painter(random.Random(f"{scene} {seed}"))
    parts = scene.split("+")
    if scene == "chequers":
        painter.chequers()
    else:
        painter.sky_and_ground()
        for part in ("mountain", "city", "coast", "forest"):  # from far to near
            if part in parts:
                getattr(painter, part)(len(parts) == 1)
    return painter.image.resize((_SIDE // 2, _SIDE // 2), Image.Resampling.LANCZOS)


class _Painter:
    def __init__(self, generator: random.Random) -> None:
        self.uniform = generator.uniform
        self.image = Image.new("RGB", (_SIDE, _SIDE))
        self.draw = ImageDraw.Draw(self.image)
        self.horizon = self.uniform(260, 340)

    def vary(self, colour: Colour, spread: float = 18) -> Colour:
        shift = self.uniform(-spread, spread)
        red, green, blue = (int(min(255, max(0, part + shift + self.uniform(-spread, spread) / 2))) for part in colour)
        return red, green, blue

    def gradient(self, top: float, bottom: float, first: Colour, last: Colour) -> None:
        for y in range(int(top), int(bottom)):
            share = (y - top) / (bottom - top)
            self.draw.line([0, y, _SIDE, y], tuple(int(a + (b - a) * share) for a, b in zip(first, last, strict=True)))

    def sky_and_ground(self) -> None:
        low_sky = (250, 200, 150) if self.uniform(0, 1) < 0.25 else (205, 228, 245)  # dusk, or day
        self.gradient(0, self.horizon, self.vary((95, 150, 220)), self.vary(low_sky))
        self.gradient(self.horizon, _SIDE, self.vary((130, 160, 90)), self.vary((80, 120, 60)))
        for _ in range(int(self.uniform(0, 4))):
            x, y = self.uniform(0, _SIDE), self.uniform(20, 130)
            for puff in range(4):
                left, top = x + 20 * puff, y + self.uniform(-9, 9)
                self.draw.ellipse([left, top, left + 52, top + 28], (248, 249, 252))

    def mountain(self, alone: bool) -> None:
        base = self.horizon + (70 if alone else 2)
        for _ in range(int(self.uniform(3, 6))):
            x, height = self.uniform(30, _SIDE - 30), self.uniform(150, 270) * (1 if alone else 0.33)
            half, top = height * self.uniform(0.7, 1.0), base - height
            self.draw.polygon([x - half, base, x, top, x + half, base], self.vary((125, 120, 128)))
            self.draw.polygon([x + half / 4, base, x, top, x + half, base], self.vary((88, 85, 98)))
            snow = [(x + half * 0.1 * step, top + height * (0.3 if step % 2 else 0.22)) for step in range(-3, 4)]
            self.draw.polygon([(x, top), *snow], (246, 247, 252))

    def city(self, alone: bool) -> None:
        base = self.horizon + (130 if alone else 60)
        if alone:
            self.draw.rectangle([0, base - 10, _SIDE, _SIDE], self.vary((75, 75, 80)))
        x = self.uniform(-30, 0)
        while x < _SIDE:
            width, top = self.uniform(55, 100), base - self.uniform(150, 350)
            self.draw.rectangle([x, top, x + width, base], self.vary((115, 115, 128), 40))
            for left in range(int(x) + 9, int(x + width) - 12, 18):
                for y in range(int(top) + 12, int(base) - 18, 24):
                    lit = self.uniform(0, 1) < 0.5
                    self.draw.rectangle([left, y, left + 9, y + 13], (250, 230, 150) if lit else (45, 55, 75))
            x += width + self.uniform(0, 14)

    def coast(self, alone: bool) -> None:
        self.gradient(self.horizon, _SIDE, self.vary((20, 85, 160)), self.vary((60, 185, 200)))
        for _ in range(60):
            x, y = self.uniform(-20, _SIDE), self.uniform(self.horizon + 4, _SIDE)
            self.draw.arc([x, y, x + 14 + (y - self.horizon) / 4, y + 8], 180, 360, (215, 238, 248), 2)
        level, slope, phase = self.uniform(430, 470), self.uniform(-0.2, 0.2), self.uniform(0, 6)
        for lift, colour in ((12, (245, 250, 252)), (0, self.vary((232, 212, 160)))):
            shore = [
                (x, level - lift + slope * (x - 256) + 9 * math.sin(x / 40 + phase)) for x in range(0, _SIDE + 8, 8)
            ]
            self.draw.polygon([*shore, (_SIDE, _SIDE), (0, _SIDE)], colour)

    def forest(self, alone: bool) -> None:
        first = self.horizon if alone else 450
        for base in sorted(self.uniform(first, _SIDE + 30) for _ in range(int(self.uniform(25, 45)) if alone else 18)):
            x, height, green = self.uniform(0, _SIDE), self.uniform(120, 210), self.vary((32, 98, 48), 25)
            self.draw.rectangle([x - 5, base - 30, x + 5, base], self.vary((88, 60, 38)))
            for tier in range(3):
                bottom, half = base - 22 - tier * height * 0.22, height * (0.26 - 0.055 * tier)
                self.draw.polygon([x - half, bottom, x, bottom - height * 0.45, x + half, bottom], green)

    def chequers(self) -> None:
        colours = [self.vary((200, 40, 50)), self.vary((245, 240, 230))]
        for y, x in itertools.product(range(0, _SIDE, 64), repeat=2):
            self.draw.rectangle([x, y, x + 64, y + 64], colours[(x + y) // 64 % 2])
