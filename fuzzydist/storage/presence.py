"""Locations that were recorded earlier: whether they are still there, and where they are if they have moved."""

import os
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from threading import Thread

from fuzzydist.errors import StorageError
from fuzzydist.storage.location import is_s3, parent, storage

_THREADS, _SECONDS = 16, 10


def exists(uri: str) -> bool:
    """Whether there is a file, or a folder with anything in it."""
    return storage(uri).stat(uri) is not None or next(storage(uri).children(uri), None) is not None


def is_a_folder(uri: str) -> bool:
    """On disk, an empty folder counts. It is what a disk that is not mounted leaves behind."""
    return next(storage(uri).children(uri), None) is not None if is_s3(uri) else os.path.isdir(uri)


def is_absent(uri: str) -> bool:
    """A location that cannot be reached is not known to be absent."""
    with suppress(StorageError):
        return not exists(uri)
    return False


def vanished(locations: Collection[str]) -> list[str]:
    """Return those of the sources that hold nothing any more. One that does not answer in time is left out."""
    waiting, found = deque(locations), list[str]()

    def look() -> None:
        with suppress(IndexError):
            while location := waiting.pop():
                if _has_vanished(location):
                    found.append(location)

    # A stalled mount never answers, and a pool's threads would then keep the process from ending.
    threads = [Thread(target=look, daemon=True) for _ in range(min(len(waiting), _THREADS))]
    deadline = time.monotonic() + _SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    waiting.clear()
    return sorted(found)


def _has_vanished(location: str) -> bool:
    if (absent := is_absent(location)) or is_s3(location):
        return absent
    # A source's links were resolved when it was listed. So a link in its place leads to where it has gone.
    folder = location if os.path.isdir(location) else parent(location)
    return os.path.realpath(folder) != folder


def rebased(recorded: str, then: str | None, now: str) -> str:
    """Return where a location is that a table or model has recorded. That was written to `then`, and is at `now`.

    If it has kept its name, what lay beside it has moved or been copied with it, if that is there. Anything else has
    only if it has left its old place. `then` may be unknown.
    """
    if then == now:
        return recorded
    old, new = parent(then or recorded), parent(now)
    is_beside = then is not None and then.rpartition("/")[2] == now.rpartition("/")[2]
    while not recorded.startswith(f"{old}/"):
        if old.rpartition("/")[2] != new.rpartition("/")[2] or parent(old) in (old, "s3:/"):
            return recorded
        old, new, is_beside = parent(old), parent(new), False
    moved = new.rstrip("/") + recorded[len(old) :]
    with suppress(StorageError):
        # Reading a copy on disk must not need the bucket that it came from.
        may_ask = is_s3(now) or not is_s3(recorded)
        if moved != recorded and exists(moved) and (is_beside or (may_ask and is_absent(recorded))):
            return moved
    return recorded
