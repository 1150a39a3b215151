"""How well images match words, on a scale that is the same for every image and every text-image network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray

# An image that shows one word also matches the words whose texts are like it: by this much, times the texts' cosine.
BORROWED_MATCH = 5.0


@dataclass(frozen=True)
class Texts:
    """Vectors of length 1, in the space of the network's image vectors."""

    descriptions: FloatArray  # (descriptions, length), word after word
    starts: IntArray  # (words,): the row of each word's first description
    reference: FloatArray  # (texts, length): everyday things, which set the scale of a match

    @classmethod
    def of(cls, words: Sequence[FloatArray], reference: FloatArray) -> Self:
        """Each of `words` holds the vectors of one word's descriptions."""
        return cls(np.concatenate(words), np.cumsum([0, *map(len, words)])[:-1], reference)

    def matches(self, images: FloatArray) -> FloatArray:
        """Return (images, words): the standard score of a word's best description among the image's reference texts.

        A network's own probability is no threshold, as it is near 0 for most true pairs. A standard score is about
        0 for an unrelated word, and about 4 for what the image mainly shows.
        """
        usual = images @ self.reference.T
        excess = images @ self.descriptions.T - usual.mean(axis=1, keepdims=True)
        return np.asarray(np.maximum.reduceat(excess, self.starts, axis=1) / (usual.std(axis=1, keepdims=True) + 1e-9))

    def own_matches(self, matches: FloatArray, main: FloatArray | None = None) -> FloatArray:
        """Return (images, words): the matches, less what they borrow from each image's main word.

        `main` is (images, words), the chance of being that word. By default it is the word that matches best.
        """
        if main is None:
            main = np.eye(len(self.starts))[matches.argmax(axis=1)]
        centred = self.descriptions - self.reference.mean(axis=0)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
        cosines = np.maximum.reduceat(np.maximum.reduceat(centred @ centred.T, self.starts), self.starts, axis=1)
        np.fill_diagonal(cosines, 0)
        return np.asarray(matches - BORROWED_MATCH * main @ np.maximum(cosines, 0))
