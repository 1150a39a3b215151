"""Running a command as a process of its own, and what its driver cost."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

# The peak is read from /proc, because getrusage would also count the process that this one was forked from.
_DRIVER = """
import atexit, re, sys, time
from fuzzydist.cli.main import main

def report():
    peak = re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]
    print("cost", peak, time.process_time(), file=sys.stderr)

atexit.register(report)
main()
"""


@dataclass(frozen=True)
class Cost:
    summary: dict[str, Any]
    seconds: float
    driver_seconds: float  # of CPU
    driver_megabytes: float
    started_ray: bool


def command(*arguments: object) -> Cost:
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-c", _DRIVER, *map(str, arguments), "--json"], capture_output=True, text=True
    )
    seconds = time.monotonic() - started
    if done.returncode:
        raise SystemExit(done.stderr)
    peak, cpu = done.stderr.rpartition("cost ")[2].split()[:2]
    return Cost(json.loads(done.stdout), seconds, float(cpu), int(peak) / 1000, "Starting Ray" in done.stderr)


def say(what: str, figure: str) -> None:
    print(f"{what:<66} {figure}", flush=True)
