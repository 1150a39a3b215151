"""A network's weights as files, which are known by their digests wherever they are."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class WeightFiles:
    folder: Path
    digests: tuple[tuple[str, str], ...]  # each file's name below the folder, with its SHA-256

    @classmethod
    def of(cls, folder: Path, names: Iterable[str]) -> Self:
        return cls(folder, tuple((name, file_digest(folder / name)) for name in names))

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name, _ in self.digests]

    @property
    def digest(self) -> str:
        """Stands for the files' content, and not for their names. For a single file, it is that file's SHA-256."""
        digests = [digest for _, digest in self.digests]
        return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()

    def are_intact(self) -> bool:
        return all(
            (self.folder / name).is_file() and file_digest(self.folder / name) == digest
            for name, digest in self.digests
        )


Weights = bytes | WeightFiles | None  # bytes suit only what is small enough for Ray's object store


def file_digest(path: Path) -> str:
    """Return a file's SHA-256. A process reads a file only once, unless it changes."""
    status = path.stat()
    return _file_digest(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache
def _file_digest(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
