"""Fixed pictures on which a faster form of a network is calibrated, and then checked against float32.

They are never the user's own, so that no image's descriptors depend on the rest of a collection.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from fuzzydist.descriptors.neural import Floats, Pixels

_SHAPES = 3000


def sample_photos() -> list[Image.Image]:
    """Return the two photos that come with scikit-learn."""
    from sklearn.datasets import load_sample_images

    return [Image.fromarray(pixels) for pixels in load_sample_images().images]


def probes(size: int, count: int, seed: int) -> Pixels:
    """Return (count, size, size, 3): parts of photos, some turned and recoloured, and every fourth a heap of shapes."""
    random, photos = np.random.default_rng(seed), sample_photos()
    pictures = []
    for number in range(count):
        if number % 4 == 3:
            pictures.append(_shapes(size, random))
            continue
        photo = photos[len(pictures) % 3 % 2]
        side = min(photo.size) * random.uniform(0.3, 1)
        left, top = (random.uniform(0, length - side) for length in photo.size)
        pixels = np.asarray(photo.resize((size, size), Image.Resampling.BICUBIC, (left, top, left + side, top + side)))
        pictures.append(np.rot90(pixels[..., random.permutation(3)], number // 4) if number >= 4 else pixels)
    return np.stack(pictures)


def agreement(found: tuple[Floats, NDArray[Any]], expected: tuple[Floats, NDArray[Any]]) -> tuple[float, float]:
    """Return the mean cosine between two forms' vectors, and between their regions. It is 0 if any value is NaN."""
    cosines = []
    for pair in zip(found, expected, strict=True):
        one, other = np.asarray(pair, np.float32)
        lengths = np.linalg.norm(one, axis=-1) * np.linalg.norm(other, axis=-1)
        with np.errstate(invalid="ignore"):
            each = np.where((one == other).all(axis=-1), 1, np.vecdot(one, other) / np.maximum(lengths, 1e-30))
        cosines.append(float(np.nan_to_num(each.mean())) if each.size else 1.0)
    return cosines[0], cosines[1]


def _shapes(size: int, random: np.random.Generator) -> Pixels:
    """Draw the "dead leaves" model, whose edges and scales have the statistics of photos."""
    picture = Image.new("RGB", (2 * size, 2 * size))
    draw = ImageDraw.Draw(picture)
    for number in range(_SHAPES):
        radii = size / 2 / (1 + number) ** 0.55 * random.uniform(0.5, 2) * random.uniform(0.2, 2, 2)
        centre = random.uniform(0, 2 * size, 2)
        colour = (random.uniform(0, 255) + random.normal(0, 35, 3)).clip(0, 255).astype(int)
        (draw.ellipse if number % 2 else draw.rectangle)([*(centre - radii), *(centre + radii)], tuple(colour))
    return np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC))
