"""Tags on collections as users have them: python -m benchmarks.rare_classes [--tuning] [PART OF A CASE'S NAME ...]

Each figure is the mean of 3 draws, with default options. As in `run`, the collection gives the background.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from threadpoolctl import threadpool_limits

from benchmarks.cases import CASES, Draw, Images
from benchmarks.training import micro_f1, top1, train_with_figures
from fuzzydist.options import MethodOptions
from fuzzydist.summary import grid
from fuzzydist.training.background import MAX_IMAGES

DRAWS = 3
FIGURES = ["precision", "recall", "F1", "F1 of label", "top-1", "mAP", "unknown", "ruled out", "printed gap"]


def measure(name: str, seed: int, tuning: bool, with_background: bool) -> list[float]:
    """Return FIGURES. The last is how far the precision that `train` prints is from the real one, on average."""
    examples, collection = CASES[name](Draw(seed, tuning))
    background = collection.take(np.random.default_rng(seed).permutation(len(collection))[:MAX_IMAGES])
    groups = np.concatenate([examples.groups, background.groups]) if with_background else examples.groups
    with threadpool_limits(1):
        scorer, printed = train_with_figures(
            examples.features,
            examples.truth,
            MethodOptions(seed=seed),
            background=background.features if with_background else None,
            groups=groups,
        )
        found, truth = scorer(collection.features), collection.truth
    unknown = 1 - found.is_label.any(axis=1).mean()
    if not truth.any():
        return [*[np.nan] * 6, unknown, np.nan, np.nan]
    hits, present = found.tagged & truth, truth.any(axis=0)
    precisions = hits.sum(axis=0) / np.maximum(found.tagged.sum(axis=0), 1)
    return [
        hits.sum() / max(found.tagged.sum(), 1),
        hits.sum() / truth.sum(),
        micro_f1(truth, found.tagged),
        micro_f1(truth, found.is_label),
        top1(truth, found) / truth.any(axis=1).mean(),
        average_precision_score(truth[:, present], found.scores[:, present]),
        unknown,
        1 - found.possible[truth].mean(),
        np.abs(precisions - [each.precision for each in printed]).mean(),
    ]


def rival_map(examples: Images, collection: Images) -> float:
    """Return the mAP of logistic regression on the same vectors, with a cross-validated penalty."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(LogisticRegression(max_iter=2000), {"C": [1, 10, 100, 1000]}, cv=folds)
    search.fit(examples.features.vectors, examples.truth.argmax(axis=1))
    return float(average_precision_score(collection.truth, search.predict_proba(collection.features.vectors)))


def main(*arguments: str) -> None:
    tuning, wanted = "--tuning" in arguments, [each for each in arguments if each != "--tuning"]
    names = [name for name in CASES if not wanted or any(each in name for each in wanted)]
    for name in names:
        CASES[name](Draw(0, tuning))  # extracts the descriptors that are not cached yet
    rows = []
    with ProcessPoolExecutor(2) as pool:
        runs = {
            (name, used): [pool.submit(measure, name, seed, tuning, used) for seed in range(DRAWS)]
            for name in names
            for used in ((True,) if "alone" in name else (True, False))
        }
        for (name, used), futures in runs.items():
            means = np.mean([future.result() for future in futures], axis=0)
            rows.append([name if used else "  --no-background", *("." if np.isnan(x) else f"{x:.3f}" for x in means)])
    print(grid(["", *FIGURES], rows))
    if "tiles" in names:
        rival = np.mean([rival_map(*CASES["tiles"](Draw(seed, tuning))) for seed in range(DRAWS if tuning else 1)])
        print(f"tiles, logistic regression: mAP {rival:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
