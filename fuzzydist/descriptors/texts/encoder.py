"""Vectors of texts, in the space of a text-image network's image vectors."""

import io
import json
import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fuzzydist.descriptors.cache import cached_file
from fuzzydist.descriptors.names import is_local
from fuzzydist.descriptors.networks.pytorch import PyTorchRecipe
from fuzzydist.descriptors.neural import Floats
from fuzzydist.descriptors.recipe import Recipe, normalise_rows
from fuzzydist.descriptors.texts.prompts import REFERENCE, TEMPLATES
from fuzzydist.descriptors.weights import WeightFiles
from fuzzydist.errors import FuzzydistError, UsageError, explained

if TYPE_CHECKING:
    from fuzzydist.descriptors.texts.hf_text import TextTower

log = logging.getLogger(__name__)

# None of these files is code.
_VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "tokenizer.model")
_TOKENIZER = (*_VOCABULARIES, "merges.txt", "tokenizer_config.json", "special_tokens_map.json")
_CODE = sorted(Path(__file__).parent.glob("*.py"))


class TextEncoder:
    def __init__(self, recipe: Recipe, refusal: str) -> None:
        """`refusal` is the error message for a recipe whose network reads no text."""
        if not isinstance(recipe, PyTorchRecipe):
            raise UsageError(refusal)
        self.recipe, self._refusal, self._weights = recipe, refusal, recipe.published_weights()
        if "text_config" not in json.loads((self._weights.folder / "config.json").read_bytes()):
            raise UsageError(refusal)
        recipe.require_packages(recipe.descriptor)
        self._tokenizer = self._tokenizer_files()

    def vectors(self, descriptions: Sequence[str]) -> Floats:
        """Return (descriptions, length), each of length 1."""
        if too_long := self._tower.too_long(descriptions, max(TEMPLATES, key=len)):
            raise UsageError(f"{too_long[:60]!r}... is longer than {self.recipe.descriptor} can read. Shorten it.")
        sentences = [template.format(text) for text in descriptions for template in TEMPLATES]
        found = normalise_rows(self._tower(sentences)).reshape(len(descriptions), len(TEMPLATES), -1)
        return normalise_rows(found.sum(axis=1))

    def cached_vectors(self, descriptions: Sequence[str]) -> Floats:
        """Return the `vectors`, from this machine's cache if it has made them before."""

        def build() -> bytes:
            if descriptions is REFERENCE:
                log.info("Preparing %s for texts. This is done once, and may take a minute.", self.recipe.descriptor)
            np.save(file := io.BytesIO(), self.vectors(descriptions))
            return file.getvalue()

        inputs = json.dumps([self._weights.digest, self._tokenizer.digest, list(descriptions)])
        vectors: Floats = np.load(cached_file(inputs, _CODE, ".npy", build))
        return vectors

    @cached_property
    def _tower(self) -> "TextTower":
        from fuzzydist.descriptors.texts.hf_text import TextTower

        remedy = "Name a network that transformers can load by itself, such as a SigLIP or a CLIP"
        with explained(f"The text side of {self.recipe.descriptor} cannot be loaded", remedy):
            tower = TextTower(self._weights.folder, self.recipe.descriptor)
            if not tower.is_whole:
                raise UsageError(self._refusal)
            tower(["a photo"])
        return tower

    def _tokenizer_files(self) -> WeightFiles:
        """An index needs no tokenizer, so it is downloaded only now, at the revision that the recipe has pinned."""
        folder, descriptor = self._weights.folder, self.recipe.descriptor
        is_cached = all((folder / name).is_file() for name in ("tokenizer.json", "tokenizer_config.json"))
        if not (is_local(descriptor) or is_cached):
            from huggingface_hub import snapshot_download

            repository, _, commit = str(self.recipe.weights).partition("@")
            with explained(f"Cannot get the tokenizer of {repository}", "Connect to the hub once", FuzzydistError):
                snapshot_download(repository, revision=commit, allow_patterns=list(_TOKENIZER))
        # Without a vocabulary, transformers would make an empty tokenizer, to which all texts are alike.
        if not any((folder / name).is_file() for name in _VOCABULARIES):
            remedy = "Save it in that folder" if is_local(descriptor) else "Connect to the hub once"
            raise UsageError(f"{descriptor} has no tokenizer. {remedy}, or name another network.")
        return WeightFiles.of(folder, [name for name in _TOKENIZER if (folder / name).is_file()])
