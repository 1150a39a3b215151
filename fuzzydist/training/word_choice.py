"""Which words a training has, which teacher, and whether that teacher is needed."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Self, cast

import numpy as np

from fuzzydist.descriptors.names import located
from fuzzydist.descriptors.networks.recipe import NetworkRecipe
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.descriptors.registry import new_recipe, recipe_class, stored_recipe
from fuzzydist.descriptors.texts.encoder import TextEncoder
from fuzzydist.descriptors.texts.prompts import REFERENCE
from fuzzydist.errors import UsageError
from fuzzydist.fuzzy.features import Arrays
from fuzzydist.models.model import Model
from fuzzydist.models.teaching import REFERENCE_KEY, Teaching, word_key
from fuzzydist.options import DEFAULT_TEACHER, TEACHER_IMAGES, WordOptions
from fuzzydist.sources.labels.words import Descriptions, read_words


def asked_words(asked: WordOptions, previous: Model | None) -> Descriptions:
    """A model keeps its words unless others are given."""
    words = previous.teaching.words if previous and previous.teaching else {}
    if asked.words:
        words = read_words(cast(list[str], asked.words))
    if not words and (asked.teacher or asked.teacher_images):
        raise UsageError("--teacher and --teacher-images go with --words. Add that, or leave them out.")
    return words


@dataclass(frozen=True)
class WordChoice:
    words: Descriptions
    teacher: str
    images: int  # the most that the teacher labels
    stored: Teaching | None  # the model's, unless it starts afresh
    pinned: Recipe | None  # the teacher's recipe, if it is the one that the model has
    collection: int  # the number of images to choose from

    @classmethod
    def of(
        cls,
        words: Descriptions,
        asked: WordOptions,
        previous: Model | None,
        recipe: Recipe,
        *,
        starts_afresh: bool,
        collection: int = 0,
    ) -> Self | None:
        """Return None if there are no words. A model keeps its teacher and budget unless others are given."""
        if not words:
            return None
        if not recipe.reads_images:
            raise UsageError("The teacher needs pictures, and an index of vectors has none. Leave out --words.")
        stored = previous.teaching if previous else None
        earlier = stored_recipe(stored.teacher, previous.location) if previous and stored else None
        teacher = located(asked.teacher) if asked.teacher else earlier.descriptor if earlier else DEFAULT_TEACHER
        images = asked.teacher_images or (stored.images if stored else TEACHER_IMAGES)
        pinned = earlier if earlier and earlier.descriptor == teacher and not starts_afresh else None
        choice = cls(words, teacher, images, None if starts_afresh else stored, pinned, collection)
        if choice.new_words():
            cast(type[NetworkRecipe], recipe_class(teacher)).require_packages("--words")
        return choice

    def new_words(self) -> list[str]:
        """Return the words that the teacher has yet to teach. With none, it is not needed."""
        stored = self.stored
        if not (stored and self.pinned and stored.images == self.images):
            return list(self.words)
        # A word that matched nothing is tried again once the collection has doubled, where the teacher can run.
        has_grown = 0 < 2 * stored.collection <= self.collection
        retried = stored.unmatched() if has_grown and all(map(find_spec, recipe_class(self.teacher).packages)) else []
        return [name for name, each in self.words.items() if stored.words.get(name) != each or name in retried]

    def kept(self) -> Teaching | None:
        """Return the model's teaching, less the words that are no longer named."""
        if self.stored is None:
            return None
        words = {name: each for name, each in self.stored.words.items() if name in self.words}
        lessons = {name: each for name, each in self.stored.lessons.items() if name in self.words}
        return replace(self.stored, words=words, lessons=lessons)

    def encode(self) -> tuple[Recipe, Arrays]:
        """Return the teacher's recipe, and its vectors of the texts. The teacher is downloaded if it has to be."""
        recipe = self.pinned or new_recipe(self.teacher)
        refusal = f"{self.teacher} reads no text. As --teacher, name a text-image network such as {DEFAULT_TEACHER}."
        encoder = TextEncoder(recipe, refusal)
        vectors = encoder.cached_vectors([text for descriptions in self.words.values() for text in descriptions])
        by_word = np.split(vectors, np.cumsum([len(descriptions) for descriptions in self.words.values()])[:-1])
        arrays: Arrays = dict(zip(map(word_key, self.words), by_word, strict=True))
        return recipe, arrays | {REFERENCE_KEY: encoder.cached_vectors(REFERENCE)}
