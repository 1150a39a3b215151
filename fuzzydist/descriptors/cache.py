"""Files that take long to derive from a network. They are kept beside the model hub's cache, and may be deleted.

An entry is all that starts with one key. Its users share a lock, whose file also says when it was last asked for.
"""

import atexit
import fcntl
import hashlib
import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import IO, Literal

from fuzzydist.descriptors.weights import file_digest
from fuzzydist.temporary import temporary_folder

KEPT_BYTES = 10 << 30  # beyond this, the entries that have been out of use for longest are deleted
_SPARED_SECONDS = 3600  # but none that was asked for within this time
_DIGITS = 16
_KEY = re.compile(rf"(carried-|received-)?[0-9a-f]{{{_DIGITS}}}(?=-|$)")
_held: dict[Path, IO[str]] = {}


def cache_folder() -> Path:
    """Return the cache. If that cannot be written, a folder that ends with this process takes its place."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    folder = Path(HF_ASSETS_CACHE, "fuzzydist")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else _temporary_folder()


def cached_file(inputs: str, code: list[Path], suffix: str, build: Callable[[], bytes]) -> Path:
    """Return the file that `build` makes. It is built again if its `inputs` or `code` change, or if it is damaged."""
    # The file's name has two digests. The first is of the inputs and the code, and the second of the content.
    folder = cache_folder()
    key = hashlib.sha256(inputs.encode() + b"".join(path.read_bytes() for path in code)).hexdigest()[:_DIGITS]
    _hold(folder, key)
    for path in sorted(folder.glob(f"{key}-*{suffix}")):
        if path.name == f"{key}-{file_digest(path)[:_DIGITS]}{suffix}":
            break
    else:
        content = build()
        path = folder / f"{key}-{hashlib.sha256(content).hexdigest()[:_DIGITS]}{suffix}"
        with temporary_folder(folder) as temporary:
            (temporary / "new").write_bytes(content)
            (temporary / "new").replace(path)
        _trim(folder)
    # Workers load a network at any time. Other files are read at once, and one process may ask for thousands.
    if suffix != ".onnx" and (lock := _held.pop(_lock_file(folder, key), None)):
        lock.close()
    return path


def cached_folder(kind: Literal["carried", "received"], digest: str) -> Path:
    """Return the place for a network's own files. They are not deleted while this process lives."""
    folder, key = cache_folder(), f"{kind}-{digest[:_DIGITS]}"
    _hold(folder, key)
    _trim(folder)
    return folder / key


def _hold(folder: Path, key: str) -> None:
    """Keep an entry from being deleted until this process ends."""
    path = _lock_file(folder, key)
    with suppress(OSError):  # the lock is another user's, or the disk has no locks. Then we delete nothing either
        while not ((lock := _held.get(path)) and _is_current(lock)):
            if lock:
                _held.pop(path).close()
            lock = _held[path] = path.open("a+")
            fcntl.flock(lock, fcntl.LOCK_SH)
        os.utime(path)


def _trim(folder: Path) -> None:
    entries: dict[str, list[Path]] = defaultdict(list)
    sizes, used = defaultdict[str, int](int), defaultdict[str, float](float)
    for path in folder.iterdir():
        with suppress(OSError):  # another process is deleting it
            if (key := _KEY.match(path.name.removeprefix("."))) and path.lstat().st_uid == os.getuid():
                sizes[key[0]] += sum(each.lstat().st_size for each in (path, *path.rglob("*")))
                used[key[0]] = max(used[key[0]], path.lstat().st_mtime)
                entries[key[0]].append(path)
    total = sum(sizes.values())
    for name in sorted(entries, key=used.__getitem__):
        if total <= KEPT_BYTES or time.time() - used[name] < _SPARED_SECONDS:
            break
        with suppress(OSError), _lock_file(folder, name).open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises if a job uses the entry
            if _is_current(lock):
                for path in {*entries[name]} - {Path(lock.name)}:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                os.unlink(lock.name)
                total -= sizes[name]


def _lock_file(folder: Path, key: str) -> Path:
    return folder / f".{key}-lock"


def _is_current(lock: IO[str]) -> bool:
    """Whoever deletes an entry deletes its lock too, and another process may have been waiting for that lock."""
    return os.path.exists(lock.name) and os.path.samestat(os.fstat(lock.fileno()), os.stat(lock.name))


@cache
def _temporary_folder() -> Path:
    lifetime = ExitStack()
    atexit.register(lifetime.close)
    return lifetime.enter_context(temporary_folder())
