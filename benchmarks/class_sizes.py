"""Training with uneven classes, many classes and a huge class, through the jobs and on the default recipe.

The uneven case uses OSR as it is. The others need more images than OSR has, so they mix its descriptors.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import fuzzydist
from benchmarks.datasets import Split, load
from benchmarks.measure import largest_worker, say
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.execution.cluster import Cluster
from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.sources.listing import table_of
from fuzzydist.storage.base import digest
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table


def write_index(location: Path, split: Split, labels: list[str], parents: np.ndarray, shares: FloatArray) -> Path:
    """Write a row per label: the blend, by `shares`, of the images numbered in its row of `parents`."""
    table = Table.create(str(location), "index", new_recipe())
    features = split.features
    regions = features.local.reshape(len(features), -1)
    shards = []
    for start in range(0, len(labels), 2000):
        rows = slice(start, start + 2000)
        vectors = np.einsum("ip,ipd->id", shares[rows], features.vectors[parents[rows]]).astype(np.float32)
        local = np.einsum("ip,ipd->id", shares[rows], regions[parents[rows]])
        columns = {
            "uri": [f"/{start + number}" for number in range(len(vectors))],
            "source": ["/"] * len(vectors),
            "source_labels": [[label] for label in labels[rows]],
            "digest": [digest(vector.tobytes()) for vector in vectors],
            "vector": list(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)),
            "local": [np.rint(row * 127 / np.abs(row).max()).astype(np.int8).tobytes() for row in local],
            "positions": pa.repeat(features.positions[:16].astype("<f2").tobytes(), len(vectors)),
        }
        shards.append(write_shard(table.location, table_of(INDEX, len(vectors), columns)))
    Writer(table).commit([Change(shards)])
    return location


def train_and_watch(index: Path, model: Path) -> str:
    """Train, and describe its time and the largest actor's memory."""
    with largest_worker("Actor") as samples:
        summary = fuzzydist.train(index, model)
    recall = np.mean([each["recall"] for each in summary.classes.values()])
    return f"{summary.seconds:.0f} s, {max(samples) / 1e6:.0f} MB an actor, held-out recall {recall:.3f}"


def main() -> None:
    train, test = load("osr", "train"), load("osr", "test")
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(prefix="classes-") as name, Cluster() as cluster:
        out = Path(name)
        cluster.workers()

        def plain(location: Path, split: Split, images: np.ndarray) -> Path:
            labels = ["street" if each else "other" for each in split.truth[images, split.classes.index("street")]]
            return write_index(location, split, labels, images[:, None], np.ones((len(images), 1), np.float32))

        street = train.truth[:, train.classes.index("street")]
        images = np.concatenate(
            [random.permutation(np.flatnonzero(side))[:n] for side, n in ((street, 10), (~street, 1000))]
        )
        fuzzydist.train(plain(out / "uneven", train, images), out / "uneven-model")
        fuzzydist.classify(out / "uneven-model", plain(out / "test", test, np.arange(len(test.paths))), out / "results")
        found = fuzzydist.evaluate(out / "results")
        small = found.classes["street"]
        figures = f"top-1 {found.top1:.1%}; street: precision {small['precision']:.2f}, recall {small['recall']:.2f}"
        say("10 streets against 1,000 other scenes, on OSR's test split", figures)

        def blended(location: Path, sizes: list[int]) -> Path:
            """Each class is one photo, blended half and half with a random other."""
            first = np.repeat(random.permutation(len(train.paths))[: len(sizes)], sizes)
            parents = np.column_stack([first, random.integers(len(train.paths), size=len(first))])
            share = random.uniform(0.5, 0.6, len(first)).astype(np.float32)
            return write_index(location, train, list(map(str, first)), parents, np.column_stack([share, 1 - share]))

        for what, sizes in {
            "200 classes of 20 examples": [20] * 200,
            "a class of 25,000 examples, and one of 100": [25_000, 100],
            "a class of 50,000 examples, and one of 100": [50_000, 100],
        }.items():
            say(what, train_and_watch(blended(out / what, sizes), out / f"model of {what}"))


if __name__ == "__main__":
    main()
