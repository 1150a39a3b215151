"""What can go wrong: with a job, or with one image in it."""

from dataclasses import dataclass
from enum import StrEnum


class FuzzydistError(Exception):
    """A failure whose message names the cause and the remedy in one line."""

    summary: object = None  # set if the job saved its work and then failed a check


class UsageError(FuzzydistError):
    """The arguments make no sense, whatever the data."""


class BusyError(FuzzydistError):
    """Another run is doing this work, or has replaced what it was based on."""


class ErrorKind(StrEnum):
    """The values of the `error_kind` column."""

    EMPTY = "empty"
    NOT_IMAGE = "not_image"
    DAMAGED = "damaged"
    TOO_LARGE = "too_large"
    BAD_NAME = "bad_name"
    BAD_VECTOR = "bad_vector"
    CRASHED = "crashed"
    ARCHIVED = "archived"
    MISSING = "missing"
    DENIED = "denied"
    UNAVAILABLE = "unavailable"


# These faults are not in the file itself, so every run tries such images again.
TRANSIENT_KINDS = (ErrorKind.MISSING, ErrorKind.DENIED, ErrorKind.UNAVAILABLE)


@dataclass(eq=False)
class ImageError(FuzzydistError):
    """One image cannot be used. In a job this becomes a row, and the job goes on."""

    kind: ErrorKind
    cause: str

    def __str__(self) -> str:
        return self.cause


@dataclass(eq=False)
class StorageError(FuzzydistError):
    """A disk or S3 would not read or write `uri`."""

    kind: ErrorKind
    cause: str
    uri: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.uri}: {self.cause}. {self.remedy}."
