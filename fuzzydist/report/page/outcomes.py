"""What a model says of an image, in a form that stays small and quick with many classes."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import FloatArray
from fuzzydist.report.reasons import Json
from fuzzydist.tables.results import per_class, scored_classes

COLUMNS = ["label", "labels", "ranking", "scores", "confidences"]
_RANKING_LENGTH = 240
_SCORE_TOLERANCE = 0.01  # the network's 8-bit arithmetic differs a little between processors
_ESTIMATE_TOLERANCE = 0.03  # with many classes, the score of one that is ruled out may be an estimate


@dataclass(frozen=True)
class Outcome:
    label: str | None
    labels: list[str]
    ranking: str  # cut short, if it is long
    classes: list[str]  # sorted
    scores: FloatArray  # (classes,)
    confidences: FloatArray

    @classmethod
    def of_rows(cls, rows: pa.Table) -> list[Self]:
        """Return the outcome of each row with the `COLUMNS`. A failed row has no classes."""
        classes = scored_classes(rows)
        scores, confidences = (per_class(rows[name], classes, missing=np.nan) for name in ("scores", "confidences"))
        rankings = pc.utf8_slice_codeunits(rows["ranking"].fill_null(""), 0, _RANKING_LENGTH + 1)
        cells = (column.to_pylist() for column in (rows["label"], rows["labels"], rankings))
        outcomes = []
        for label, labels, ranking, its_scores, shares in zip(*cells, scores, confidences, strict=True):
            has = ~np.isnan(its_scores)  # another version of the model may have other classes
            names = classes if has.all() else [classes[number] for number in np.flatnonzero(has)]
            short = ranking if len(ranking) <= _RANKING_LENGTH else f"{ranking[:_RANKING_LENGTH]}…"
            outcomes.append(cls(label, labels, short, names, its_scores[has], shares[has]))
        return outcomes

    def best_first(self, top: int, also: list[str]) -> list[int]:
        """Return the numbers of the `top` classes and of those in `also`. The label comes first."""
        is_other = np.ones(len(self.classes), bool)
        if self.label is not None:
            is_other[self.classes.index(self.label)] = False
        order = np.lexsort((-self.scores, -self.confidences, is_other))
        is_listed = np.zeros(len(self.classes), bool)
        is_listed[[*order[:top], *(self.classes.index(name) for name in also if name in self.classes)]] = True
        return list(order[is_listed[order]].tolist())

    def highest(self, *, ruled_out: bool = False) -> list[str]:
        """Return the name of the class with the highest score, of all or of those `ruled_out`, if there is one."""
        numbers = np.flatnonzero((self.confidences == 0) | (not ruled_out))
        return [self.classes[numbers[self.scores[numbers].argmax()]]] if len(numbers) else []

    def figures(self, number: int) -> Json:
        """The figures are rounded here, and only here, as `explain` rounds them. `exact` is for comparing."""
        score, confidence = float(self.scores[number]), float(self.confidences[number])
        return {
            "name": self.classes[number],
            "score": round(score, 2),
            "exact": round(score, 6),
            "confidence": round(confidence, 2),
            "out": confidence == 0,
        }

    def rounded_score(self, name: str) -> float:
        return float(self.figures(bisect_left(self.classes, name))["score"])

    def differs_from(self, other: "Outcome") -> bool:
        """Whether two outcomes of one model are too far apart to be those of the same picture."""
        is_out = (self.confidences == 0) | (other.confidences == 0)
        return bool(
            (np.abs(self.scores - other.scores) > np.where(is_out, _ESTIMATE_TOLERANCE, _SCORE_TOLERANCE)).any()
        )


NO_OUTCOME = Outcome(None, [], "", [], np.zeros(0), np.zeros(0))
