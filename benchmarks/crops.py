"""A thousand classes that are near enough to confuse: each is one OSR photo, and its images are random crops of it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from benchmarks.datasets import labelled_paths

SIZE = 112  # of the recipe, in pixels: about that of a crop
SIDES = 0.3, 0.55  # of a crop, as a share of its photo's side. Two crops of a photo often have no pixel in common.


def photos(count: int) -> dict[str, Path]:
    """Return the first photos of a fixed shuffle, by the names of their classes. They show eight kinds of scene."""
    paths = list(labelled_paths("osr", "train"))
    chosen = (paths[number] for number in np.random.default_rng(0).permutation(len(paths))[:count])
    return {f"{path.parent.name}-{number:04}": path for number, path in enumerate(chosen)}


def write_crops(folder: Path, classes: dict[str, Path], per_class: int, seed: int) -> Path:
    """Write a folder for each class. Half of the crops are mirrored, and their brightness and colour vary."""
    random = np.random.default_rng(seed)
    for name, path in classes.items():
        (folder / name).mkdir(parents=True)
        photo = Image.open(path).convert("RGB")
        for number in range(per_class):
            side = round(random.uniform(*SIDES) * min(photo.size))
            left, top = (int(random.integers(length - side + 1)) for length in photo.size)
            crop = photo.crop((left, top, left + side, top + side))
            crop = ImageOps.mirror(crop) if random.random() < 0.5 else crop
            for enhancer in (ImageEnhance.Brightness, ImageEnhance.Color):
                crop = enhancer(crop).enhance(random.uniform(0.7, 1.3))
            crop.save(folder / name / f"{number}.jpg", quality=90)
    return folder
