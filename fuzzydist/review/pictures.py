"""The job's images, for a browser. They are asked for by digest, so no request can name a path."""

import io
import threading
from collections.abc import Mapping

from fuzzydist.errors import ErrorKind, FuzzydistError, ImageError, StorageError
from fuzzydist.report.images import thumbnail
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.base import digest

SIDES = {"question": 1024, "whole": 4096}  # the most pixels


class Pictures:
    def __init__(self) -> None:
        self.uris: dict[str, str] = {}  # by digest, the images that a page has been told of
        self.lost: set[str] = set()  # those that are gone, or whose paths hold other pictures now
        self._decoding = threading.Lock()  # one at a time, because a large image takes much memory

    def offer(self, uris: Mapping[str, str]) -> list[dict[str, str]]:
        self.uris |= uris
        return [{"id": key, "uri": uri} for key, uri in uris.items()]

    def uri(self, key: str) -> str:
        if key not in self.uris:
            raise FuzzydistError("This is no image of the job. Reload the page.")
        return self.uris[key]

    def read(self, key: str) -> bytes:
        uri = self.uri(key)
        try:
            if digest(content := read_image(uri)) != key:
                raise ImageError(ErrorKind.MISSING, f"{uri} has changed since it was indexed.")
        except (ImageError, StorageError) as error:
            if error.kind not in (ErrorKind.UNAVAILABLE, ErrorKind.DENIED):
                self.lost.add(key)
            raise
        return content

    def jpeg(self, key: str, side: int) -> bytes:
        """An image is always encoded anew, so a browser can show every format, and gets no file's own bytes."""
        content, file = self.read(key), io.BytesIO()
        with self._decoding:
            thumbnail(content, side).save(file, "JPEG", quality=90, exif=b"", icc_profile=None, xmp=b"", comment=b"")
        return file.getvalue()
