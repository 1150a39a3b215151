"""Timing several jobs on a machine whose speed drifts: they take turns of half a second, and are suspended between.

So each meets the same drift. A job's own clock runs on while it is suspended.
"""

import multiprocessing
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

import psutil

TURN_SECONDS = 0.5

Gate = Callable[[], None]


class Side:
    """Processes that each run `work(gate, share, *arguments)`. What lies between two calls of `gate` is timed."""

    def __init__(self, processes: int, work: Callable[..., None], *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.lines: list[Connection] = []
        self.processes = []
        self.seconds: dict[Connection, float] = {}  # of the processes that have finished
        self.clock = 0.0
        for number in range(processes):
            ours, theirs = context.Pipe()
            gate, share = partial(_meet, theirs), slice(number, None, processes)
            self.processes.append(context.Process(target=work, args=(gate, share, *arguments)))
            self.processes[-1].start()
            self.lines.append(ours)

    def running(self) -> list[Connection]:
        return [line for line in self.lines if line not in self.seconds]

    def family(self) -> list[psutil.Process]:
        heads = [psutil.Process(process.pid) for process in self.processes]
        return [member for head in heads for member in (head, *head.children(recursive=True))]

    def turn(self) -> None:
        family = self.family()
        started = time.monotonic()
        _each(psutil.Process.resume, family)
        while self.running() and (left := started + TURN_SECONDS - time.monotonic()) > 0:
            for line in wait(self.running(), left):
                line.recv()
                self.seconds[line] = self.clock + time.monotonic() - started
        _each(psutil.Process.suspend, family)
        self.clock += time.monotonic() - started
        _each(psutil.Process.suspend, self.family())  # any that has started meanwhile


def take_turns(*sides: Side) -> list[list[float]]:
    """Return the seconds of each process of each side. The sides should have about equally long to go."""
    for side in sides:
        for line in side.lines:
            line.recv()
    try:
        for side in sides:
            _each(psutil.Process.suspend, side.family())
            _release(side)
        while unfinished := [side for side in sides if side.running()]:
            for side in unfinished:
                side.turn()
    finally:
        for side in sides:
            _each(psutil.Process.resume, side.family())
            _release(side)
    for side in sides:
        for process in side.processes:
            process.join()
    return [list(side.seconds.values()) for side in sides]


def _meet(line: Connection) -> None:
    line.send(None)
    line.recv()


def _release(side: Side) -> None:
    _each(lambda line: line.send(None), side.lines)


def _each(act: Callable[[Any], None], things: list[Any]) -> None:
    for thing in things:
        with suppress(psutil.NoSuchProcess, BrokenPipeError):
            act(thing)
