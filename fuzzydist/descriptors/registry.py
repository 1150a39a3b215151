"""The descriptors, by the name that `--descriptor` takes."""

import json
from contextlib import suppress
from dataclasses import fields, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fuzzydist.errors import FuzzydistError, UsageError

if TYPE_CHECKING:
    from fuzzydist.descriptors.recipe import Recipe

# Each class is imported when it is first used. The first is the default.
DESCRIPTORS = {
    "dinov2": "fuzzydist.descriptors.dinov2:Dinov2Recipe",
    "sift": "fuzzydist.descriptors.keypoints:SiftRecipe",
    "orb": "fuzzydist.descriptors.keypoints:OrbRecipe",
    "vectors": "fuzzydist.descriptors.vectors:VectorsRecipe",
}
DEFAULT_DESCRIPTOR = next(iter(DESCRIPTORS))


def new_recipe(descriptor: str | None = None, size: int | None = None, **more: Any) -> "Recipe":
    """Return a descriptor's latest recipe, for a new index. `more` sets the fields that the descriptor adds."""
    descriptor = descriptor or DEFAULT_DESCRIPTOR
    recipe_class: type[Recipe] = resolve_name(DESCRIPTORS[descriptor])
    given = {name: value for name, value in more.items() if value is not None}
    if unknown := given.keys() - {each.name for each in fields(recipe_class)}:
        raise UsageError(f"{descriptor} has no option {min(unknown)}. Leave it out.")
    return replace(recipe_class.new(descriptor, size), **given)


def stored_recipe(text: str, where: str) -> "Recipe":
    """Read the recipe that is stored at `where`, and refuse one that this release cannot compute."""
    with suppress(KeyError, TypeError, ValueError, UsageError):
        stored = json.loads(text)
        recipe: Recipe = resolve_name(DESCRIPTORS[stored["descriptor"]])(**stored)
        if recipe.is_supported():
            return recipe
    raise FuzzydistError(f"{where} has a recipe that this release does not know: {text}. Upgrade fuzzydist.")
