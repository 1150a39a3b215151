"""Reading the bytes of listed images. From S3 they are fetched ahead, while the worker computes."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from fuzzydist.descriptors.limits import MAX_BYTES
from fuzzydist.errors import ErrorKind, ImageError, StorageError
from fuzzydist.sources.source import Record
from fuzzydist.sources.tar import read_member, split_member
from fuzzydist.storage.location import is_s3, storage
from fuzzydist.tables.schema import digest

_THREADS = 8
_READS_AHEAD = 16
_BYTES_AHEAD = 64 << 20
_TAR_RANGE = 8 << 20

Content = bytes | ImageError


def contents(images: list[Record]) -> Iterator[Content]:
    """Yield each image's bytes, or why there are none, in order."""
    if not any(is_s3(image["uri"]) for image in images):
        for run in _runs(images):
            yield from _read(run)
        return
    pool = ThreadPoolExecutor(_THREADS)
    running: deque[tuple[Future[list[Content]], int]] = deque()
    try:
        for run in _runs(images):
            # A manifest that gives `version` gives no sizes.
            size = sum(image["size"] or _BYTES_AHEAD // _THREADS for image in run)
            while running and (len(running) > _READS_AHEAD or size + sum(each for _, each in running) > _BYTES_AHEAD):
                yield from running.popleft()[0].result()
            running.append((pool.submit(_read, run), size))
        while running:
            yield from running.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def content_within(image: Record, seconds: float) -> Content:
    """Give up on a disk that does not answer. A read cannot be interrupted, so its thread is left behind."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(_read, [image]).result(seconds)[0]
    except TimeoutError:
        return ImageError(ErrorKind.UNAVAILABLE, f"reading it took more than {seconds:g} s")
    finally:
        pool.shutdown(wait=False)


def read_image(uri: str) -> bytes:
    """Return the bytes of one image by its key, which may be a tar member's."""
    member = split_member(uri)
    return read_member(*member) if member else storage(uri).read(uri, limit=MAX_BYTES)


def _runs(images: list[Record]) -> Iterator[list[Record]]:
    """Group the neighbouring members of a tar, which one request can read."""
    run: list[Record] = []
    for image in images:
        if run and not (
            image["origin"]
            and image["origin"] == run[0]["origin"]
            and not (image["error"] or run[0]["error"])
            and run[-1]["offset"] < image["offset"] <= run[0]["offset"] + _TAR_RANGE - image["size"]
        ):
            yield run
            run = []
        run.append(image)
    if run:
        yield run


def _read(run: list[Record]) -> list[Content]:
    first, last = run[0], run[-1]
    if first["error"]:
        return [ImageError(ErrorKind(first["error_kind"]), first["error"])]
    if (first["size"] or 0) > MAX_BYTES:
        return [ImageError(ErrorKind.TOO_LARGE, f"more than {MAX_BYTES:,} bytes")]
    try:
        if not first["origin"]:
            return [read_image(first["uri"])]
        start = first["offset"]
        data = storage(first["origin"]).read_range(first["origin"], start, last["offset"] + last["size"] - start)
    except StorageError as error:
        return [ImageError(error.kind, error.cause)] * len(run)
    members = (data[image["offset"] - start : image["offset"] - start + image["size"]] for image in run)
    moved = ImageError(ErrorKind.UNAVAILABLE, "its tar changed during the run")
    return [member if digest(member) == image["version"] else moved for member, image in zip(members, run, strict=True)]
