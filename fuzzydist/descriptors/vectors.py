"""Vectors that the user supplies in place of descriptors. They are read with the listing, so nothing is extracted."""

from typing import Any, Self

from fuzzydist.descriptors.recipe import Recipe


class VectorsRecipe(Recipe):
    """Its `size` is the length of a vector, or 0 until a source has been opened."""

    reads_images = False

    @classmethod
    def new(cls, descriptor: str, size: int | None, **given: Any) -> Self:
        return cls(descriptor, size or 0)

    @classmethod
    def check_size(cls, descriptor: str, size: int) -> None:
        """Any length will do."""

    def __str__(self) -> str:
        return f"vectors of length {self.size}"

    def options(self) -> dict[str, Any]:
        return {"descriptor": self.descriptor}
