"""Collections as users have them, put together from the public ones: the classes are rare, absent or changed.

A case takes its examples from a training split, and its collection from the test splits. For `tuning`, the collection
is what remains of the training splits instead. VOC then gives fewer examples, so that some of each class remain.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from benchmarks.datasets import Split, load, manifest
from fuzzydist.fuzzy.copies import group_codes
from fuzzydist.fuzzy.features import BoolArray, Features, IntArray

FOUR = ("aeroplane", "cat", "dog", "train")
SCENES = ("coast", "forest", "highway", "insidecity", "mountain", "opencountry", "street", "tallbuilding")
INDOORS = ("cat", "sofa", "diningtable", "tvmonitor")
BLUR = 2

_load = cache(load)


@dataclass(frozen=True)
class Images:
    features: Features
    truth: BoolArray  # (images, the case's classes)
    groups: IntArray  # (images,): stated codes, 0 for none

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: IntArray | BoolArray) -> "Images":
        return Images(self.features.take(rows), self.truth[rows], self.groups[rows])

    def __add__(self, other: "Images") -> "Images":
        features = Features.concatenate([self.features, other.features])
        return Images(features, np.concatenate([self.truth, other.truth]), np.concatenate([self.groups, other.groups]))


Case = tuple[Images, Images]  # the examples, and the collection


def _images(split: Split, classes: Sequence[str]) -> Images:
    absent = np.zeros(len(split.truth), bool)
    columns = [split.truth[:, split.classes.index(name)] if name in split.classes else absent for name in classes]
    return Images(split.features, np.column_stack(columns), np.zeros(len(absent), np.int64))


class Draw:
    """One random choice of each case's examples and collection."""

    def __init__(self, seed: int, tuning: bool) -> None:
        self.random, self.tuning = np.random.default_rng(seed), tuning

    def split(self, name: str, classes: Sequence[str], per_class: int, blur: float = 0) -> Case:
        known = _images(_load(name, "train"), classes)
        chosen = self.examples(known, per_class * 3 // 5 if self.tuning and name == "voc" else per_class)
        return known.take(chosen), self.collection(name, classes, blur, chosen)

    def examples(self, known: Images, per_class: int) -> BoolArray:
        chosen = np.zeros(len(known), bool)
        for column in known.truth.T:
            chosen[self.random.permutation(np.flatnonzero(column))[:per_class]] = True
        return chosen

    def collection(self, name: str, classes: Sequence[str], blur: float = 0, used: BoolArray | None = None) -> Images:
        images = _images(_load(name, "train" if self.tuning else "test", blur=blur), classes)
        if not self.tuning:
            return images
        return images.take(self.random.permutation(len(images) if used is None else np.flatnonzero(~used))[:900])

    def with_share(self, images: Images, share: float) -> Images:
        """Drop positives, or else negatives, until the positives are this share."""
        order = self.random.permutation(len(images))
        is_positive = images.truth.any(axis=1)[order]
        positives, negatives = order[is_positive], order[~is_positive]
        positives = positives[: round(len(negatives) * share / (1 - share))]
        return images.take(
            np.concatenate([positives, negatives[: round(len(positives) * (1 - share) / share) or None]])
        )

    def four_objects(self, blur: float = 0) -> Case:
        examples, photos = self.split("voc", FOUR, 25, blur)
        return examples, photos + self.collection("osr", FOUR, blur)

    def scenes(self, classes: Sequence[str], share: float | None = None, blur: float = 0) -> Case:
        examples, photos = self.split("osr", classes, 30, blur)
        return examples, photos if share is None else self.with_share(photos, share)

    def person_and_cat(self) -> Case:
        return self.split("voc", ("cat", "person"), 30)

    def cat_alone(self) -> Case:
        examples, photos = self.split("voc", ("cat",), 30)
        return examples, self.with_share(photos + self.collection("osr", ("cat",)), 0.02)

    def only_positives(self) -> Case:
        examples, photos = self.split("osr", ("coast",), 30)
        return examples, photos.take(photos.truth[:, 0])

    def foreign(self) -> Case:
        """Scenes with one label in ten wrong, and a collection of indoor photos."""
        examples, _ = self.split("osr", SCENES, 30)
        for row in self.random.choice(len(examples), len(examples) // 10, replace=False):
            examples.truth[row] = np.roll(examples.truth[row], self.random.integers(1, len(SCENES)))
        photos = self.collection("voc", INDOORS)
        photos = photos.take(photos.truth.any(axis=1))
        return examples, Images(photos.features, np.zeros((len(photos), len(SCENES)), bool), photos.groups)

    def whole(self, name: str, stated: bool = False) -> Case:
        """Every class of a public collection, with all its examples. For tuning, a third of them is the collection."""
        parts = []
        for split_name in ("train",) if self.tuning else ("train", "test"):
            split = _load(name, split_name)
            groups = np.arange(len(split.truth)) + 1
            if name == "tiles":
                groups = group_codes([row["group"] for row in manifest(name, split_name)])
            parts.append(Images(split.features, split.truth, groups))
        if self.tuning:
            [images] = parts
            held = np.zeros(len(images), bool)
            for column in images.truth.T if name == "tiles" else [np.ones(len(images), bool)]:
                held |= np.isin(images.groups, self.random.permutation(np.unique(images.groups[column]))[::3])
            parts = [images.take(~held), images.take(held)]
        examples, photos = (Images(each.features, each.truth, each.groups * stated) for each in parts)
        return examples, Images(photos.features, photos.truth, 0 * photos.groups)


def every_image(draw: Draw, name: str, classes: Sequence[str]) -> Case:
    """Return 30 examples per class, and as the collection every other image of both splits."""
    known, test = (_images(_load(name, split), classes) for split in ("train", "test"))
    chosen = draw.examples(known, 30)
    return known.take(chosen), known.take(~chosen) + test


CASES: dict[str, Callable[[Draw], Case]] = {
    "four objects": Draw.four_objects,
    "two scenes at 4%": partial(Draw.scenes, classes=("coast", "highway"), share=0.04),
    "person and cat": Draw.person_and_cat,
    "cat alone at 2%": Draw.cat_alone,
    "highway alone at 2%": partial(Draw.scenes, classes=("highway",), share=0.02),
    "coast alone at 100%": Draw.only_positives,
    "eight scenes": partial(Draw.scenes, classes=SCENES),
    "eight noisy scenes, indoor photos": Draw.foreign,
    "four objects, grey and blurred": partial(Draw.four_objects, blur=BLUR),
    "two scenes at 4%, grey and blurred": partial(Draw.scenes, classes=("coast", "highway"), share=0.04, blur=BLUR),
    "eight scenes, grey and blurred": partial(Draw.scenes, classes=SCENES, blur=BLUR),
    "all of OSR": partial(Draw.whole, name="osr"),
    "all of VOC": partial(Draw.whole, name="voc"),
    "tiles": partial(Draw.whole, name="tiles"),
    "tiles with groups": partial(Draw.whole, name="tiles", stated=True),
}
