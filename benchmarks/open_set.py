"""How honest "definitely not" and "unknown" are, under the OSR model: python -m benchmarks.open_set"""

import io

import numpy as np
from PIL import Image

from benchmarks.datasets import Split, load
from benchmarks.training import draw, train
from fuzzydist.descriptors.decode import decode
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.fuzzy.features import BoolArray, Features
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.options import MethodOptions

FOREIGN = ("cat", "sofa", "diningtable", "tvmonitor")


def foreign_photos() -> Features:
    splits = [load("voc", "train"), load("voc", "test")]
    return Features.concatenate(
        [split.features.take(split.truth[:, np.isin(split.classes, FOREIGN)].any(axis=1)) for split in splits]
    )


def flipped(truth: BoolArray, share: float, seed: int) -> BoolArray:
    """Give this share of the examples another class at random."""
    random, wrong = np.random.default_rng(seed), truth.copy()
    for row in random.choice(len(truth), round(share * len(truth)), replace=False):
        wrong[row] = np.roll(truth[row], random.integers(1, truth.shape[1]))
    return wrong


def coasts_below_mountains(split: Split, count: int = 40) -> Features:
    """Describe pictures made of a mountain, squeezed into the upper half, and the lower half of a coast."""
    recipe = new_recipe("dinov2", None)
    extract = recipe.extractor(recipe.load_weights())
    mountains, coasts = (np.flatnonzero(split.truth[:, split.classes.index(c)]) for c in ("mountain", "coast"))
    parts = []
    for mountain, coast in zip(mountains[:count], coasts[:count], strict=True):
        picture, file = Image.open(split.paths[coast]), io.BytesIO()
        picture.paste(Image.open(split.paths[mountain]).resize((picture.width, picture.height // 2)))
        picture.save(file, "PNG")
        found = extract(decode(file.getvalue(), recipe.size))
        local = recipe.local_values(found.local.tobytes())
        parts.append(Features(found.vector[None], local, found.positions, np.array([0, len(local)])))
    return Features.concatenate(parts)


def main() -> None:
    known, test, foreign = load("osr", "train"), load("osr", "test"), foreign_photos()
    mixed, both = coasts_below_mountains(test), np.isin(test.classes, ("coast", "mountain"))

    def report(title: str, scorers: list[Scorer]) -> None:
        possible = np.stack([scorer(test.features).confidences > 0 for scorer in scorers])
        unknown, caught = (
            np.mean([~scorer(images).is_label.any(axis=1) for scorer in scorers]) for images in (test.features, foreign)
        )
        ranked = np.mean([scorer(mixed).confidences[:, both].all(axis=1) for scorer in scorers])
        print(
            f"{title}: true class ruled out {1 - possible[:, test.truth].mean():.1%}, "
            f"{possible.sum(axis=2).mean():.2f} possible, unknown {unknown:.1%}, "
            f"foreign unknown {caught:.1%}, coast and mountain both ranked {ranked:.0%}"
        )

    report("all examples", [train(known.features, known.truth)])
    report("3% flipped", [train(known.features, flipped(known.truth, 0.03, seed)) for seed in range(2)])
    for per_class, share in ((30, 0), (30, 0.03), (20, 0), (10, 0), (5, 0)):
        draws = [draw(known.truth, per_class, seed) for seed in range(5)]
        scorers = [
            train(known.features.take(rows), flipped(known.truth[rows], share, seed)) for seed, rows in enumerate(draws)
        ]
        report(f"{per_class} per class, {share:.0%} flipped", scorers)
    for rate in (0.005, 0.05, 0.1):
        report(f"miss rate {rate}", [train(known.features, known.truth, MethodOptions("fqrc", miss_rate=rate))])


if __name__ == "__main__":
    main()
