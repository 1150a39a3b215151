"""Images to draw: thumbnails, and a model's training images, which are looked up in its indexes."""

import logging
from collections.abc import Collection

from PIL import Image

from fuzzydist.descriptors.decode import decode
from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.models.model import Model
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.base import digest
from fuzzydist.tables.features import find_rows
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

_TRAINING_SIDE = 768  # in pixels; a patch may be as small as an eighth of this


def thumbnail(data: bytes, side: int) -> Image.Image:
    """Decode an image, and shrink it to fit a square of `side` pixels."""
    pixels = decode(data, side).pixels
    pixels.thumbnail((side, side))
    return pixels


def training_images(model: Model, digests: Collection[str]) -> dict[str, Image.Image]:
    """Return training images by digest. An image is left out if it cannot be read or has changed since training."""
    images: dict[str, Image.Image] = {}
    for location in model.indexes:
        if len(images) < len(digests):
            try:
                _add_images(Table.open(location, "index"), digests, images)
            except FuzzydistError as error:
                log.debug("%s", error)
    if missing := len(digests) - len(images):
        message = "%d of %d training images are out of reach or have changed, so their patches are left out."
        log.warning(message, missing, len(digests))
    return images


def _add_images(index: Table, digests: Collection[str], images: dict[str, Image.Image]) -> None:
    for row in find_rows(index, "digest", digests, ["digest", "uri"]):
        wanted, uri = row["digest"][0].as_py(), row["uri"][0].as_py()
        try:
            if wanted not in images and digest(data := read_image(uri)) == wanted:
                images[wanted] = thumbnail(data, _TRAINING_SIDE)
        except StorageError as error:
            if error.kind == ErrorKind.UNAVAILABLE:  # every further read would time out too
                raise
        if len(images) == len(digests):
            return
