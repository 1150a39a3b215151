"""The entries of `model.json`: what a model records of its classes, its background and its history."""

from dataclasses import dataclass

_SMALL_BACKGROUND = 250  # images; it is drawn again once the collection has grown


@dataclass(frozen=True)
class TrainedClass:
    file: str
    fingerprint: str  # a digest of its examples and corrections; the class is retrained when it changes
    corrections: list[str]  # digests of the labelled images that it must not tag; it is retrained if one is withdrawn
    examples: int
    precision: float | None  # among its held-out examples; None if the class has an `agreement` instead
    recall: float | None
    confused_with: str | None
    too_small: bool  # whether it has too few examples to catch foreign images
    distinct: int | None = None  # its examples, with each group of near copies counted once
    model_labelled: int = 0  # those of its examples that the teacher labelled
    agreement: float | None = None  # the F1 of its held-out tags, where the teacher's labels are the reference
    least_precision: float | None = None  # in the collection of its background; see `CollectionBounds`
    least_recall: float | None = None


@dataclass(frozen=True)
class Background:
    """A sample of a collection, from which the classes learn "none of these"."""

    index: str  # where it was drawn
    images: int
    file: str | None  # its rows; None if the index held nothing but examples
    is_named: bool = False  # whether the user named the index; if not, it was a job's input
    collection: int = 0  # the number of images in the index then

    @property
    def is_small(self) -> bool:
        return self.images <= _SMALL_BACKGROUND


@dataclass(frozen=True)
class Threshold:
    """From which score on a class is a tag, and the audit that was last weighed for it."""

    score: float
    precision: float | None = None  # what an audit promises; None once the class has been retrained
    answers: str | None = None  # a digest of the audit's answers for this class
    class_file: str | None = None  # the class as it was audited
    by_hand: bool = False
    is_checked: bool = False  # whether a check on the review page has set it


@dataclass(frozen=True)
class AuditFigures:
    """What the latest audit of a class has shown, with a promise or without."""

    class_file: str  # the class as it was audited
    asked: float  # the precision
    checked: int  # tags with an answer
    right: int
    obstacle: str | None = None  # why nothing is promised
    tags_lost: int = 0  # an estimate of those that the promise costs
    right_tags_lost: int = 0
    answers: str | None = None  # as in `Threshold`

    def __str__(self) -> str:
        found = f"{self.right:,} of {self.checked:,} checked tags are right"
        if self.obstacle and not self.checked:
            return f"A precision of {self.asked:g} cannot be shown. {self.obstacle}."
        if self.obstacle:
            return f"{found}, which does not show a precision of {self.asked:g}. {self.obstacle}."
        cost = f"about {self.tags_lost:,} tags, {self.right_tags_lost:,} of them right" if self.tags_lost else "no tag"
        return f"{found}. The promise costs {cost}."


@dataclass(frozen=True)
class HeldBack:
    """The model of the latest training, which did not go live."""

    id: str
    trained: str
    worse: list[str]  # its classes that are worse than the live model's


@dataclass(frozen=True)
class Rollback:
    """What the job had been told when a version was made live again. It stays live until that changes."""

    labels: str  # a digest of them all
    words: dict[str, list[str]]
