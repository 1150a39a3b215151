"""Data that several processes of a node need in parts. One of them fetches it, into a temporary file."""

import atexit
import fcntl
import mmap
import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import pyarrow as pa

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.storage.base import digest

VARIABLE = "FUZZYDIST_SPOOL"  # names the folder
KEPT_BYTES = 2 << 30  # older files beyond this are deleted. That is safe at any moment, and costs only another fetch
KEPT_SECONDS = 24 * 3600  # so are those that nobody has asked for in this time, such as a killed worker's
_SUFFIX = ".spooled"
_written_here: set[Path] = set()


def spooled(name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Return the batches as a memory-mapped table. They are not read if the spool has this `name` already."""
    folder = _folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_uid != os.getuid():
            raise PermissionError(1, "it belongs to another user")
        path = folder / (digest(name.encode()) + _SUFFIX)
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                os.utime(file.fileno())
                with suppress(ValueError, OSError):  # it is new, or its writer was killed
                    return _mapped(file)
                _written_here.add(path)
                trim_spool()
                _write(file, schema, batches)
                return _mapped(file)
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing the file would not release it while it is mapped
    except OSError as error:
        if error.errno is None:  # Arrow's, from the batches
            raise
        cause = f"cannot keep a temporary file in {folder}: {error.strerror}"
        raise StorageError(ErrorKind.UNAVAILABLE, cause, str(folder), f"Point {VARIABLE} at another folder") from error


def _mapped(file: IO[bytes]) -> pa.Table:
    return pa.ipc.open_file(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()


def _write(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    file.truncate(0)
    file.seek(0)
    writer = pa.ipc.new_file(file, schema)
    for batch in batches:
        writer.write_batch(batch)
    writer.close()  # only now, as the footer marks the file as whole
    file.flush()


def _folder() -> Path:
    return Path(os.environ.get(VARIABLE) or Path(tempfile.gettempdir(), f"fuzzydist-spool-{os.getuid()}"))


def trim_spool() -> None:
    """Delete this user's spooled files that are too many or too old."""
    files = []
    with suppress(OSError):
        for path in _folder().glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):
                if (status := path.lstat()).st_uid == os.getuid():
                    files.append((status, path))
    kept = 0
    for status, path in sorted(files, key=lambda each: -each[0].st_mtime):
        if kept > KEPT_BYTES or time.time() - status.st_mtime > KEPT_SECONDS:
            with suppress(OSError):
                path.unlink()
            _written_here.discard(path)
        kept += status.st_size


@atexit.register
def _delete_own() -> None:
    for path in list(_written_here):
        path.unlink(missing_ok=True)
