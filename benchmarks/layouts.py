"""OSR and VOC in other layouts: python -m benchmarks.layouts [labels] [rate] [traffic]. It needs `make rivals`."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3

from benchmarks.datasets import DATA, ROOT, labelled_paths
from benchmarks.measure import command, say
from benchmarks.runners import RIVAL, SETTINGS, conditions
from tests.support.collections import CHEAP_FLAGS, put, rows
from tests.support.proxy import proxy_to
from tests.support.servers import aws_settings, free_port, s3_server

CONTAINERS = ("osr-parts", "osr.parquet", "osr-one-group.parquet", "osr.zip")
COCO = "annotations/instances_train.json"
ROUNDS = 3


def labels(folder: Path) -> None:
    """Index each layout, and compare the labels of each file name with those of the folders or the manifests."""
    layouts = {
        "osr": (*CONTAINERS, f"osr-coco/{COCO}"),
        "voc": (f"voc-coco/{COCO}", "voc-yolo", "voc-xml"),
    }
    for collection, names in layouts.items():
        splits = ("train",) if collection == "osr" else ("train", "test")
        truth = {path.name: each for split in splits for path, each in labelled_paths(collection, split).items()}
        for name in names:
            with tempfile.TemporaryDirectory() as index:
                command("index", folder / name, index, *CHEAP_FLAGS)
                good = {uri: row for uri, row in rows(index).items() if row["error"] is None}
            found = {Path(uri.rpartition("#")[2]).name: set(row["source_labels"]) for uri, row in good.items()}
            same = sum(found.get(photo) == true for photo, true in truth.items())
            say(name, f"{len(good):,} rows; the same labels for {same:,} of {len(truth):,} photos")


def rate(folder: Path) -> None:
    """Time whole processes with the default descriptor, in turns."""
    sources = [DATA / "osr/train", *(folder / name for name in CONTAINERS)]
    seconds: dict[Path, list[float]] = {source: [] for source in sources}
    for _, source in itertools.product(range(ROUNDS), sources):
        with tempfile.TemporaryDirectory() as index:
            seconds[source].append(command("index", source, index).seconds)
    say("the folder", f"{statistics.median(seconds[sources[0]]):.1f} s")
    for source in sources[1:]:
        ratios = [plain / own for plain, own in zip(seconds[sources[0]], seconds[source], strict=True)]
        say(source.name, f"{statistics.median(ratios):.1%} of its rate ({min(ratios):.1%} to {max(ratios):.1%})")


def traffic(folder: Path) -> None:
    os.environ.update(aws_settings(port := free_port()))
    with s3_server(folder / "s3", port), proxy_to(port) as proxy:
        boto3.client("s3").create_bucket(Bucket="photos")
        os.environ["AWS_ENDPOINT_URL"] = proxy.url
        for name in CONTAINERS:
            files = list((folder / name).rglob("*.parquet")) or [folder / name]
            keys = {put(f"s3://photos/{file.relative_to(folder)}", file.read_bytes())[len("s3:/") :] for file in files}
            fetched = []
            for _ in range(2):
                proxy.sent.clear()
                command("index", f"s3://photos/{name}", folder / f"index-{name}")
                fetched.append(sum(size for asked, size in proxy.sent if asked.method == "GET" and asked.path in keys))
            share = fetched[0] / sum(file.stat().st_size for file in files)
            say(f"{name} on S3", f"each byte is read {share:.3f} times; a rerun reads {fetched[1]:,} bytes")


def main(*parts: str) -> None:
    print(conditions())
    with tempfile.TemporaryDirectory(prefix="layouts-") as folder:
        script = [RIVAL[0], ROOT / "benchmarks/rivals/write_layouts.py", DATA, folder]
        subprocess.run(script, env=SETTINGS, check=True, stdout=subprocess.DEVNULL)
        for part in parts or ("labels", "rate", "traffic"):
            {"labels": labels, "rate": rate, "traffic": traffic}[part](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
