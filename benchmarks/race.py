"""fuzzydist against the scripts that a user would write: train on OSR's training split, and label its test split.

Each is a whole process, from its start to its last result. They take turns on the same cores.
An argument, such as `Daft`, keeps only the rivals with that in their name.
"""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.datasets import DATA, ROOT
from fuzzydist.summary import grid
from fuzzydist.tables.table import Table

ROUNDS = 3
TRAIN, TEST = DATA / "osr/train", DATA / "osr/test"
RIVAL = [ROOT / "benchmarks/.rivals/bin/python", ROOT / "benchmarks/rivals/script.py"]
SETTINGS = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"} | {
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


@dataclass
class Runner:
    name: str
    flags: str
    ours: bool = False
    seconds: list[float] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)

    def run(self) -> None:
        with tempfile.TemporaryDirectory(prefix="race-") as folder:
            out = Path(folder, "out")
            ours = [sys.executable, "-m", "fuzzydist", "run", "--train", TRAIN, "--input", TEST, "--out", out]
            command = [*(ours if self.ours else [*RIVAL, TRAIN, TEST, out]), *self.flags.split()]
            started = time.monotonic()
            done = subprocess.run(command, env=SETTINGS, capture_output=True, text=True)
            self.seconds.append(time.monotonic() - started)
            if done.returncode:
                raise SystemExit(done.stderr)
            labels = self._labels(out)
        self.accuracies.append(statistics.mean(labels[str(path)] == path.parent.name for path in TEST.glob("*/*")))
        print(f"{self.name}: {self.seconds[-1]:.1f} s", file=sys.stderr, flush=True)

    def _labels(self, out: Path) -> dict[str, str | None]:
        if self.ours:
            return {row["uri"]: row["label"] for row in Table(f"{out}/results").to_arrow().to_pylist()}
        with out.open(newline="") as file:
            return {row["path"]: row["label"] for row in csv.DictReader(file)}


def main(only: str = "") -> None:
    ours = [Runner("fuzzydist", "", True), Runner("fuzzydist --size 112", "--size 112", True)]
    dinov2 = "--engine ray --network dinov2 --batch 16"
    rivals = [
        Runner("Ray Data, DINOv2 at 224 px", f"{dinov2} --size 224"),
        Runner("Ray Data, DINOv2 at 168 px", f"{dinov2} --size 168"),
        Runner("Ray Data, ResNet-18", "--engine ray --network resnet18 --size 224 --batch 8"),
        Runner("Daft, ResNet-18", "--engine daft --network resnet18 --size 224 --batch 8"),
    ]
    rivals = [rival for rival in rivals if only in rival.name]
    for _ in range(ROUNDS):
        for runner in (*ours, *rivals):
            runner.run()
    images = sum(1 for split in (TRAIN, TEST) for _ in split.glob("*/*"))
    rows = []
    for runner in (*ours, *rivals):
        seconds = statistics.median(runner.seconds)
        rows.append(
            [
                runner.name,
                f"{seconds:.1f}",
                f"{min(runner.seconds):.0f} to {max(runner.seconds):.0f}",
                f"{images / seconds:.1f}",
                f"{statistics.median(runner.accuracies):.2%}",
                *(f"{seconds / statistics.median(side.seconds):.2f}×" for side in ours),
            ]
        )
    print(grid(["", "seconds", "range", "images/s", "top-1", "default's lead", "lead at 112 px"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
