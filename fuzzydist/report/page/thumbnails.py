"""The images on a page: each is read once, for its thumbnail and for descriptors that no index holds."""

import base64
import io
from collections.abc import Iterable
from functools import cached_property

import pyarrow as pa
from PIL import Image

from fuzzydist.descriptors.decode import decode
from fuzzydist.descriptors.recipe import Extractor, Recipe
from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.fuzzy.features import Features
from fuzzydist.report.page.origin import Origin
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.base import digest
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.features import features_of, index_rows

THUMBNAIL_BYTES = 4500
_ATTEMPTS = ((224, 50), (192, 35), (160, 25), (128, 20), (96, 10))  # side and quality, until one is small enough
_THREADS = 4
_PATIENCE = 8  # reads in a row that storage does not answer; each has waited and been repeated


class Thumbnails:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.recipe = origin.model.recipe if origin.model else origin.index.recipe if origin.index else None
        self.rows: dict[str, pa.Table] = {}  # index rows by key, as they are far smaller than their features
        self.encoded: dict[str, str | None] = {}  # None: out of reach
        self.changed: set[str] = set()  # since they were indexed
        self.problem: str | None = None  # the first reason for a missing thumbnail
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
                self.encoded[uri] = _thumbnail(content)
                if uri not in self.rows:
                    self._describe(uri, content)
                elif self.rows[uri]["digest"][0].as_py() != digest(content):
                    self.changed.add(uri)
            except FuzzydistError as error:
                self.problem = self.problem or (str(error) if isinstance(error, StorageError) else f"{uri}: {error}.")

    def features(self, uri: str, recipe: Recipe) -> Features | None:
        return features_of(self.rows[uri], recipe) if uri in self.rows and recipe == self.recipe else None

    def _read(self, uri: str) -> bytes | FuzzydistError:
        if self._unanswered >= _PATIENCE:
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
        if model := self.origin.model:
            with self.origin.doing_without("Images without stored descriptors are neither grouped nor explained"):
                return model.recipe.extractor(model.recipe.load_weights())
        return None

    def _describe(self, uri: str, content: bytes) -> None:
        if self.recipe and self._extractor:
            self.rows[uri] = index_rows([self._extractor(decode(content, self.recipe.size)).columns()])


def _thumbnail(content: bytes) -> str:
    """Return a WebP file in Base64. Its size is capped, and with it the page's."""
    pixels = decode(content, _ATTEMPTS[0][0]).pixels
    for side, quality in _ATTEMPTS:
        pixels.thumbnail((side, side), Image.Resampling.BICUBIC)
        file = io.BytesIO()
        pixels.save(file, "WEBP", quality=quality, method=2, exif=b"", icc_profile=None, xmp=b"")
        if file.tell() <= THUMBNAIL_BYTES:
            break
    return base64.b64encode(file.getvalue()).decode()
