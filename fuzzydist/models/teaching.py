"""What a model keeps of its words and their teacher, so that later trainings need no teacher."""

import json
from dataclasses import dataclass

from fuzzydist.models.files import read_file, write_file

REFERENCE_KEY = "reference"  # in the file of texts

TeacherLabels = dict[str, list[str]]  # by the digest of the image; no labels means "none of these"


@dataclass(frozen=True)
class Teaching:
    words: dict[str, list[str]]  # each class's descriptions
    teacher: str  # its recipe, as JSON
    images: int  # the most that it may label
    texts: str  # the file with its vectors of the descriptions, and of the reference texts
    rows: str  # the file with the index rows of the images that it labelled, which outlast any change to the index
    labels: str  # the file of `TeacherLabels`
    guides: str  # a digest of the people's examples that these labels were settled with
    # For each word that matched an image, a digest of what it was first taught. It stands for the teacher's examples
    # in the class's fingerprint. So the class is kept when another word changes the sample.
    lessons: dict[str, str]
    source_labels: bool  # whether the folders of the first index were classes

    def unmatched(self) -> list[str]:
        return [name for name in self.words if name not in self.lessons]

    def load_labels(self, location: str) -> TeacherLabels:
        """An image that had only words that have been dropped since is "none of these"."""
        stored: TeacherLabels = json.loads(read_file(location, self.labels))
        return {digest: [name for name in names if name in self.words] for digest, names in stored.items()}


def save_labels(location: str, labels: TeacherLabels) -> str:
    return write_file(location, "words", json.dumps(labels, sort_keys=True).encode(), "json")


def word_key(name: str) -> str:
    """Return the name of a word's array in the file of texts."""
    return f"word {name}"
