"""The descriptors, by the name that `--descriptor` takes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fuzzydist.descriptors.names import located, split_network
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


def new_recipe(
    descriptor: str | None = None, size: int | None = None, edition: int | None = None, **more: Any
) -> "Recipe":
    """Return a recipe for a new index, by default in its latest edition. `more` sets the descriptor's own fields."""
    descriptor = descriptor or DEFAULT_DESCRIPTOR
    given = {name: value for name, value in more.items() if value is not None}
    if unknown := given.keys() - {each.name for each in fields(recipe_class(descriptor))}:
        raise UsageError(f"{descriptor} has no option --{min(unknown).replace('_', '-')}. Leave it out.")
    latest = recipe_class(descriptor).new(descriptor, size, **given)
    if edition is None:
        return latest
    if not (recipe := replace(latest, edition=edition)).is_supported():
        raise UsageError(f"{descriptor} has no edition {edition}; its latest is {latest.edition}. Leave out --edition.")
    return recipe


def renewed_recipe(current: "Recipe", asked: Mapping[str, Any]) -> "Recipe":
    """Return the recipe that --reindex goes to: the latest edition of `current`, with the options that are `asked` for.

    Another descriptor starts from its own defaults. A hub's network stays at its revision unless another is named.
    """
    given = {name: value for name, value in asked.items() if value is not None}
    if recipe_class(given.get("descriptor", current.descriptor)).reads_images != current.reads_images:
        raise UsageError("--reindex cannot turn vectors into images, or images into vectors. Start in a new folder.")
    if not current.reads_images:
        return current
    same = None
    with suppress(FuzzydistError):  # the file that is named is another network
        same = current.matching({"descriptor": given.get("descriptor")})
    if same is None:
        is_replaced = located(given["descriptor"]) == current.descriptor
        return new_recipe(**(current.options() if is_replaced else {}) | given)
    given.pop("descriptor", None)
    return same.matching({"edition": same.latest_edition} | given) or new_recipe(**same.options() | given)


def stored_recipe(text: str, where: str) -> "Recipe":
    """Read the recipe that is stored at `where`, and refuse one that this release cannot compute."""
    with suppress(KeyError, TypeError, ValueError, UsageError):
        stored = json.loads(text)
        recipe = recipe_class(str(stored["descriptor"]))(**stored)
        if recipe.is_supported():
            return recipe
    raise FuzzydistError(f"{where} has a recipe that this release does not know: {text}. Upgrade fuzzydist.")
