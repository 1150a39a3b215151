"""A night with nothing new, in this code and in a released commit, on tables that the release has written.

Arguments: [COMMIT [FILES]]. The two take turns, and each night is a whole process.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.against_release import command
from benchmarks.datasets import ROOT
from benchmarks.measure import say
from benchmarks.scale import DISTINCT, make_files
from tests.support.collections import CHEAP_FLAGS, COLOURS, collection, picture, put

NIGHTS = 5


def main(commit: str = "039c543", files: str = "1000000") -> None:
    with tempfile.TemporaryDirectory(prefix="night-") as name:
        root, colours = Path(name).resolve(), list(COLOURS)
        archive = subprocess.check_output(["git", "archive", commit, "fuzzydist"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", root], input=archive, check=True)
        originals = [put(root / f"originals/{n}.png", picture(colours[n % 4], n)) for n in range(DISTINCT)]
        make_files(root / "photos", originals, int(files))
        job = ["run", "--train", collection(root / "examples", 30, colours), "--input", root / "photos", *CHEAP_FLAGS]
        command(root, *job, "--out", root / "before")
        sides = {root: root / "before", ROOT: shutil.copytree(root / "before", root / "now")}

        def night(code: Path) -> float:
            started = time.monotonic()
            done = command(code, *job, "--out", sides[code])
            assert done["index"]["processed"] == done["classify"]["processed"] == 0
            return time.monotonic() - started

        def compare(title: str) -> None:
            times = [[night(code) for code in sides] for _ in range(NIGHTS + 1)]
            before, now = map(statistics.median, zip(*times[1:], strict=True))
            say(title, f"{now:.1f} s against {before:.1f} s ({now / before:.2f}×); the first took {times[0][1]:.1f} s")

        compare(f"nothing new in {int(files):,} files, against {commit}")
        for path in sorted((root / "photos/00000000").iterdir())[:100]:
            path.unlink()
        compare("the same once 100 of them are gone")


if __name__ == "__main__":
    main(*sys.argv[1:])
