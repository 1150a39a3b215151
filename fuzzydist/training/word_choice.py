"""Which words a training has, which teacher, and whether that teacher is needed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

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
from fuzzydist.option_kinds import split_names
from fuzzydist.options import DEFAULT_TEACHER, TEACHER_IMAGES, TrainingOptions, WordOptions
from fuzzydist.sources.labels.words import Descriptions, read_words


@dataclass(frozen=True)
class WordChoice:
    words: Descriptions
    teacher: str
    images: int  # the most that the teacher labels
    stored: Teaching | None  # the model's, unless it is refreshed
    pinned: Recipe | None  # the teacher's recipe, if it is the one that the model has

    @classmethod
    def of(cls, given: Mapping[str, Any], previous: Model | None, recipe: Recipe) -> Self | None:
        """Return None if there are no words. A model keeps its words, teacher and budget unless others are given."""
        asked, training = WordOptions.of(given), TrainingOptions.of(given)
        stored = previous.teaching if previous else None
        words = stored.words if stored else {}
        if asked.words:
            words = read_words(cast(list[str], asked.words))
        if not words and (asked.teacher or asked.teacher_images):
            raise UsageError("--teacher and --teacher-images go with --words. Add that, or leave them out.")
        dropped = split_names(training.drop, list(words))
        if not (words := {name: each for name, each in words.items() if name not in dropped}):
            return None
        if not recipe.reads_images:
            raise UsageError("The teacher needs pictures, and an index of vectors has none. Leave out --words.")
        earlier = stored_recipe(stored.teacher, previous.location) if previous and stored else None
        teacher = located(asked.teacher) if asked.teacher else earlier.descriptor if earlier else DEFAULT_TEACHER
        images = asked.teacher_images or (stored.images if stored else TEACHER_IMAGES)
        pinned = earlier if earlier and earlier.descriptor == teacher and not training.refresh else None
        choice = cls(words, teacher, images, None if training.refresh else stored, pinned)
        if choice.new_words():
            cast(type[NetworkRecipe], recipe_class(teacher)).require_packages("--words")
        return choice

    def new_words(self) -> list[str]:
        """Return the words that the teacher has yet to teach. With none, it is not needed."""
        stored = self.stored
        if not (stored and self.pinned and stored.images == self.images):
            return list(self.words)
        return [name for name, descriptions in self.words.items() if stored.words.get(name) != descriptions]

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
