"""fuzzydist against the scripts that a user would write: train on OSR's training split, and label its test split.

Each is a whole process, from its start to its last result. They take turns on the same cores.
An argument, such as `Daft`, keeps only the rivals with that in their name. A second gives the number of rounds.
"""

import statistics
import sys

import fuzzydist
from benchmarks.datasets import DATA
from benchmarks.runners import Runner, conditions
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.summary import grid

TRAIN, TEST = DATA / "osr/train", DATA / "osr/test"
SIZES = [70, 84, 98, 112, 140, 168]  # for `compare` to choose from
RIVALS = {
    "Ray Data, DINOv2 at 224 px": "--engine ray --network facebook/dinov2-small --size 224 --batch 16",
    "Ray Data, DINOv2 at 168 px": "--engine ray --network facebook/dinov2-small --size 168 --batch 16",
    "Ray Data, ResNet-18": "--engine ray --network microsoft/resnet-18 --size 224 --batch 8",
    "Daft, ResNet-18": "--engine daft --network microsoft/resnet-18 --size 224 --batch 8",
}


def main(only: str = "", rounds: str = "3") -> None:
    print(conditions())
    compared = fuzzydist.compare(TRAIN, size=SIZES)
    print(compared, flush=True)
    new_recipe().load_weights()
    ours = [Runner("fuzzydist", []), Runner(f"fuzzydist --size {compared.size}", compared.flags)]
    rivals = [Runner(name, flags.split(), is_rival=True) for name, flags in RIVALS.items() if only in name]
    for _ in range(int(rounds)):
        for runner in (*ours, *rivals):
            runner.run(TRAIN, TEST)
    images = sum(1 for split in (TRAIN, TEST) for _ in split.glob("*/*"))
    rows = [
        [
            runner.name,
            f"{runner.median_seconds:.1f}",
            f"{min(runner.seconds):.0f} to {max(runner.seconds):.0f}",
            f"{images / runner.median_seconds:.1f}",
            f"{statistics.median(runner.accuracies):.2%}",
            *(f"{runner.median_seconds / side.median_seconds:.2f}×" for side in ours),
        ]
        for runner in (*ours, *rivals)
    ]
    print(grid(["", "seconds", "range", "images/s", "top-1", "default's lead", f"lead at {compared.size} px"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
