"""The descriptors, by the name that `--descriptor` takes."""

import json
from contextlib import suppress
from dataclasses import fields
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fuzzydist.descriptors.names import split_network
from fuzzydist.errors import FuzzydistError, UsageError

if TYPE_CHECKING:
    from fuzzydist.descriptors.recipe import Recipe

# Each class is imported when it is first used. The first is the default. A kind that ends in a colon takes a name.
DESCRIPTORS = {
    "dinov2": "fuzzydist.descriptors.dinov2:Dinov2Recipe",
    "sift": "fuzzydist.descriptors.keypoints:SiftRecipe",
    "orb": "fuzzydist.descriptors.keypoints:OrbRecipe",
    "vectors": "fuzzydist.descriptors.vectors:VectorsRecipe",
    "hf:": "fuzzydist.descriptors.networks.hf:TransformersRecipe",
    "timm:": "fuzzydist.descriptors.networks.timm:TimmRecipe",
    "onnx:": "fuzzydist.descriptors.networks.onnx_file:OnnxRecipe",
}
DEFAULT_DESCRIPTOR = next(iter(DESCRIPTORS))
SPELLINGS = "dinov2, sift, orb, vectors, hf:NAME, timm:NAME or onnx:FILE"


def checked_descriptor(descriptor: Any, option: str) -> str:
    kind, name = split_network(str(descriptor))
    if kind not in DESCRIPTORS or (kind.endswith(":") and not name):
        raise UsageError(f"{option} must be {SPELLINGS}, found {descriptor!r}.")
    return str(descriptor)


def recipe_class(descriptor: str | None) -> "type[Recipe]":
    found: type[Recipe] = resolve_name(DESCRIPTORS[split_network(descriptor or DEFAULT_DESCRIPTOR)[0]])
    return found


def new_recipe(descriptor: str | None = None, size: int | None = None, **more: Any) -> "Recipe":
    """Return a descriptor's latest recipe, for a new index. `more` sets the fields that the descriptor adds."""
    descriptor = descriptor or DEFAULT_DESCRIPTOR
    given = {name: value for name, value in more.items() if value is not None}
    if unknown := given.keys() - {each.name for each in fields(recipe_class(descriptor))}:
        raise UsageError(f"{descriptor} has no option --{min(unknown).replace('_', '-')}. Leave it out.")
    return recipe_class(descriptor).new(descriptor, size, **given)


def stored_recipe(text: str, where: str) -> "Recipe":
    """Read the recipe that is stored at `where`, and refuse one that this release cannot compute."""
    with suppress(KeyError, TypeError, ValueError, UsageError):
        stored = json.loads(text)
        recipe = recipe_class(str(stored["descriptor"]))(**stored)
        if recipe.is_supported():
            return recipe
    raise FuzzydistError(f"{where} has a recipe that this release does not know: {text}. Upgrade fuzzydist.")
