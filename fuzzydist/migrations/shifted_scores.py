"""Class files of formats 1 and 2 shift the attributes around each corrected image. They score so until retrained."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fuzzydist.fuzzy.features import Arrays, FloatArray
from fuzzydist.fuzzy.methods.merged_scorers import MergedScorer
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.fuzzy.space import Anchors


class _ShiftedScorer(MergedScorer):
    def completed(self, learnt: FloatArray, points: FloatArray, vectors: FloatArray) -> FloatArray:
        """A shift is full near its centre, and then fades."""
        for number, centres in self._centres.items():
            squared_radii, shifts = (self.classes[number][f"corrections.{key}"] for key in ("reaches", "shifts"))
            strengths = np.clip(2 - 2 * centres.squared_distances(points) / squared_radii.astype(np.float32), 0, 1)
            learnt[:, number] += np.dot(strengths, shifts.astype(np.float32))
        return super().completed(learnt, points, vectors)

    @cached_property
    def _centres(self) -> dict[int, Anchors]:
        return {
            n: Anchors(arrays["corrections.points"]) for n, arrays in enumerate(self.classes) if _has_shifts(arrays)
        }


def scorer_class(usual: type[Scorer], classes: Sequence[Arrays]) -> type[Scorer]:
    return _ShiftedScorer if any(map(_has_shifts, classes)) else usual


def _has_shifts(arrays: Arrays) -> bool:
    return len(arrays.get("corrections.points", ())) > 0
