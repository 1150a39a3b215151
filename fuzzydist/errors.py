"""What can go wrong: with a job, or with one image in it."""

from enum import StrEnum


class FuzzydistError(Exception):
    """A failure whose message names the cause and the remedy in one line."""


class UsageError(FuzzydistError):
    """The arguments make no sense, whatever the data."""


class BusyError(FuzzydistError):
    """Another run is doing this work, or has made it pointless."""


class ErrorKind(StrEnum):
    """The values of the `error_kind` column."""

    EMPTY = "empty"
    NOT_IMAGE = "not_image"
    DAMAGED = "damaged"
    TOO_LARGE = "too_large"
    BAD_VECTOR = "bad_vector"
    CRASHED = "crashed"
    HUNG = "hung"
    ARCHIVED = "archived"
    MISSING = "missing"
    DENIED = "denied"
    UNAVAILABLE = "unavailable"


# The fault is not in the file, so every run tries these again.
PASSING_KINDS = (ErrorKind.MISSING, ErrorKind.DENIED, ErrorKind.UNAVAILABLE)


class ImageError(FuzzydistError):
    """One image cannot be used. In a job this becomes a row, and the job goes on."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message
