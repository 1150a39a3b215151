"""What a model keeps of its words and their teacher, so that later trainings need no teacher."""

from dataclasses import dataclass

REFERENCE_KEY = "reference"  # in the file of texts


@dataclass(frozen=True)
class Teaching:
    words: dict[str, list[str]]  # each class's descriptions
    teacher: str  # its recipe, as JSON
    images: int  # the most that it may label
    texts: str  # the file with its vectors of the descriptions, and of the reference texts
    rows: str  # the file with the index rows of the images that it labelled, which outlast any change to the index
    guides: str  # a digest of the people's examples that its labels were settled with
    # For each word that matched an image, a digest of what it was first taught. It stands for the teacher's examples
    # in the class's fingerprint. So the class is kept when another word changes the sample.
    lessons: dict[str, str]
    collection: int = 0  # the number of images that it could choose from

    def unmatched(self) -> list[str]:
        return [name for name in self.words if name not in self.lessons]


def word_key(name: str) -> str:
    """Return the name of a word's array in the file of texts."""
    return f"word {name}"
