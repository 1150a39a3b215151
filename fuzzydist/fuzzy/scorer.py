"""Scores, confidences, order and tags of every class of a model, for a batch of images."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzydist.fuzzy.explanation import Attribute, Explanation, ScoreParts
from fuzzydist.fuzzy.features import Arrays, BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.trapezoids import Trapezoids, confidences
from fuzzydist.fuzzy.ranking import alpha_cut, first_ranked, rank
from fuzzydist.fuzzy.rules.bank import RuleBank
from fuzzydist.fuzzy.rules.forms import RuleForm
from fuzzydist.fuzzy.space import check_vectors
from fuzzydist.options import MethodOptions, RankingOptions

CHUNK_VALUES = 1 << 21  # the most values in any array of one chunk of images

Thresholds = Mapping[int, float]  # by class number, where they are not the default


@dataclass(frozen=True)
class Scores:
    """Each array is (images, classes)."""

    scores: FloatArray  # 0..1, independent of the other classes
    confidences: FloatArray  # Lim et al., eq. 12: sums to 1, 0 where ruled out, all 0 if every class is
    order: IntArray  # class numbers, best first
    tagged: BoolArray  # only possible classes
    unsure: BoolArray  # possible classes that are no tags, but that the evidence does not deny

    @property
    def is_label(self) -> BoolArray:
        """Mark each image's best tag, or no class if it is unknown."""
        return first_ranked(self.tagged, self.order)

    @property
    def possible(self) -> BoolArray:
        return self.confidences > 0


class Scorer(ABC):
    """Scores images with the classes of a model. Each method has a subclass.

    In the methods below, `raw` is the result of `rule_scores`, and `values` is the result of `attribute_values`.
    """

    attribute_names: tuple[str, ...] = ()
    batch_images = 256  # the number that is best scored in one call
    zero_score_reason: str | None = None  # set if a score of 0 rules a class out by itself
    rule_out_reasons: tuple[str, ...] = ()  # what it means when the first, second, ... attribute rules a class out

    def __init__(
        self,
        shared: Arrays,
        classes: Sequence[Arrays],
        options: MethodOptions,
        ranking: RankingOptions,
        thresholds: Thresholds,
        form: RuleForm,
    ) -> None:
        self.shared, self.classes, self.options, self.ranking = shared, classes, options, ranking
        self.given_thresholds, self.form = thresholds, form
        self.length = int(shared["fitted.shape"][1])
        self.trapezoids = Trapezoids(*np.stack([arrays["trapezoids"] for arrays in classes], axis=1))
        self.classes_with_rules = np.array(
            [n for n, arrays in enumerate(classes) if "rules.centres" in arrays], np.intp
        )
        self.uses_local = len(self.classes_with_rules) > 0
        self.rules = RuleBank([classes[n] for n in self.classes_with_rules], form) if self.uses_local else None
        self.chunk_images = max(CHUNK_VALUES // max(self.trapezoids.a.size, 4096), 1)
        self._alone: dict[int, Scorer] = {}

    def __call__(self, features: Features) -> Scores:
        check_vectors(features.vectors, self.length)
        scores, tie_breakers, log_products = np.empty((3, len(features), len(self.classes)))
        for rows, values, raw in self.chunks(features):
            scores[rows], tie_breakers[rows], log_products[rows] = self.infer(values, raw)
        shares = alpha_cut(confidences(log_products), self.ranking.alpha_cut)
        order = rank(shares, tie_breakers)
        tagged = (shares > 0) & self.taggable(scores, order)
        unsure = (shares > 0) & ~tagged & self.undenied(scores)
        return Scores(scores.astype(np.float32), shares, order, tagged, unsure)

    def chunks(self, features: Features) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Yield a slice of the images, with their `values` and `raw`, in bounded memory."""
        raw = self.rule_scores(features)
        for start in range(0, len(features), self.chunk_images):
            rows = slice(start, start + self.chunk_images)
            yield rows, self.attribute_values(features.vectors[rows], raw[rows]), raw[rows]

    def of_one_class(self, class_number: int) -> Self:
        """Return a scorer of this class alone. Its scores are the same, as they depend on no other class."""
        return type(self)(self.shared, [self.classes[class_number]], self.options, self.ranking, {}, self.form)

    def explain(self, image: Features, class_number: int) -> Explanation:
        """Split a single image's score for one class among its rules and attributes."""
        if len(image) != 1:
            raise ValueError(f"expected the features of one image, found {len(image)}")
        check_vectors(image.vectors, self.length)
        if class_number not in self._alone:
            self._alone[class_number] = self.of_one_class(class_number)
        alone, arrays = self._alone[class_number], self.classes[class_number]
        raw = alone.rule_scores(image)
        all_values = alone.attribute_values(image.vectors, raw)
        score, values = float(alone.infer(all_values, raw)[0][0, 0]), all_values[0, 0]
        votes = alone.rules.votes(image, 0) if alone.rules else None
        rule_votes = votes.contributions.astype(np.float64) if votes else np.zeros(0)
        constant, parts = self.split_score(class_number, values, rule_votes, raw[0, 0])
        edges, counts, table = arrays["histograms.edges"], arrays["histograms.counts"], arrays["trapezoids"]
        memberships, corners = Trapezoids(*table)(values), table.T.tolist()
        attributes = tuple(
            Attribute(name, float(values[j]), float(memberships[j]), float(parts[j]), edges[j], counts[j], corners[j])
            for j, name in enumerate(self.attribute_names)
        )
        return Explanation(score, constant, parts[len(values) :], attributes, votes)

    def rule_scores(self, features: Features) -> FloatArray:
        """Return the rules' raw scores, (images, classes). They are 0 for a class without rules."""
        raw = np.zeros((len(features), len(self.classes)))
        if self.rules:
            raw[:, self.classes_with_rules] = self.rules(features)
        return raw

    @abstractmethod
    def attribute_values(self, vectors: FloatArray, raw: FloatArray) -> FloatArray:
        """Return (images, classes or 1, attributes), in the order of `attribute_names`."""

    @abstractmethod
    def infer(self, values: FloatArray, raw: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the scores, the tie-breakers for `rank`, and the log P of eq. 12. Each is (images, classes)."""

    def threshold(self, class_number: int) -> float | None:
        """Return the score from which a possible class is a tag, if its score decides that."""
        return None

    def taggable(self, scores: FloatArray, order: IntArray) -> BoolArray | bool:
        """Return (images, classes): whether each class is a tag, provided that it is possible."""
        return True

    def undenied(self, scores: FloatArray) -> BoolArray | bool:
        """Return (images, classes): whether each class is unsure, provided that it is possible and no tag."""
        return False

    @abstractmethod
    def split_score(self, class_number: int, values: FloatArray, rule_votes: FloatArray, raw: float) -> ScoreParts:
        """Split one image's score for one class into a constant, and (attributes + rules,) contributions."""
