"""On a worker: listed images to index rows. An image that hangs ends the process, and the driver finds the culprit."""

import signal
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

from fuzzydist.descriptors.decode import Pixels, decode, squeezed
from fuzzydist.descriptors.extractor import Extractor
from fuzzydist.errors import ErrorKind, ImageError
from fuzzydist.sources.reading import Content, content_within, contents
from fuzzydist.sources.source import Record
from fuzzydist.storage.location import is_s3
from fuzzydist.tables.schema import INDEX, digest, table_of

T = TypeVar("T")

_PART_ROWS, _PART_SECONDS = 256, 1
# The network empties the processor's caches, so each step is faster on several small images in a row.
_BUNCH_PIXELS, _BUNCH_SECONDS = 16 * 168**2, 0.04

_Decoded = tuple[Record, Pixels | None]


def extracted(images: pa.Table, extract: Extractor, timeout: float) -> Generator[pa.Table, None, None]:
    """Yield the rows in order, about every second so that the caller can stop in time."""
    listed = images.to_pylist()
    decoded = (_decoded(*pair, extract.size, timeout) for pair in zip(listed, _read(listed, timeout), strict=True))
    bunches = _bunches(decoded, max(_BUNCH_PIXELS // extract.size**2, 1), _BUNCH_SECONDS)
    rows = (row for bunch in bunches for row in _described(bunch, extract, timeout))
    for records in _bunches(rows, _PART_ROWS, _PART_SECONDS):
        yield table_of(INDEX, len(records), {name: [row.get(name) for row in records] for name in INDEX.names})


def _read(listed: list[Record], timeout: float) -> Iterator[Content]:
    """A slow read is not the image's fault, and an image is only blamed for a death once it is alone."""
    if any(is_s3(image["uri"]) for image in listed):  # S3 has time limits of its own
        yield from contents(listed)
    elif len(listed) == 1:
        yield content_within(listed[0], timeout)
    else:
        read = contents(listed)
        for _ in listed:
            with _fatal_after(timeout):
                content = next(read)
            yield content


def _decoded(image: Record, content: Content, size: int, timeout: float) -> _Decoded:
    if isinstance(content, ImageError):
        return _failed(image, content), None
    try:
        with _fatal_after(timeout):
            picture = decode(content, size)
            square = squeezed(picture, size)
    except Exception as error:
        return _failed(image, error), None
    return image | {"digest": digest(content), "width": picture.width, "height": picture.height}, square


def _described(bunch: list[_Decoded], extract: Extractor, timeout: float) -> list[Record]:
    squares = [square for _, square in bunch if square is not None]
    try:
        with _fatal_after(timeout):
            found = iter(extract.describe(squares))
    except Exception as error:
        if len(bunch) > 1:
            return [row for each in bunch for row in _described([each], extract, timeout)]
        return [_failed(bunch[0][0] | dict.fromkeys(("digest", "width", "height")), error)]
    return [row if square is None else row | next(found).columns() for row, square in bunch]


def _failed(image: Record, error: Exception) -> Record:
    if not isinstance(error, ImageError):  # the fault may be this worker's, and pass
        error = ImageError(ErrorKind.UNAVAILABLE, f"{type(error).__name__}: {error}")
    return image | {"error": error.cause, "error_kind": error.kind.value}


def _bunches(items: Iterator[T], most: int, seconds: float) -> Iterator[list[T]]:
    bunch, started = [], time.monotonic()
    for item in items:
        bunch.append(item)
        if len(bunch) == most or time.monotonic() - started > seconds:
            yield bunch
            bunch, started = [], time.monotonic()
    if bunch:
        yield bunch


@contextmanager
def _fatal_after(seconds: float) -> Iterator[None]:
    """Nothing handles SIGALRM, so the kernel ends the process even if a decoder never lets go of the interpreter."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
