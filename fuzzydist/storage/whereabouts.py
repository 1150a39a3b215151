"""Locations that were recorded earlier: whether they are still there, and where they are if they have moved."""

import os
import re
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Literal

from fuzzydist.errors import StorageError
from fuzzydist.storage.location import is_s3, parent, storage

Absence = Literal["vanished", "unmounted"]

# Desktops mount a disk in these places, and remove the folder with it.
_MOUNT_POINT = re.compile(r"/(Volumes|mnt|media|media/[^/]+|run/media|run/media/[^/]+)/[^/]+")
_THREADS, _SECONDS = 16, 10


def exists(uri: str) -> bool:
    """Whether there is a file, or a folder with anything in it."""
    return next(storage(uri).children(uri), None) is not None or storage(uri).stat(uri) is not None


def is_absent(uri: str) -> bool:
    """A location that cannot be reached is not known to be absent."""
    with suppress(StorageError):
        return not exists(uri)
    return False


def absences(locations: Collection[str]) -> dict[str, Absence]:
    """Return those of the locations that are not there. One that does not answer in time is left out."""
    waiting, found = deque(locations), dict[str, Absence]()

    def look() -> None:
        with suppress(IndexError):
            while location := waiting.pop():
                if absence := _absence(location):
                    found[location] = absence

    # A stalled mount never answers, and a pool's threads would then keep the process from ending.
    threads = [Thread(target=look, daemon=True) for _ in range(min(len(waiting), _THREADS))]
    deadline = time.monotonic() + _SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    waiting.clear()
    return dict(sorted(found.copy().items()))


def _absence(location: str) -> Absence | None:
    if is_s3(location):
        return "vanished" if is_absent(location) else None
    if is_absent(location):
        missing = [path for path in (Path(location), *Path(location).parents) if not os.path.lexists(path)]
        if not missing or _MOUNT_POINT.fullmatch(str(missing[-1])):
            return "unmounted"
        # What an unmounted disk leaves behind is an empty folder, or a link that leads nowhere.
        return "unmounted" if is_absent(str(missing[-1].parent)) else "vanished"
    # A source's links were resolved when it was listed. So a link in its place leads to where it has gone.
    folder = location if os.path.isdir(location) else parent(location)
    return "vanished" if os.path.realpath(folder) != folder else None


def rebased(recorded: str, then: str | None, now: str) -> str:
    """Return where a location is that a table or model has recorded. That was written to `then`, and is at `now`.

    If it has kept its name, what lay beside it has moved or been copied with it, if that is there. Anything else has
    only if it has left its old place. Older releases did not record `then`.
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
