"""The arguments that `explain` and `search` share: an image, a picture to write, and classes by name."""

import os
from difflib import get_close_matches

from fuzzydist.descriptors.decode import Picture, decode
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError, ImageError, UsageError
from fuzzydist.models.model import Model
from fuzzydist.options import Place
from fuzzydist.sources.registry import container_kinds, split_key
from fuzzydist.storage.location import locate


def image_key(place: Place, recipe: Recipe) -> str:
    """Return the key of an image as a user writes it. The name of a member or of a vector is left as it is."""
    text = os.fspath(place)
    file = (split_key(text, container_kinds()) or [text])[0] if recipe.reads_images else text.partition("#")[0]
    return locate(file) + text[len(file) :]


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


def known_classes(model: Model, asked: list[str]) -> list[str]:
    """Return the classes asked for, once the model is known to have them all."""
    for name in asked:
        if name not in model.classes:
            close = get_close_matches(name, model.classes, 1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"`fuzzydist status {model.location}` lists them."
            raise UsageError(f"The model has no class {name!r}. {remedy}")
    return asked
