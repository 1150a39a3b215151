"""Reading images' bytes. From S3 they are fetched ahead, while the worker computes."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from fuzzydist.errors import ErrorKind, ImageError, StorageError
from fuzzydist.sources.container import Container
from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.listing import Record
from fuzzydist.sources.source import MAX_BYTES
from fuzzydist.sources.videos.keys import is_video
from fuzzydist.storage.location import is_s3, storage

_THREADS = 8
_READS_AHEAD = 16
_BYTES_AHEAD = 64 << 20

Content = bytes | ImageError  # an image's bytes, or why there are none


class ImageReader:
    """The driver makes one and sends it to the workers, which therefore need no registry of sources."""

    def __init__(self) -> None:
        self.containers = container_kinds()

    def read(self, uri: str) -> bytes:
        """Return the bytes of one image by its key."""
        if member := split_key(uri, self.containers):
            return self._kind(member[0]).read_member(*member)
        if is_video(uri):
            cause = "it is a whole video. Name one frame, by adding #t=SECONDS, or give its folder as the source"
            raise ImageError(ErrorKind.NOT_IMAGE, cause)
        return storage(uri).read(uri, limit=MAX_BYTES)

    def read_listed(self, images: list[Record]) -> Iterator[Content]:
        """Yield the content of each listed image, in order."""
        if not any(is_s3(image["uri"]) for image in images):
            for group in self._groups(images):
                yield from self._read_group(group)
            return
        pool = ThreadPoolExecutor(_THREADS)
        reads: deque[tuple[Future[Sequence[Content]], int]] = deque()
        try:
            for group in self._groups(images):
                # A manifest that gives `version` gives no sizes.
                size = sum(image["size"] or _BYTES_AHEAD // _THREADS for image in group)
                while reads and (len(reads) > _READS_AHEAD or size + sum(each for _, each in reads) > _BYTES_AHEAD):
                    yield from reads.popleft()[0].result()
                reads.append((pool.submit(self._read_group, group), size))
            while reads:
                yield from reads.popleft()[0].result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def read_within(self, image: Record, seconds: float) -> Content:
        """Give up on a disk that does not answer. A read cannot be interrupted, so its thread is left behind."""
        pool = ThreadPoolExecutor(1)
        try:
            return pool.submit(self._read_group, [image]).result(seconds)[0]
        except TimeoutError:
            return ImageError(ErrorKind.UNAVAILABLE, f"reading it took more than {seconds:g} s")
        finally:
            pool.shutdown(wait=False)

    def are_stored_together(self, one: Record, other: Record) -> bool:
        is_same_file = one["origin"] and one["origin"] == other["origin"]
        return bool(is_same_file and self._kind(one["origin"]).are_stored_together(one, other))

    def _kind(self, uri: str) -> type[Container]:
        return next(kind for suffix, kind in self.containers.items() if uri.lower().endswith(suffix))

    def _groups(self, images: list[Record]) -> Iterator[list[Record]]:
        """Group the neighbouring members that their container reads together. Any other image is a group of one."""
        group: list[Record] = []
        for image in images:
            if group and not (
                image["origin"]
                and image["origin"] == group[0]["origin"]
                and not (image["error"] or group[0]["error"])
                and self._kind(image["origin"]).extends_group(group, image)
            ):
                yield group
                group = []
            group.append(image)
        if group:
            yield group

    def _read_group(self, group: list[Record]) -> Sequence[Content]:
        first = group[0]
        if first["error"]:
            return [ImageError(ErrorKind(first["error_kind"]), first["error"])]
        if (first["size"] or 0) > MAX_BYTES:
            return [ImageError(ErrorKind.TOO_LARGE, f"more than {MAX_BYTES:,} bytes")]
        try:
            return self._kind(first["origin"]).read_group(group) if first["origin"] else [self.read(first["uri"])]
        except StorageError as error:
            return [ImageError(error.kind, error.cause)] * len(group)


def read_image(uri: str) -> bytes:
    return ImageReader().read(uri)


def read_if_there(uri: str) -> bytes | None:
    """Return None if this image cannot be had. Storage that does not answer is an error, as every read would wait."""
    try:
        return read_image(uri)
    except (ImageError, StorageError) as error:
        if error.kind == ErrorKind.UNAVAILABLE:
            raise
        return None
