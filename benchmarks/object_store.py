"""S3 with 50 ms added to every request: listing, the rate of `index`, and the requests that it makes."""

import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import boto3
import numpy as np
import psutil

from benchmarks.datasets import DATA
from benchmarks.measure import command, say
from fuzzydist.storage.location import storage
from tests.support.collections import put, rows
from tests.support.proxy import Proxy, proxy_to
from tests.support.servers import aws_settings, free_port, s3_server

DELAY = 0.05
FOLDERS, PER_FOLDER = 24, 2000
ROUNDS = 5
COPIES = 3  # of OSR's training split: a start on S3 takes a few seconds more, whatever the size


def listing(proxy: Proxy, stored: Path) -> None:
    keys = [f"{2020 + folder // 12}/{folder % 12}/{n:05}.jpg" for folder in range(FOLDERS) for n in range(PER_FOLDER)]
    put("s3://photos/one.jpg", b"")
    for key in keys:  # MinIO keeps an object as a folder, and copying that is far quicker than an upload
        shutil.copytree(stored / "one.jpg", stored / "many" / key)
    proxy.delay = DELAY
    client, store = boto3.Session().client("s3"), storage("s3://photos")
    store.stat("s3://photos/warm-up")

    def paginator() -> int:
        pages = client.get_paginator("list_objects_v2").paginate(Bucket="photos", Prefix="many/")
        return sum(page["KeyCount"] for page in pages)

    def ours() -> int:
        return sum(len(found.uris) for found in store.walk("s3://photos/many", (".jpg",)))

    def timed(lister: Callable[[], int]) -> tuple[float, float]:
        started, _ = time.monotonic(), psutil.cpu_percent()
        assert lister() == len(keys)
        return time.monotonic() - started, psutil.cpu_percent()

    rounds = np.array([[timed(paginator), timed(ours)] for _ in range(ROUNDS)])
    for name, (seconds, busy) in zip(("one paginator", "ours"), np.median(rounds, axis=0), strict=True):
        say(f"listing {len(keys):,} nested keys: {name}", f"{seconds:.1f} s, all cores {busy:.0f}% busy")
    leads = rounds[:, 0, 0] / rounds[:, 1, 0]
    say("  ours against one paginator", f"{np.median(leads):.1f}× ({leads.min():.1f} to {leads.max():.1f})")


def indexing(proxy: Proxy, out: Path) -> None:
    def requests() -> str:
        made = Counter(request.method for request in proxy.requests if request.path.endswith(".jpg"))
        proxy.requests.clear()
        return f"{made['GET']} GET and {made['HEAD']} HEAD of images"

    proxy.delay = 0
    for path in (DATA / "osr/train").glob("*/*"):
        put(f"s3://photos/osr/0/{path.parent.name}/{path.name}", path.read_bytes())
    for copy in range(COPIES):
        shutil.copytree(DATA / "osr/train", out / f"osr/{copy}")
        if copy:
            shutil.copytree(out / "s3/photos/osr/0", out / f"s3/photos/osr/{copy}")
    proxy.delay = DELAY
    on_disk = command("index", out / "osr", out / "index")
    proxy.requests.clear()
    on_s3 = command("index", "s3://photos/osr", "s3://photos/index")
    times = f"{on_s3.seconds:.1f} s against {on_disk.seconds:.1f} s"
    say("index from and to S3, against disk; whole processes", f"{on_disk.seconds / on_s3.seconds:.1%} ({times})")
    say(f"  {on_s3.summary['processed']} new images", requests())
    command("index", "s3://photos/osr", "s3://photos/index")
    say("  a rerun", requests())
    lines = [f"{uri},{row['version']}\n" for uri, row in rows("s3://photos/index").items()]
    command("index", put(out / "inventory.csv", "".join(["path,version\n", *lines])), "s3://photos/index")
    say("  a manifest that gives `version`", requests())


def main() -> None:
    os.environ.update(aws_settings(port := free_port()))
    with tempfile.TemporaryDirectory(prefix="s3-") as name, s3_server(Path(name, "s3"), port), proxy_to(port) as proxy:
        boto3.client("s3").create_bucket(Bucket="photos")
        os.environ["AWS_ENDPOINT_URL"] = proxy.url
        indexing(proxy, Path(name))  # first, as MinIO goes on scanning the listing's many objects
        listing(proxy, Path(name, "s3/photos"))


if __name__ == "__main__":
    main()
