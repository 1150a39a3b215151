"""A worker's part of the gate: scoring the same examples with two versions, and finding the labels to blame."""

from dataclasses import dataclass, replace

import numpy as np

from fuzzydist.fuzzy.comparison import Labels, Predictions, compare
from fuzzydist.fuzzy.features import Arrays, BoolArray, FloatArray, checksums
from fuzzydist.fuzzy.methods.base import ClassFit
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.models.model import Model
from fuzzydist.options import RankingOptions
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS
from fuzzydist.training.example_set import ExampleReader, ExampleSet

_SCORES, _TAGS = "examples.held_out_scores", "examples.held_out_tags"
_IMAGES_AT_ONCE = 1024


@dataclass(frozen=True)
class WorseClass:
    live_f1: float
    new_f1: float
    images: int  # on which both were judged
    blamed: list[str]  # the `uri` of examples, the most suspicious first
    is_certain: bool  # whether their labels look wrong; if not, they are only those that have changed

    def __str__(self) -> str:
        figures = f"F1 {self.live_f1:.2f} before and {self.new_f1:.2f} now, on the same {self.images:,} images"
        if not self.blamed:
            return f"{figures}. It has no new label, so look for lost examples or a changed option."
        examples = f"{len(self.blamed):,} examples have a new label{' that looks wrong' if self.is_certain else ''}."
        return f"{figures}. {examples}" if self.new_f1 < self.live_f1 else examples


@dataclass(frozen=True)
class Trial:
    """Two versions of a model, and the images on which their retrained classes are judged."""

    live: Model
    new: Model
    images: ExampleSet  # with those classes and the new labels, in the order of their shards
    trusted: BoolArray
    is_nothing: BoolArray  # "none of these", by all classes and not only those that are judged


def held_out_arrays(fit: ClassFit, examples: int) -> Arrays:
    """Return what a class's file keeps of its `examples`, so that a later version can be compared with it."""
    return {_SCORES: fit.held_out[:examples], _TAGS: fit.tagged[:examples]}


def judge(trial: Trial) -> dict[str, WorseClass]:
    images = trial.images
    scorers = [_scorer(model, images.classes) for model in (trial.live, trial.new)]
    later = Labels(images.truth(), images.decided[images.set_numbers], trial.is_nothing)
    vectors, live, new = _predict(images, scorers)
    earlier = _learnt_labels(scorers[0], images, vectors)
    found, worse = compare(vectors, earlier, later, trial.trusted, live, new), {}
    for column in np.flatnonzero(found.is_worse):
        doubted, shows = found.doubted[:, column], later.shows[:, column]
        # An image that is new to the model matters if it joins the class, or if the class had tagged it.
        is_news = np.where(earlier.decided[:, column], earlier.shows[:, column] != shows, shows | live.tags[:, column])
        rows = np.flatnonzero(doubted if doubted.any() else is_news & later.decided[:, column])
        surprise = np.abs(shows - live.scores[:, column])[rows]
        blamed = rows[np.argsort(-surprise, kind="stable")]
        worse[images.classes[column]] = WorseClass(
            round(float(found.live_f1[column]), 3),
            round(float(found.new_f1[column]), 3),
            int(found.images[column]),
            ExampleReader(images, ["uri"]).rows(blamed)["uri"].to_pylist() if len(blamed) else [],
            bool(doubted.any()),
        )
    return worse


def _learnt_labels(live: Scorer, images: ExampleSet, vectors: FloatArray) -> Labels:
    """Return what each class's own file says of the examples that it was trained on.

    The model's list of examples would not do: it is newer than a class that has been frozen.
    """
    sums, digests = checksums(vectors), images.digests.view("V16").ravel()
    shows = [np.isin(sums, arrays["examples.positive"]) for arrays in live.classes]
    decided = [np.isin(digests, arrays["examples.digests"].view("V16").ravel()) for arrays in live.classes]
    return Labels(np.column_stack(shows), np.column_stack(decided))


def _predict(images: ExampleSet, scorers: list[Scorer]) -> tuple[FloatArray, Predictions, Predictions]:
    """Return the images' vectors, and what the live and the new version say of them."""
    count = len(images.rows)
    reader = ExampleReader(images, DESCRIPTOR_COLUMNS if any(each.uses_local for each in scorers) else ["vector"])
    shape, vectors = (count, len(images.classes)), []
    live, new = (Predictions(np.zeros(shape, np.float32), np.zeros(shape, bool)) for _ in scorers)
    for rows in np.array_split(np.arange(count), count // _IMAGES_AT_ONCE + 1):
        vectors.append((features := reader.features(rows)).vectors)
        for scorer, said in zip(scorers, (live, new), strict=True):
            found = scorer(features)
            said.scores[rows], said.tags[rows] = found.scores, found.tagged
    places = {digest.tobytes(): place for place, digest in enumerate(images.digests)}
    # A class of an earlier release has no held-out scores. Then neither version holds its examples out.
    for column in np.flatnonzero([_SCORES in arrays for arrays in scorers[0].classes]).tolist():
        for scorer, said in zip(scorers, (live, new), strict=True):
            arrays = scorer.classes[column]
            rows = np.array([places.get(digest.tobytes(), -1) for digest in arrays["examples.digests"]])
            said.scores[rows[rows >= 0], column] = arrays[_SCORES][rows >= 0]
            said.tags[rows[rows >= 0], column] = arrays[_TAGS][rows >= 0]
    return np.concatenate(vectors), live, new


def _scorer(model: Model, classes: list[str]) -> Scorer:
    """Thresholds and cuts are the user's choice, and are left out."""
    chosen = {name: model.classes[name] for name in classes}
    return replace(model, classes=chosen, thresholds={}, ranking=RankingOptions()).scorer()
