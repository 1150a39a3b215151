"""Running a network's text tower with transformers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import transformers

from fuzzydist.descriptors.networks.hf_loading import SAFELY, load_model, quiet
from fuzzydist.descriptors.neural import Floats

_MOST_TOKENS = 77  # CLIP's; a tower that takes more would only spend its time on padding
_BATCH = 32


class TextTower:
    """Texts are put in lower case and padded to their full length, because SigLIP was trained on no others."""

    def __init__(self, folder: Path, descriptor: str) -> None:
        self.model, missing = load_model(folder, descriptor)
        self.is_whole = hasattr(self.model, "get_text_features") and not any("text_model" in key for key in missing)
        self.tokens = min(self.model.config.text_config.max_position_embeddings, _MOST_TOKENS)
        with quiet():
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **SAFELY)

    def too_long(self, descriptions: Sequence[str], template: str) -> str | None:
        """Return a description that does not fit the tower inside this sentence, if there is one."""
        with quiet():
            tokens = self.tokenizer([template.format(text).lower() for text in descriptions])["input_ids"]
        return next((text for text, ids in zip(descriptions, tokens, strict=True) if len(ids) > self.tokens), None)

    def __call__(self, sentences: Sequence[str]) -> Floats:
        vectors = []
        for start in range(0, len(sentences), _BATCH):
            batch = [sentence.lower() for sentence in sentences[start : start + _BATCH]]
            inputs = self.tokenizer(batch, padding="max_length", max_length=self.tokens, return_tensors="pt")
            with torch.inference_mode():
                vectors.append(self.model.get_text_features(**inputs, return_dict=True).pooler_output.numpy())
        return np.concatenate(vectors)
