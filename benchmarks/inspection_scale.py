"""`inspect` on a million rows against a tenth of that: its time, and the memory of all its processes.

The vectors are generated: a real photo's, plus a random blend of how real ones differ. One row in twenty is the twin of
another, and has a real file, which for half of them is a copy. One label in twenty is wrong. Argument: [ROWS].
"""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.datasets import load
from benchmarks.indexes import RECIPE, commit
from benchmarks.inspection import changed
from benchmarks.measure import command, say
from benchmarks.runners import conditions
from fuzzydist.sources.listing import FLOATS, table_of
from fuzzydist.storage.base import digest
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.table import Table

SHARD_ROWS, TWINS, PHOTOS = 5000, 250, 500


def shards(folder: Path, count: int) -> Iterator[pa.Table]:
    real, random = load("osr", "train"), np.random.default_rng(0)
    vectors, classes = real.features.vectors, real.truth.argmax(axis=1)
    directions = (vectors - vectors.mean(axis=0))[random.permutation(len(vectors))[:256]]
    files = []  # each photo, and then its copy
    for number, path in enumerate(real.paths[:: len(real.paths) // PHOTOS][:PHOTOS]):
        for data in (path.read_bytes(), changed(str(path), "5% off each side" if number % 2 else "recompressed")):
            (file := folder / f"{len(files)}.jpg").write_bytes(data)
            files.append((file, digest(data)))
    for start in range(0, count, SHARD_ROWS):
        like = random.integers(len(vectors), size=SHARD_ROWS)
        like[TWINS : 2 * TWINS] = like[:TWINS]
        blends = random.normal(0, 0.04, (SHARD_ROWS, len(directions))).astype(np.float32)
        blends[TWINS : 2 * TWINS] = blends[:TWINS] + 0.5 * blends[TWINS : 2 * TWINS]
        made = vectors[like] + blends @ directions
        said = np.where(random.random(SHARD_ROWS) < 0.05, random.integers(8, size=SHARD_ROWS), classes[like])
        (folder / str(start)).mkdir()
        uris = [f"{folder}/{start}/{row}.jpg" for row in range(SHARD_ROWS)]
        digests = [digest(uri.encode()) for uri in uris]
        for row, photo in enumerate(random.integers(PHOTOS - 1, size=TWINS)):
            for place, file in ((row, 2 * photo), (TWINS + row, 2 * photo + (2 if row % 2 else 1))):
                os.link(files[file][0], uris[place])
                digests[place] = files[file][1]
        offsets = np.arange(SHARD_ROWS + 1, dtype=np.int32) * made.shape[1]
        columns = {"uri": uris, "digest": digests, "source_labels": [[real.classes[each]] for each in said]}
        yield table_of(INDEX, SHARD_ROWS, columns | {"vector": pa.ListArray.from_arrays(offsets, made.ravel(), FLOATS)})


@contextmanager
def memory_of_children() -> Iterator[list[int]]:
    """Note the sum of their proportional set sizes, in which shared pages count once."""
    samples, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(1):
            with suppress(psutil.Error):
                samples.append(sum(each.memory_full_info().pss for each in psutil.Process().children(recursive=True)))

    threading.Thread(target=watch).start()
    try:
        yield samples
    finally:
        done.set()


def main(large: int = 1_000_000) -> None:
    print(conditions())
    seconds = []
    for count in (large // 10, large):
        with tempfile.TemporaryDirectory() as name:
            commit(Table.create(f"{name}/index", "index", RECIPE), shards(Path(name), count))
            with memory_of_children() as samples:
                cost = command("inspect", f"{name}/index", "--out", f"{name}/issues.parquet")
            pairs = pq.read_table(f"{name}/issues.parquet", filters=[("issue", "=", "duplicate")]).to_pylist()
            rows = [sorted(int(Path(each[key]).stem) for key in ("path", "duplicate_of")) for each in pairs]
            found = sum(second - first == TWINS and first % 2 == 0 for first, second in rows) / (count / 40)
        seconds.append(cost.seconds)
        memory = f"{max(samples) / 1e9:.2f} GB in all, {cost.driver_megabytes / 1000:.2f} GB in the command"
        say(f"{count:,} rows", f"{cost.seconds:.0f} s; {memory}; {found:.1%} of the copies; {cost.summary['issues']}")
    say("the larger against the smaller", f"{seconds[1] / seconds[0]:.1f}× the time")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
