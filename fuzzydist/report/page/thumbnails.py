"""The page's images. Each is read once, to make its thumbnail and, if no index has them, its descriptors."""

import base64
import io
from collections.abc import Iterable
from functools import cached_property

import pyarrow as pa

from fuzzydist.descriptors.decode import decode
from fuzzydist.descriptors.recipe import Extractor, Recipe
from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.fuzzy.features import Features
from fuzzydist.report.images import thumbnail
from fuzzydist.report.provenance import Provenance
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.base import digest
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, features_of, index_table

THUMBNAIL_BYTES = 4500
_ATTEMPTS = ((224, 50), (192, 35), (160, 25), (128, 20), (96, 10))  # (side, quality), tried in this order
_THREADS = 4
_MOST_UNANSWERED = 8  # reading stops after this many unanswered reads in a row, as each has been retried already


class Thumbnails:
    def __init__(self, provenance: Provenance) -> None:
        self.provenance = provenance
        model_or_index = provenance.model or provenance.index
        self.recipe = model_or_index.recipe if model_or_index else None
        self.rows: dict[str, pa.Table] = {}  # index rows by `uri`; they take far less memory than `Features`
        self.encoded: dict[str, str | None] = {}  # thumbnails by `uri`; None if the image cannot be read
        self.changed: set[str] = set()  # the images that have changed since they were indexed
        self.first_error: str | None = None  # the first reason for a missing thumbnail
        self._unanswered = 0

    def load(self, uris: Iterable[str]) -> None:
        if self.recipe and not self.recipe.reads_images:
            return
        new = [uri for uri in dict.fromkeys(uris) if uri not in self.encoded]
        for uri, content in zip(new, map_ahead(self._read, new, _THREADS), strict=True):
            self.encoded[uri] = None
            try:
                if isinstance(content, FuzzydistError):
                    raise content
                self.encoded[uri] = _encode(content)
                if uri not in self.rows:
                    self._describe(uri, content)
                elif self.rows[uri]["digest"][0].as_py() != digest(content):
                    self.changed.add(uri)
            except FuzzydistError as error:
                message = str(error) if isinstance(error, StorageError) else f"{uri}: {error}."
                self.first_error = self.first_error or message

    def features(self, uris: Iterable[str], recipe: Recipe) -> Features:
        """Return the descriptors of images that are among the `rows`."""
        return features_of(pa.concat_tables(self.rows[uri].select(DESCRIPTOR_COLUMNS) for uri in uris), recipe)

    def _read(self, uri: str) -> bytes | FuzzydistError:
        if self._unanswered >= _MOST_UNANSWERED:
            return FuzzydistError("its storage does not answer")
        try:
            content = read_image(uri)
        except FuzzydistError as error:
            self._unanswered += not isinstance(error, StorageError) or error.kind == ErrorKind.UNAVAILABLE
            return error
        self._unanswered = 0
        return content

    @cached_property
    def _extractor(self) -> Extractor | None:
        if model := self.provenance.model:
            with self.provenance.noting_failure("Images without stored descriptors are neither grouped nor explained"):
                return model.recipe.extractor(model.recipe.load_weights())
        return None

    def _describe(self, uri: str, content: bytes) -> None:
        if self.recipe and self._extractor:
            self.rows[uri] = index_table([self._extractor(decode(content, self.recipe.decoded_size)).columns()])


def _encode(content: bytes) -> str:
    """Return a thumbnail as WebP in Base64. Limiting its bytes limits the size of the page."""
    pixels = thumbnail(content, _ATTEMPTS[0][0])
    for side, quality in _ATTEMPTS:
        pixels.thumbnail((side, side))
        file = io.BytesIO()
        pixels.save(file, "WEBP", quality=quality, method=2, exif=b"", icc_profile=None, xmp=b"")
        if file.tell() <= THUMBNAIL_BYTES:
            break
    return base64.b64encode(file.getvalue()).decode()
