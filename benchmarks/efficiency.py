"""What the jobs add to the bare work: python -m benchmarks.efficiency [indexing photos classifying memory]

Ray is started once, before anything is timed. A figure is the median of three rounds, in which the sides take turns.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow.parquet as pq
from PIL import Image
from threadpoolctl import threadpool_limits

import fuzzydist
from benchmarks.datasets import DATA, load
from benchmarks.many_classes import write_index
from benchmarks.measure import say
from fuzzydist.pipeline.cluster import Cluster
from fuzzydist.store.models import Model
from fuzzydist.store.table import Table
from fuzzydist.vision.decode import decode
from fuzzydist.vision.descriptors import load_network
from fuzzydist.vision.dinov2 import Dinov2
from fuzzydist.vision.recipe import new_recipe

PHOTOS = sorted((DATA / "osr/train").glob("*/*"))
ROUNDS = 3
_numbers = count()


def fresh(folder: Path) -> Path:
    return folder / f"table-{next(_numbers)}"


def linked(folder: Path, originals: list[Path], images: int) -> Path:
    folder.mkdir()
    for number, original in zip(range(images), cycle(originals)):
        (folder / f"{number:06}.jpg").symlink_to(original)
    return folder


def in_processes(processes: int, work: Callable[..., None], *arguments: Any) -> float:
    """Return the seconds between the two times that every process of `work` meets its barrier."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(processes + 1)
    for number in range(processes):
        context.Process(target=work, args=(barrier, slice(number, None, processes), *arguments)).start()
    barrier.wait()
    started = time.monotonic()
    barrier.wait()
    return time.monotonic() - started


def bare_network(barrier: Any, share: slice, network: bytes, images: int) -> None:
    """Only the network: no reading, decoding or writing, and its loading is not timed."""
    recipe = new_recipe()
    session = Dinov2(recipe, network).session
    feed = {"pixels": np.asarray(decode(PHOTOS[0].read_bytes(), recipe.size).pixels.resize((recipe.size,) * 2))}
    session.run(None, feed)
    barrier.wait()
    for _ in range(images)[share]:
        session.run(None, feed)
    barrier.wait()


def index_rate(source: Path, out: Path, workers: int | None = None) -> float:
    summary = fuzzydist.index(source, out, workers=workers)
    return summary.processed / summary.seconds


def compare(what: str, unit: str, pairs: list[tuple[float, float]]) -> None:
    ratios = [first / second for first, second in pairs]
    first, second = map(statistics.median, zip(*pairs, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    say(what, f"{statistics.median(ratios):.3f}× ({spread}); {first:,.1f} against {second:,.1f} {unit}")


def indexing(folder: Path, workers: int) -> None:
    network, few = load_network(new_recipe()), linked(folder / "few", PHOTOS, 500)
    index_rate(linked(folder / "warm", PHOTOS, 64), fresh(folder))
    bare, one, training = [], [], []
    for _ in range(ROUNDS):
        before = in_processes(workers, bare_network, network, 400)
        rate = index_rate(DATA / "osr/train", index := fresh(folder))
        bare.append((rate, 800 / (before + in_processes(workers, bare_network, network, 400))))
        training.append((fuzzydist.train(index, fresh(folder)).seconds, len(PHOTOS) / rate))
        one.append((rate, index_rate(few, fresh(folder), 1)))
    compare(f"index, against the bare network in {workers} processes", "images/s", bare)
    compare(f"{workers} workers, against one", "images/s", one)
    compare("train, against index of the same images", "s", training)


def photos(folder: Path, _: int) -> None:
    """A photo of 12 megapixels is a mosaic of VOC's. At their own scale, its file is as large as a phone's gets."""
    tiles, small = cycle(sorted((DATA / "voc").rglob("*.jpg"))), linked(folder / "small", PHOTOS, 300)
    sources = {}
    for across in (8, 4):
        files = [folder / f"{across}-{number}.jpg" for number in range(8)]
        width, height = 4000 // across, 3000 // across
        for path in files:
            mosaic = Image.new("RGB", (4000, 3000))
            for top, left in np.ndindex(across, across):
                mosaic.paste(Image.open(next(tiles)).resize((width, height)), (width * left, height * top))
            mosaic.save(path, quality=90)
        sources[statistics.mean(path.stat().st_size for path in files) / 1e6] = linked(folder / str(across), files, 300)
    index_rate(linked(folder / "warm", PHOTOS, 64), fresh(folder))
    rounds = [[index_rate(source, fresh(folder)) for source in (*sources.values(), small)] for _ in range(ROUNDS)]
    for place, megabytes in enumerate(sources):
        pairs = [(rates[place], rates[-1]) for rates in rounds]
        compare(f"index of 12-megapixel JPEGs of {megabytes:.1f} MB, against 256 px ones", "images/s", pairs)


def bare_products(barrier: Any, share: slice, index: str, model: str) -> None:
    """Read the descriptors, and multiply them by the model's rules, landmarks, prototypes and likeness weights."""
    threadpool_limits(1)
    scorer, shards = Model.open(model).scorer(), Table(index).shards()[share]
    rules = np.concatenate([arrays["rules.centres"] for arrays in scorer.classes], dtype=np.float32).T
    prototypes = [arrays["typicality.prototypes"] for arrays in scorer.classes]
    others = np.concatenate([scorer.bank.space.landmarks, *prototypes], dtype=np.float32).T
    weights, landmarks = scorer.bank.weights[:-1].astype(np.float32), len(scorer.bank.space.landmarks)
    barrier.wait()
    for shard in shards:
        for rows in pq.ParquetFile(shard.uri).iter_batches(256, use_threads=False):
            vectors = rows["vector"].flatten().to_numpy().reshape(len(rows), -1)
            local = np.frombuffer(rows["local"].buffers()[2], np.int8, len(rows) * 16 * 384).reshape(-1, 384)
            _ = local.astype(np.float32) @ rules
            _ = (vectors @ others)[:, :landmarks] @ weights[:landmarks], vectors @ weights[landmarks:]
    barrier.wait()


def classifying(folder: Path, workers: int) -> None:
    """The rows are blends of OSR's descriptors. A larger model repeats the eight classes under other names."""
    known, random = load("osr", "train"), np.random.default_rng(0)

    def blends(rows: int) -> str:
        parents, share = random.integers(len(known.paths), size=(rows, 2)), random.uniform(0.8, 1, rows)
        shares = np.column_stack([share, 1 - share]).astype(np.float32)
        labels = [known.paths[first].parent.name for first in parents[:, 0]]
        return str(write_index(fresh(folder), known, labels, parents, shares))

    fuzzydist.train(blends(len(known.paths)), model := str(folder / "model"))
    index = blends(100_000)
    fuzzydist.classify(model, blends(2000), fresh(folder))
    pairs = [
        (fuzzydist.classify(model, index, fresh(folder)).seconds, in_processes(workers, bare_products, index, model))
        for _ in range(ROUNDS)
    ]
    compare("classify of 100,000 rows, against reading and the bare products", "s", pairs)
    say("  8 classes", f"{100_000 / statistics.median(ours for ours, _ in pairs) / workers:,.0f} images/s a core")
    for classes, rows in ((100, 20_000), (1000, 6000)):
        larger, eight = fresh(folder), Model.open(model)
        os.makedirs(larger)
        for part in ("classes", "shared"):
            (larger / part).symlink_to(f"{model}/{part}")
        named = {f"class {number:04}": own for number, own in zip(range(classes), cycle(eight.classes.values()))}
        Model(**vars(eight) | {"location": str(larger), "classes": named}).save(None)
        seconds = fuzzydist.classify(larger, blends(rows), fresh(folder)).seconds
        say(f"  {classes:,} classes", f"{rows / seconds / workers:,.0f} images/s a core")


def memory(folder: Path, _: int) -> None:
    """The long run takes the smallest size, at which tasks hold the most rows."""
    for images, size in ((2000, 168), (50_000, 56)):
        peaks = ", ".join(f"{part.max() / 1e6:.0f}" for part in np.array_split(largest_worker(folder, images, size), 5))
        say(f"largest worker in each fifth of {images:,} images at {size} px", f"{peaks} MB resident")


def largest_worker(folder: Path, images: int, size: int) -> np.ndarray:
    """Return its bytes, twice a second during an index."""
    source, samples, done = linked(folder / str(images), PHOTOS, images), [], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            sizes = [0]
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if process.name().startswith("ray::") and "_task" in process.cmdline()[0]:
                        sizes.append(process.memory_info().rss)
            samples.append(max(sizes))

    threading.Thread(target=watch).start()
    try:
        fuzzydist.index(source, fresh(folder), size=size)
    finally:
        done.set()
    return np.array(samples)


BENCHMARKS = {run.__name__: run for run in (indexing, photos, classifying, memory)}


def main() -> None:
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="efficiency-") as folder, Cluster() as cluster:
            BENCHMARKS[name](Path(folder), cluster.workers())


if __name__ == "__main__":
    main()
