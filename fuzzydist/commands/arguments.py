"""What `explain` and `search` look up: single images, their rows in an index, and classes by name."""

import os
from collections.abc import Collection, Iterator
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.descriptors.decode import Picture, decode
from fuzzydist.descriptors.extractor import Descriptors
from fuzzydist.descriptors.layout import local_values
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError, ImageError, UsageError
from fuzzydist.fuzzy.features import Features
from fuzzydist.models.model import Model
from fuzzydist.sources.reading import read_image
from fuzzydist.sources.tar import split_member
from fuzzydist.storage.location import Place, locate
from fuzzydist.tables.results import DESCRIPTOR_COLUMNS, features_of
from fuzzydist.tables.shards import read_rows
from fuzzydist.tables.table import Table


def image_key(place: Place, recipe: Recipe) -> str:
    """Return the key of an image as a user writes it. What follows a tar or a table of vectors is no path."""
    text = os.fspath(place)
    container = member[0] if (member := split_member(text)) else text
    if recipe.descriptor == "vectors":
        container = text.partition("#")[0]
    return locate(container) + text[len(container) :]


def png_target(out: Place, image: str | None) -> str:
    """Return where a picture goes, unless that is the `image` that it is about."""
    target = locate(out)
    if not target.lower().endswith(".png"):
        raise UsageError(f"The picture is a PNG file, but --out is {target}. End its name in .png.")
    if target == image:
        raise UsageError(f"--out would overwrite the image {image}. Name another file.")
    return target


def decoded(uri: str, data: bytes, size: int) -> Picture:
    try:
        return decode(data, size)
    except ImageError as error:
        raise FuzzydistError(f"{uri} cannot be used: {error}. Name another image.") from error


def thumbnail(uri: str, size: int) -> Picture | None:
    """Return an image no larger than `size` a side, or None if it cannot be read."""
    try:
        picture = decode(read_image(uri), size)
    except FuzzydistError:
        return None
    picture.pixels.thumbnail((size, size))
    return picture


def as_features(found: Descriptors, recipe: Recipe) -> Features:
    """Return the very values that the image's row in an index would give."""
    local = local_values(recipe, found.local.tobytes())
    return Features(found.vector[None], local, found.positions.astype(np.float32), np.array([0, len(local)]))


def stored_features(index: Table, uri: str) -> Features | None:
    """Return the features in a key's row, or None if it has no good one."""
    for shard, rows in index.scan(["uri", "error"]):
        number = pc.index(rows["uri"], uri).as_py()
        if number >= 0 and not rows["error"][number].is_valid:
            (row,) = read_rows(shard.uri, shard.size, np.array([number]), DESCRIPTOR_COLUMNS)
            return features_of(row, index.recipe)
    return None


def with_digests(index: Table, digests: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the digest and key of each image that has one of these contents."""
    wanted = pa.array(sorted(digests), pa.string())
    for _, rows in index.scan(["digest", "uri"]):
        found = rows.filter(pc.is_in(rows["digest"], wanted))
        yield from zip(found["digest"].to_pylist(), found["uri"].to_pylist(), strict=True)


def known_classes(model: Model, asked: list[str]) -> list[str]:
    """Return the classes asked for, once the model is known to have them all."""
    for name in asked:
        if name not in model.classes:
            close = get_close_matches(name, model.classes, 1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"`fuzzydist status {model.location}` lists them."
            raise UsageError(f"The model has no class {name!r}. {remedy}")
    return asked
