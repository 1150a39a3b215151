"""Progress on stderr: a bar on a terminal, and a plain line now and then elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

log = logging.getLogger(__name__)

_LINE_SECONDS = 15

Update = Callable[[int, int | None], None]  # takes how many are done, and of how many if that is known
watcher: ContextVar[Callable[[str, float | None], None] | None] = ContextVar("watcher", default=None)
"""Whoever sets this gets the progress instead: a line of text, and the share that is done if that is known."""


@contextmanager
def progress(step: str, unit: str = "images") -> Iterator[Update]:
    started = shown = time.monotonic()

    def describe(done: int, total: int | None) -> str:
        text = f"{done:,} of {total:,} {unit}" if total is not None else f"{done:,} {unit}"
        if done:
            rate = done / max(time.monotonic() - started, 1e-3)
            text += f", {rate:,.1f}/s"
            if total is not None:
                text += f", {timedelta(seconds=round(max(total - done, 0) / rate))} left"
        return text

    def write_line(done: int, total: int | None) -> None:
        nonlocal shown
        if time.monotonic() - shown >= _LINE_SECONDS:
            shown = time.monotonic()
            log.info("%s: %s", step, describe(done, total))

    if watch := watcher.get():
        watch(step, None)
        yield lambda done, total: watch(f"{step}: {describe(done, total)}", done / total if total else None)
        return
    if not sys.stderr.isatty():
        yield write_line
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    with Progress(step, BarColumn(), "{task.description}", console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, description=describe(done, total))
