"""What `inspect` finds of what has been planted in real collections, beside imagededup and cleanlab.

Arguments: copies|labels|outliers [train|test|both [COLLECTION...]]. It needs `make rivals`.
"""

import io
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image, ImageEnhance
from sklearn.metrics import average_precision_score

import fuzzydist
from benchmarks.datasets import ROOT
from benchmarks.indexes import RECIPE, commit, index_rows
from benchmarks.measure import say
from benchmarks.runners import RIVAL, SETTINGS
from fuzzydist.descriptors.decode import decode
from fuzzydist.sources.listing import STRINGS
from fuzzydist.storage.base import digest
from fuzzydist.tables.features import features_of, index_table
from fuzzydist.tables.table import Table

PLANTED, DRAWS = 240, 5
CHANGES = {  # each with the JPEG quality that it is saved at
    "recompressed": (lambda image: image, 30),
    "half the size": (lambda image: image.resize((image.width // 2, image.height // 2), Image.Resampling.LANCZOS), 90),
    "30% brighter": (lambda image: ImageEnhance.Brightness(image).enhance(1.3), 90),
    "5% off each side": (lambda image: image.crop(np.multiply(image.size * 2, [0.05, 0.05, 0.95, 0.95]).tolist()), 90),
}


def changed(path: str, change: str) -> bytes:
    (edit, quality), file = CHANGES[change], io.BytesIO()
    edit(Image.open(path).convert("RGB")).save(file, "JPEG", quality=quality)
    return file.getvalue()


def issues(rows: pa.Table, kind: str, **options: bool) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        commit(Table.create(f"{folder}/index", "index", RECIPE), [rows])
        return [row for row in fuzzydist.inspect(f"{folder}/index", **options).rows.to_pylist() if row["issue"] == kind]


def rival(task: str, given: Path, out: Path) -> None:
    script = ROOT / "benchmarks/rivals/cleaning.py"
    subprocess.run([RIVAL[0], script, task, given, out], check=True, env=SETTINGS, capture_output=True)


def copies(name: str, rows: pa.Table, folder: Path) -> None:
    """A pair of fruit photos from one folder is taken for a burst, and is counted apart."""
    paths, extract, planted, records = rows["uri"].to_pylist(), RECIPE.extractor(RECIPE.load_weights()), {}, []
    for number, original in enumerate(np.random.default_rng(1).permutation(paths)[:PLANTED].tolist()):
        change, path = list(CHANGES)[number % len(CHANGES)], folder / f"copy-{number}.jpg"
        path.write_bytes(data := changed(original, change))
        picture, planted[str(path)] = decode(data, RECIPE.decoded_size), (original, change)
        keys = {"uri": str(path), "digest": digest(data), "width": picture.width, "height": picture.height}
        records.append(keys | extract(picture).columns())
    rows = pa.concat_tables([rows, index_table(records)])
    (folder / "paths.json").write_text(json.dumps(rows["uri"].to_pylist()))
    rival("copies", folder / "paths.json", folder / "pairs.json")
    sides = {"imagededup's PHash": json.loads((folder / "pairs.json").read_text())}
    for title, pixels in (("inspect --no-pixels", False), ("inspect", True)):
        found = issues(rows, "duplicate", pixels=pixels, source_labels=False)
        sides[title] = [(row["path"], row["duplicate_of"]) for row in found]
    for title, pairs in sides.items():
        linked, best = {frozenset(pair) for pair in pairs}, {} if "PHash" in title else dict(pairs)
        found = Counter(
            change
            for path, (original, change) in planted.items()
            if {path, original} in linked or best.get(path) == best.get(original, "")
        )
        photos = {frozenset(planted.get(path, [path])[0] for path in pair) for pair in linked}
        others = [pair for pair in photos if len(pair) == 2]
        bursts = sum(name == "fruit" and len({Path(path).parent for path in pair}) == 1 for pair in others)
        missed = ", ".join(f"{PLANTED // 4 - found[each]} {each}" for each in CHANGES if found[each] < PLANTED // 4)
        figures = f"{found.total() / PLANTED:.1%} found (missed: {missed or 'none'}); "
        figures += f"{len(others) - bursts} other pairs, {(len(others) - bursts) / len(paths):.2%}; {bursts} of bursts"
        kept = sum(best.get(path) == original for path, (original, _) in planted.items())
        say(
            f"{name}, {title}",
            figures + (f"; the original is the best copy in {kept / found.total():.0%}" if best else ""),
        )


def labels(name: str, rows: pa.Table, folder: Path) -> None:
    """An image that `inspect` does not list has the score 0. cleanlab scores every image."""
    lists, paths = rows["source_labels"].to_pylist(), rows["uri"].to_pylist()
    classes = np.array(sorted(set().union(*lists)))
    true, truths, ours = np.array([np.isin(classes, each) for each in lists]), [], []
    for draw in range(DRAWS):
        random, truth = np.random.default_rng(draw), true.copy()
        for image in random.choice(len(truth), len(truth) // 20, replace=False):
            truth[image, [random.choice(np.flatnonzero(side[image])) for side in (true, ~true)]] = False, True
        said = pa.array([classes[row].tolist() for row in truth], STRINGS)
        found = issues(rows.set_column(4, "source_labels", said), "wrong_label", pixels=False)
        scores, is_wrong = {row["path"]: row["score"] for row in found}, (truth != true).any(axis=1)
        ours.append([average_precision_score(is_wrong, [scores.get(path, 0) for path in paths]), len(found)])
        truths.append(truth)
    np.savez(folder / "given.npz", vectors=features_of(rows.select(["vector"]), RECIPE).vectors, truths=truths)
    rival("labels", folder / "given.npz", folder / "doubts.npz")
    wrong = [(truth != true).any(axis=1) for truth in truths]
    theirs = {
        key: np.mean([*map(average_precision_score, wrong, each)])
        for key, each in np.load(folder / "doubts.npz").items()
    }
    (precision, listed), best = np.mean(ours, axis=0), max(theirs, key=theirs.get)
    say(f"{name}: inspect", f"{precision:.3f}; it lists {listed:.0f} for {len(true) // 20} changed of {len(true)}")
    say(f"{name}: cleanlab", f"{theirs['C=1, self_confidence']:.3f} by default, {theirs[best]:.3f} at best ({best})")


def outliers(name: str, rows: pa.Table, _: Path) -> None:
    """Ten photos of fruit, or of other things among the fruit. They are of different kinds."""
    foreign = index_rows("voc" if name == "fruit" else "fruit", "train")
    foreign = foreign.take(np.linspace(0, len(foreign) - 1, 10).astype(int))
    found = {
        row["path"] for row in issues(pa.concat_tables([rows, foreign]), "outlier", pixels=False, source_labels=False)
    }
    hits = len(found.intersection(foreign["uri"].to_pylist()))
    say(name, f"{hits} of 10 foreign photos found; {(len(found) - hits) / len(rows):.1%} of the others listed")


def main(task: str = "copies", split: str = "both", *names: str) -> None:
    for name in names or ("osr", "voc", "fruit"):
        rows = pa.concat_tables(index_rows(name, part) for part in (("train", "test") if split == "both" else [split]))
        with tempfile.TemporaryDirectory() as folder:
            {"copies": copies, "labels": labels, "outliers": outliers}[task](name, rows, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
