"""Files that take long to derive from a network. They are kept beside the model hub's cache, and may be deleted."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from fuzzydist.descriptors.weights import file_digest

_DIGITS = 16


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
    for path in sorted(folder.glob(f"{key}-*{suffix}")):
        if path.name == f"{key}-{file_digest(path)[:_DIGITS]}{suffix}":
            return path
    content = build()
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        Path(temporary, "new").write_bytes(content)
        return Path(temporary, "new").replace(folder / f"{key}-{hashlib.sha256(content).hexdigest()[:_DIGITS]}{suffix}")


@cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="fuzzydist-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
