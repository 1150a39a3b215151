"""Tags on collections as users have them: python -m benchmarks.rare_classes [--tuning] [PART OF A CASE'S NAME ...]

Each figure is the mean of 3 draws, with default options. As in `run`, the collection gives the background.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

from benchmarks.cases import CASES, Draw, Images
from benchmarks.training import micro_f1, top1, train_with_figures
from fuzzydist.fuzzy.features import BoolArray
from fuzzydist.fuzzy.methods.figures import CollectionBounds
from fuzzydist.fuzzy.scorer import Scorer, Scores
from fuzzydist.options import MethodOptions
from fuzzydist.summary import grid
from fuzzydist.training.background import MAX_IMAGES

DRAWS = 3
MAIN = (
    "fruit",
    "narrow scenes",
    "four objects",
    "person and cat",
    "cat alone at 2%",
    "two scenes at 4%",
    "eight scenes",
)


@dataclass(frozen=True)
class Outcome:
    truth: BoolArray
    found: Scores
    bounds: list[CollectionBounds | None]

    def figures(self) -> dict[str, float]:
        truth, found, present = self.truth, self.found, self.truth.any(axis=0)
        if not truth.any():
            return {"unknown": 1 - found.tagged.any(axis=1).mean()}
        hits, reached = found.tagged & truth, (found.tagged | found.unsure) & truth
        return {
            "precision": hits.sum() / max(found.tagged.sum(), 1),
            "recall": hits.sum() / truth.sum(),
            "F1": micro_f1(truth, found.tagged),
            "top-1": top1(truth, found) / truth.any(axis=1).mean(),
            "mAP": average_precision_score(truth[:, present], found.scores[:, present]),
            "unknown": 1 - found.tagged.any(axis=1).mean(),
            "ruled out": 1 - found.possible[truth].mean(),
            "or unsure": reached.sum() / truth.sum(),
            "unsure per member": found.unsure.sum() / truth.sum(),
        }

    def by_class(self) -> np.ndarray:
        """Return (classes, 3): the recall, that of the tags and the unsure images, and the unsure images per member."""
        truth, found = self.truth, self.found
        counted = found.tagged & truth, (found.tagged | found.unsure) & truth, found.unsure
        return np.column_stack([each.sum(axis=0) / np.maximum(truth.sum(axis=0), 1) for each in counted])

    def ranges(self) -> list[tuple[bool, float, float]]:
        """Return, for each class with printed ranges, whether both hold the real figure, and their widths."""
        ranges = []
        for truth, tagged, bounds in zip(self.truth.T, self.found.tagged.T, self.bounds, strict=True):
            if bounds:
                hits = (truth & tagged).sum()
                holds = hits >= bounds.precision * tagged.sum() and hits >= bounds.recall * truth.sum()
                ranges.append((holds, 1 - bounds.precision, 1 - bounds.recall))
        return ranges


def trained(examples: Images, collection: Images | None, seed: int) -> tuple[Scorer, list[CollectionBounds | None]]:
    background = None
    if collection:
        background = collection.features.take(np.random.default_rng(seed).permutation(len(collection))[:MAX_IMAGES])
    with threadpool_limits(1):
        return train_with_figures(
            examples.features, examples.truth, MethodOptions(seed=seed), background=background, groups=examples.groups
        )


def measure(name: str, seed: int, tuning: bool, with_background: bool) -> Outcome:
    examples, collection = CASES[name](Draw(seed, tuning))
    scorer, bounds = trained(examples, collection if with_background else None, seed)
    return Outcome(collection.truth, scorer(collection.features), bounds)


def inside_and_outside(name: str, seed: int, tuning: bool) -> list[float]:
    """Let each half of the collection be the background in turn. Return the same images' recall inside and outside."""
    examples, collection = CASES[name](Draw(seed, tuning))
    half = np.random.default_rng(seed).random(len(collection)) < 0.5
    first, second = (trained(examples, collection.take(each), seed)[0](collection.features) for each in (half, ~half))
    return [np.where(each[:, None], first.tagged, second.tagged)[collection.truth].mean() for each in (half, ~half)]


def later_foreign(seed: int, tuning: bool) -> list[float]:
    """Return the unknown share of fruit that arrives after the training, and that of the scenes themselves."""
    draw = Draw(seed, tuning)
    examples, collection = draw.junk_among_scenes()
    scorer, fruit = trained(examples, collection, seed)[0], draw.collection("fruit", ["lime"])
    return [1 - scorer(each.features).tagged.any(axis=1).mean() for each in (fruit, collection)]


def show(outcomes: dict[tuple[str, bool], list[Outcome]]) -> None:
    rows, titles = [], list(max((draws[0].figures() for draws in outcomes.values()), key=len))
    for (name, used), draws in outcomes.items():
        means = np.mean([[each.figures().get(title, np.nan) for title in titles] for each in draws], axis=0)
        rows.append([name if used else "  --no-background", *("." if np.isnan(x) else f"{x:.3f}" for x in means)])
    print(grid(["", *titles], rows))
    rows, every_range = [], []
    for (name, used), draws in outcomes.items():
        if used and draws[0].truth.any():
            by_class, ranges = (
                np.mean([each.by_class() for each in draws], axis=0),
                [r for d in draws for r in d.ranges()],
            )
            worst = (
                *by_class[:, :2].min(axis=0),
                by_class[:, 2].max(),
                *(np.mean(ranges, axis=0) if ranges else [np.nan] * 3),
            )
            rows.append([name, *(f"{x:.2f}" for x in worst)])
            every_range += ranges
    print(grid(["worst class", "recall", "or unsure", "unsure per member", "ranges hold", "widths", ""], rows))
    print(
        "{} printed pairs of ranges: {:.1%} hold; mean widths {:.2f} and {:.2f}".format(
            len(every_range), *np.mean(every_range, axis=0)
        )
    )
    if all((name, True) in outcomes for name in MAIN):
        mean = np.mean([each.figures()["F1"] for name in MAIN for each in outcomes[name, True]])
        print(f"Mean F1 of the seven main cases: {mean:.3f}")


def main(*arguments: str) -> None:
    tuning, wanted = "--tuning" in arguments, [each for each in arguments if each != "--tuning"]
    names = [name for name in CASES if not wanted or any(each in name for each in wanted)]
    for name in names:
        CASES[name](Draw(0, tuning))  # extracts the descriptors that are not cached yet
    with ProcessPoolExecutor(2) as pool:
        runs = {
            (name, used): [pool.submit(measure, name, seed, tuning, used) for seed in range(DRAWS)]
            for name in names
            for used in ((True,) if "alone" in name else (True, False))
        }
        show({key: [future.result() for future in futures] for key, futures in runs.items()})
        for name in (name for name in MAIN if name in names):
            recalls = np.mean([*pool.map(inside_and_outside, [name] * DRAWS, range(DRAWS), [tuning] * DRAWS)], axis=0)
            print("{}: recall {:.3f} inside the background, {:.3f} outside".format(name, *recalls))
        if not wanted:
            unknown = np.mean([*pool.map(later_foreign, range(DRAWS), [tuning] * DRAWS)], axis=0)
            print(
                "Scenes with junk examples: {:.1%} of later fruit is unknown, and {:.1%} of the scenes".format(*unknown)
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
