"""What stopping an `index` of OSR costs: how soon a signal ends it, and the most work that a kill could lose."""

import signal
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.datasets import DATA
from benchmarks.measure import say
from fuzzydist.tables.table import Table
from tests.support.commands import finish, start
from tests.support.servers import wait_until

PHOTOS = DATA / "osr/train"


def commit(table: Path, version: int) -> Path:
    return table / f"_delta_log/{version:020}.json"


def stopping(table: Path, stop: signal.Signals) -> None:
    driver = start("index", PHOTOS, table)
    wait_until(commit(table, 2).exists)
    time.sleep(2)  # into the middle of a task
    driver.send_signal(stop)
    started = time.monotonic()
    finish(driver, 128 + stop)
    say(f"from {stop.name} to the end of the process", f"{time.monotonic() - started:.1f} s")


def at_risk(table: Path) -> None:
    """Most is at risk just before a commit: the time so far, less what the rows committed until then took."""
    finish(start("index", PHOTOS, table))
    versions = range(Table(str(table)).version + 1)
    times = np.array([commit(table, version).stat().st_mtime for version in versions])
    rows = np.array([sum(shard.rows for shard in Table(str(table), version).shards()) for version in versions])
    times -= times[0]
    lost = times[1:] - rows[:-1] / rows[-1] * times[-1]
    say(f"work that a kill at the worst moment of {times[-1]:.0f} s would lose", f"{lost.max():.1f} s")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="interruptions-") as folder:
        for stop in (signal.SIGINT, signal.SIGTERM):
            stopping(Path(folder, stop.name), stop)
        at_risk(Path(folder, "whole"))


if __name__ == "__main__":
    main()
