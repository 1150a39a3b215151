"""Temporary folders that do not outlast a killed run for long: whoever makes the next one removes them.

A folder is in use for as long as its lock is held, which the kernel ends with the process. One that has no lock is
not known to be ours, and stays.
"""

import fcntl
import os
import shutil
import socket
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

COMPANION = ".companion"  # a link in a temporary folder, to a folder elsewhere that is removed with it
_PREFIX, _LOCK = "fuzzydist-", ".in-use"
_OTHER_HOST_SECONDS = 7 * 86400  # a shared disk may not show the locks of other machines


@contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new folder in `parent`, or else in TMPDIR."""
    parent = parent or Path(tempfile.gettempdir())
    _remove_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with ExitStack() as ending:
        ending.callback(shutil.rmtree, folder, ignore_errors=True)  # NFS cannot remove the lock while it is open
        with suppress(OSError):  # without its lock, the folder is never taken for an abandoned one
            lock = ending.enter_context((folder / f"{_LOCK}.new").open("wb", buffering=0))
            lock.write(socket.gethostname().encode())
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.rename(lock.name, folder / _LOCK)
        ending.callback(_empty, folder)
        yield folder


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, has no lock, or has just been removed
            if _is_own_folder(folder):
                with (folder / _LOCK).open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    is_old = time.time() - os.fstat(lock.fileno()).st_mtime > _OTHER_HOST_SECONDS
                    if not (is_old or lock.read() == socket.gethostname().encode()):
                        continue
                    _empty(folder)
                shutil.rmtree(folder)


def _empty(folder: Path) -> None:
    """Remove all but the lock, so that a later run finishes the job if this one is killed at it."""
    with suppress(OSError):
        if _is_own_folder(companion := (folder / COMPANION).readlink()):
            shutil.rmtree(companion, ignore_errors=True)
    with suppress(OSError):
        for path in folder.iterdir():
            if _is_own_folder(path):
                shutil.rmtree(path, ignore_errors=True)
            elif path.name != _LOCK:
                path.unlink()


def _is_own_folder(path: Path) -> bool:
    status = path.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
