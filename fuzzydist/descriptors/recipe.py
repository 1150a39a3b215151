"""Recipes: everything that decides an image's descriptors, fixed for good."""

import json
from dataclasses import asdict, dataclass
from typing import Literal, get_args

from fuzzydist.errors import FuzzydistError, UsageError

Descriptor = Literal["dinov2", "sift", "orb", "vectors"]

HUB_REPOSITORY = "facebook/dinov2-small"
HUB_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
PATCH = 14

DEFAULT_SIZES = {"dinov2": 168, "sift": 256, "orb": 256}
SIZE_RANGES = {"dinov2": (56, 518), "sift": (32, 1024), "orb": (32, 1024)}


@dataclass(frozen=True)
class Recipe:
    """How descriptors are made. Only descriptors of equal recipes can be compared."""

    descriptor: Descriptor
    size: int  # pixels; for `vectors`, the length of a vector
    # Names the preprocessing and quantisation. A change to either needs a new edition, beside the old one.
    edition: int = 1
    weights: str | None = None

    def __str__(self) -> str:
        if self.descriptor == "vectors":
            return f"vectors of length {self.size}"
        return f"{self.descriptor} at {self.size} px"

    def flags(self) -> list[str]:
        """Return what makes `index` use this recipe."""
        return ["--descriptor", self.descriptor, *["--size", str(self.size)] * (self.descriptor != "vectors")]

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)


def new_recipe(descriptor: Descriptor | None = None, size: int | None = None) -> Recipe:
    """Return today's recipe for a new index."""
    descriptor = descriptor or "dinov2"
    if descriptor not in get_args(Descriptor):
        raise UsageError(f"There is no descriptor {descriptor!r}. Use {', '.join(get_args(Descriptor))}.")
    if descriptor == "vectors":
        return Recipe(descriptor, size or 0)
    size = DEFAULT_SIZES[descriptor] if size is None else size
    least, most = SIZE_RANGES[descriptor]
    if not least <= size <= most:
        raise UsageError(f"{descriptor} cannot work at {size} px. Give a --size from {least} to {most}.")
    if descriptor != "dinov2":
        return Recipe(descriptor, size)
    if size % PATCH:
        raise UsageError(
            f"dinov2 needs a size that is a multiple of {PATCH}, found {size}. "
            f"Use --size {round(size / PATCH) * PATCH}."
        )
    return Recipe(descriptor, size, weights=f"{HUB_REPOSITORY}@{HUB_REVISION}")


def stored_recipe(text: str, where: str) -> Recipe:
    """Read the recipe stored at `where`, refusing one that this release cannot compute."""
    try:
        recipe = Recipe(**json.loads(text))
        if recipe == new_recipe(recipe.descriptor, recipe.size):
            return recipe
    except (TypeError, ValueError, UsageError):
        pass
    raise FuzzydistError(f"{where} has a recipe that this release does not know: {text}. Upgrade fuzzydist.")
