"""Reading large result tables: `evaluate`'s memory and `export`'s size at 1,000 classes, and matching label files.

Arguments: [ROWS [LABELS [CLASSES]]]. `evaluate` runs on a 500th of ROWS, a 20th, and all. Label files are matched at
a tenth of LABELS, and at all.

The results are synthetic, and have no model, so `evaluate` looks for no copies of examples. Each row has a true class,
two look-alikes that score lower on average, and tiny scores for the rest, which are ruled out. The largest table
repeats the shards of the middle one by hard links, so each of its images occurs 20 times.
"""

import logging
import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import fuzzydist
from benchmarks.measure import command, say
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.labels.log import LabelLog
from fuzzydist.settings import Settings
from fuzzydist.sources.listing import table_of
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table
from fuzzydist.training.examples import label_examples
from fuzzydist.training.facts import read_facts
from tests.support.results import scored_rows

SHARD_ROWS = 4000  # about a full shard, of results at 1,000 classes and of an index with the default recipe


def uri_of(root: Path, number: int) -> str:
    return f"{root}/photos/{number // 1000:05}/IMG_{number:08}.jpg"


def name_of(number: int) -> str:
    return f"species-{number:04}"


def keys_of(root: Path, count: int, classes: int) -> Iterator[tuple[np.ndarray, dict[str, list]]]:
    """Yield each shard's true classes and key columns."""
    for start in range(0, count, SHARD_ROWS):
        numbers = range(start, min(start + SHARD_ROWS, count))
        truth = np.array(numbers) % classes
        keys = {
            "uri": [uri_of(root, number) for number in numbers],
            "source": [f"{root}/photos"] * len(numbers),
            "version": [f"{100_000 + number}-{1_700_000_000_000_000_000 + number}" for number in numbers],
            "source_labels": [[name_of(number)] for number in truth],
        }
        yield truth, keys


def write_results(root: Path, count: int, classes: int) -> Table:
    table, random = Table.create(str(root / "results"), "results", None), np.random.default_rng(0)
    names, shards = [name_of(number) for number in range(classes)], []
    for truth, keys in keys_of(root, count, classes):
        logits, rows = random.normal(-7, 1.2, (len(truth), classes)), np.arange(len(truth))
        for _ in range(2):
            logits[rows, (truth + random.integers(1, 30, len(truth))) % classes] = random.normal(-2, 1.5, len(truth))
        logits[rows, truth] = random.normal(1, 2, len(truth))
        shards.append(write_shard(table.location, scored_rows(keys, names, 1 / (1 + np.exp(-logits)), logits > -4)))
    Writer(table).commit([Change(shards)])
    return table


def repeated(table: Table, root: Path, times: int) -> Table:
    copy, shards = Table.create(str(root / "results"), "results", None), []
    for shard in table.shards() * times:
        shards.append(replace(shard, table=copy.location, name=f"shard-{uuid.uuid4().hex}.parquet"))
        os.link(shard.uri, shards[-1].uri)
    Writer(copy).commit([Change(shards)])
    return copy


def write_index(root: Path, count: int, classes: int) -> Table:
    """The index has no descriptors, as matching reads none."""
    table, shards = Table.create(str(root / "index"), "index", new_recipe()), []
    for _, keys in keys_of(root, count, classes):
        digests = pa.array([uuid.uuid4().hex for _ in keys["uri"]])
        shards.append(write_shard(table.location, table_of(INDEX, len(digests), keys | {"digest": digests})))
    Writer(table).commit([Change(shards)])
    return table


def write_labels(root: Path, count: int, classes: int) -> Path:
    numbers = np.random.default_rng(0).permutation(count).tolist()
    lines = (f"{uri_of(root, number)},{name_of(number % classes)}\n" for number in numbers)
    (root / "labels.csv").write_text("path,label\n" + "".join(lines))
    return root / "labels.csv"


def evaluate_memory(tables: dict[int, Table], root: Path, labels: Path) -> None:
    peaks = []
    for count, table in tables.items():
        cost = command("evaluate", table.location)
        peaks.append(cost.driver_megabytes)
        figures = f"{peaks[-1]:.0f} MB ({peaks[-1] / peaks[0]:.2f}×), {cost.driver_seconds:.1f} s of CPU"
        say(f"evaluate, {cost.summary['images']:,} rows of {len(cost.summary['classes']):,} classes", figures)
        if len(peaks) == 2:
            cost = command("evaluate", table.location, "--labels", labels, "--votes", labels, "--plot", root / "a.png")
            figures = f"{cost.driver_megabytes:.0f} MB, {cost.driver_seconds:.1f} s of CPU"
            say(f"  {count:,} rows with --labels, --votes and --plot", figures)


def export_sizes(table: Table, root: Path) -> None:
    for ending in ("csv", "jsonl", "parquet"):
        file, figures = root / f"tags.{ending}", []
        for flags in ((), ("--top", 5)):
            cost = command("export", table.location, file, *flags)
            size = file.stat().st_size / cost.summary["rows"]
            figures.append(f"{size:,.0f} bytes a row (peak {cost.driver_megabytes:.0f} MB)")
        say(f"export to .{ending}: whole, and with --top 5", ", ".join(figures))


def matching_steps(root: Path, count: int) -> dict[str, Callable[[], object]]:
    """These tables have 8 classes, so that their scores do not hide the matching."""
    results, index, labels = write_results(root, count, 8), write_index(root, count, 8), write_labels(root, count, 8)

    def examples() -> object:
        facts = read_facts(
            [index], str(root / "model"), None, LabelLog(), Settings.of(labels=labels, source_labels=False)
        )
        return label_examples(facts.images, facts.log)

    return {
        "train": examples,
        "evaluate": partial(fuzzydist.evaluate, results.location, labels=labels),
        "report": partial(fuzzydist.report, results.location, root / "report.html", labels=labels, images=20),
    }


def cpu_seconds(action: Callable[[], object]) -> float:
    started = time.process_time()
    action()
    return time.process_time() - started


def label_matching(root: Path, count: int) -> None:
    small, large = (matching_steps(root / f"labels-{size}", size) for size in (count // 10, count))
    for step in small:
        small[step]()  # so that no time includes an import
        few, many = (min(cpu_seconds(steps[step]) for _ in range(2)) for steps in (small, large))
        what = f"{step}: {count // 10:,} against {count:,} rows and labels"
        say(what, f"{few:.2f} s, {many:.2f} s of CPU ({many / few:.1f}×)")


def main(rows: int = 1_000_000, labels: int = 300_000, classes: int = 1000) -> None:
    logging.disable(logging.WARNING)  # each report notes that there is no model, and that there are no pictures
    with tempfile.TemporaryDirectory(prefix="wide-results-") as name:
        root, few, some = Path(name).resolve(), rows // 500, rows // 20
        tables = {count: write_results(root / str(count), count, classes) for count in (few, some)}
        tables[rows] = repeated(tables[some], root / str(rows), 20)
        evaluate_memory(tables, root, write_labels(root / str(some), some, classes))
        export_sizes(tables[few], root)
        label_matching(root, labels)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
