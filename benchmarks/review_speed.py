"""How long the review page makes a person wait: python -m benchmarks.review_speed [real] [million]

The real command serves, and is asked as its page would ask it. The million rows are blends of real descriptors, and
have no files. Their rare class is VOC's cats, which are in the index once each.
"""

import json
import logging
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import fuzzydist
from benchmarks.indexes import commit, index_rows, shows
from benchmarks.measure import say
from benchmarks.teaching import Case, start_job
from fuzzydist.descriptors.recipe import normalise_rows
from fuzzydist.review.logs import Said, SharedLog
from fuzzydist.storage.base import digest
from fuzzydist.tables.table import Table

ROUNDS, MILLION, SHARD = 5, 1_000_000, 4000
SCENES = Case("osr", ("coast", "forest", "highway"), 30)


class Server:
    def __init__(self, out: Path) -> None:
        command = [sys.executable, "-m", "fuzzydist", "review", str(out), "--port", "0"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert self.process.stderr
        self.address = self.process.stderr.readline().split()[1]

    def fetch(self, path: str, body: bytes | None = None) -> bytes:
        with urllib.request.urlopen(self.address.replace("/?", f"/{path}?"), body) as response:
            return bytes(response.read())

    def call(self, request: str, **values: object) -> Any:
        return json.loads(self.fetch(f"api/{request}", json.dumps(values).encode()))

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1000


def measure(title: str, out: Path, name: str, is_member: Callable[[str], bool], *, has_files: bool) -> None:
    started, server, waits, found = time.monotonic(), Server(out), [], 0
    try:
        server.fetch("")
        for _ in range(ROUNDS + 1):
            reply = server.call("teach", name=name, skipped=[])
            if has_files:
                server.fetch(f"image/question/{reply['questions'][0]['id']}")
            waits.append(time.monotonic() - started)
            for image in reply["questions"]:
                started, found = time.monotonic(), found + is_member(image["uri"])
                server.call("answer", name=name, id=image["id"], shows=is_member(image["uri"]))
        say(f"{title}: from the command to the first question", f"{waits[0]:.1f} s")
        say(
            "  from a round's last answer to the next; the longest",
            f"{np.median(waits[1:]):.2f} s; {max(waits[1:]):.2f} s",
        )
        say(f"  members among the {10 * len(waits)} questions; tags", f"{found}; {reply['lesson']['tags']:,}")
        say("  the server's peak memory", f"{server.peak_megabytes():,.0f} MB")
        for what, request, values in (
            ("the first question of a check", "check", {"name": "forest", "precision": 0.9}),
            ("the galleries", "show_images", {}),
        ):
            started = time.monotonic()
            server.call(request, **values)
            say(f"  {what}; the peak by then", f"{time.monotonic() - started:.1f} s; {server.peak_megabytes():,.0f} MB")
    finally:
        server.process.terminate()
        server.process.communicate()


def real(out: Path) -> None:
    examples, others = SCENES.rows(np.random.default_rng(0), tuning=True)
    rows = pa.concat_tables([others, index_rows("osr", "test"), index_rows("voc", "train")])[:3000]
    start_job(out, examples, rows)
    fuzzydist.classify(out / "model", out / "index", out / "results")
    measure(f"{len(rows):,} images", out, "coast", lambda uri: "/coast/" in uri, has_files=True)


def blends(rows: pa.Table, count: int) -> Iterator[pa.Table]:
    random, vectors = np.random.default_rng(0), np.stack(rows["vector"].to_numpy())
    for start in range(0, count, SHARD):
        first, second = random.integers(len(rows), size=(2, min(SHARD, count - start)))
        mixed = normalise_rows(0.8 * vectors[first] + 0.2 * vectors[second])
        names = [f"/photos/of-some-years/and-a-camera/{start + number:09}.jpg" for number in range(len(first))]
        columns = {"uri": names, "digest": [digest(name.encode()) for name in names], "vector": list(mixed)}
        part = rows.take(first)
        for name, values in columns.items():
            place = part.schema.get_field_index(name)
            part = part.set_column(place, part.field(place), pa.array(values, part.field(place).type))
        yield part


def million(out: Path) -> None:
    scenes, objects = index_rows("osr", "test"), pa.concat_tables(index_rows("voc", part) for part in ("train", "test"))
    examples = SCENES.rows(np.random.default_rng(0), tuning=False)[0]
    start_job(out, examples, objects)
    others = pa.concat_tables([scenes, objects.filter(~shows(objects, "cat"))]).combine_chunks()
    commit(Table.open(f"{out}/index"), blends(others, MILLION - len(objects)))
    fuzzydist.train(out / "train-index", out / "model", background=out / "index", refresh=True)
    fuzzydist.classify(out / "model", out / "index", out / "results")
    cats = objects.filter(shows(objects, "cat")).select(["digest", "uri"]).to_pylist()
    SharedLog(f"{out}/model", None).add(
        [Said.answer(cats[0]["digest"], cats[0]["uri"], "cat", shows=True, is_asked=False)]
    )
    title = f"A million rows with {len(cats)} cats, from one of them"
    measure(title, out, "cat", {cat["uri"] for cat in cats}.__contains__, has_files=False)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in (real, million):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory(prefix="review-") as folder:
                part(Path(folder).resolve() / "out")
