"""The time of `train` with a background, against without: python -m benchmarks.background_cost

Both are timed as a whole process, and on a Ray that is already running. Figures are medians of three rounds.
"""

import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import fuzzydist
from benchmarks.datasets import load
from benchmarks.measure import command, say
from benchmarks.review import write_index
from benchmarks.training import draw
from fuzzydist.execution.cluster import Cluster

ROUNDS = 3


def arguments(folder: Path) -> dict[str, tuple[str, str, dict[str, str]]]:
    """Return each case's training index, the index of its collection, and its options."""
    voc, osr, test = (
        write_index(folder / "-".join(each), *each) for each in (("voc", "train"), ("osr", "train"), ("osr", "test"))
    )
    split, names = load("voc", "train"), ("aeroplane", "cat", "dog", "train")
    truth = split.truth[:, np.isin(split.classes, names)]
    lines = [f"{split.paths[row]},{name}" for row in draw(truth, 24, 0) for name in np.compress(truth[row], names)]
    (folder / "four.csv").write_text("\n".join(["path,label", *lines]))
    return {
        "four objects, 1,000 foreign images": (voc, osr, {"labels": str(folder / "four.csv")}),
        "all of VOC, 1,000 foreign images": (voc, osr, {}),
        "all of OSR, its test split": (osr, test, {}),
    }


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="background-") as name:
        folder = Path(name).resolve()
        cases = arguments(folder)

        def as_process(examples: str, background: str | None, options: dict[str, str]) -> float:
            flags = ["--labels", options["labels"], "--no-source-labels"] if options else []
            flags += ["--background", background] if background else []
            return command("train", examples, tempfile.mkdtemp(dir=folder), *flags).seconds

        def on_ray(examples: str, background: str | None, options: dict[str, str]) -> float:
            started = time.monotonic()
            fuzzydist.train(
                examples, tempfile.mkdtemp(dir=folder), background=background, source_labels=not options, **options
            )
            return time.monotonic() - started

        def compare(how: str, timed: Callable[..., float]) -> None:
            for title, (examples, collection, options) in cases.items():
                rounds = [[timed(examples, each, options) for each in (None, collection)] for _ in range(ROUNDS)]
                without, with_it = np.median(rounds, axis=0)
                say(f"{title}, {how}", f"{with_it / without:.2f}× ({with_it:.1f} s against {without:.1f} s)")

        logging.disable(logging.WARNING)
        compare("whole process", as_process)
        with Cluster() as cluster:
            cluster.workers()
            compare("Ray running", on_ray)


if __name__ == "__main__":
    main()
