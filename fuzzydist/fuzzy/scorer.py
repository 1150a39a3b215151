"""Scores, confidences, order and tags of every class of a model, for a batch of images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy import merge
from fuzzydist.fuzzy.explanation import Attribute, Explanation, shares_of_logit, shares_of_product
from fuzzydist.fuzzy.features import Arrays, BoolArray, Features, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.attributes import NAMES, AttributeBank
from fuzzydist.fuzzy.fqrc.corrections import Corrections
from fuzzydist.fuzzy.fqrc.relative import relative_names, relative_values
from fuzzydist.fuzzy.fqrc.trapezoids import Trapezoids, aggregate, confidences
from fuzzydist.fuzzy.precedence import Precedence
from fuzzydist.fuzzy.ranking import alpha_cut, rank
from fuzzydist.fuzzy.rules.bank import RuleBank
from fuzzydist.fuzzy.space import Space, check_vectors
from fuzzydist.options import Options, RankingOptions

CELLS = 1 << 21  # numbers in the largest array of one chunk of images


@dataclass(frozen=True)
class Scores:
    """Each array is (images, classes)."""

    scores: FloatArray  # 0..1, each class on its own
    confidences: FloatArray  # eq. 12: sums to 1, 0 where ruled out, all 0 for an unknown image
    order: IntArray  # class numbers, best first
    tagged: BoolArray  # only possible classes


class Scorer:
    def __init__(self, shared: Arrays, classes: Sequence[Arrays], options: Options, ranking: RankingOptions) -> None:
        if not classes:
            raise ValueError("expected at least one class to score, found none")
        self.shared, self.classes, self.options, self.ranking = shared, classes, options, ranking
        self.length = int(shared["fitted.shape"][1])
        self.trapezoids = Trapezoids(*np.stack([arrays["trapezoids"] for arrays in classes], axis=1))
        self.names = attribute_names(shared, options)
        self.ruled = np.array([n for n, arrays in enumerate(classes) if "rules.centres" in arrays], np.intp)
        self.needs_local = len(self.ruled) > 0
        self.rules = RuleBank([classes[n] for n in self.ruled], options) if self.needs_local else None
        self.bank = AttributeBank(Space.from_arrays(shared), classes) if "space.centre" in shared else None
        if self.bank:
            self.corrections = Corrections(classes)
        if not options.paper:
            # (classes, attributes + 2): the attributes' weights, the rules' weight, and the constant.
            self.weights = np.stack([arrays["merge.weights"] for arrays in classes])
            self.precedence = Precedence(classes)

    def __call__(self, features: Features) -> Scores:
        check_vectors(features.vectors, self.length)
        raw = self.rule_scores(features)
        scores, strengths, logs = np.empty((3, *raw.shape))
        widest = max(self.trapezoids.a.size, len(self.bank.prototypes) if self.bank else 0, 4096)
        step = max(CELLS // widest, 64 if self.bank else 1)
        for start in range(0, len(features), step):
            rows = slice(start, start + step)
            values = self.attribute_values(features.vectors[rows], raw[rows])
            scores[rows], strengths[rows], logs[rows] = self._infer(values, raw[rows])
        shares = alpha_cut(confidences(logs), self.ranking.alpha_cut)
        order = rank(shares, strengths)
        tagged = shares > 0
        if not self.options.paper:
            tagged &= scores >= merge.TAG_FROM
        elif self.options.method == "rules":  # Korytkowski et al., eq. 23
            tagged &= np.arange(len(self.classes)) == order[:, :1]
        return Scores(scores.astype(np.float32), shares, order, tagged)

    def explain(self, image: Features, class_number: int) -> Explanation:
        """Split a single image's score for one class among its rules and attributes."""
        if len(image) != 1:
            raise ValueError(f"expected the features of one image, found {len(image)}")
        check_vectors(image.vectors, self.length)
        raw = self.rule_scores(image)
        everyone = self.attribute_values(image.vectors, raw)
        score = float(self._infer(everyone, raw)[0][0, class_number])
        values = np.broadcast_to(everyone[0], self.trapezoids.a.shape)[class_number]
        arrays = self.classes[class_number]
        memberships = Trapezoids(*arrays["trapezoids"])(values)
        votes = None
        if self.rules and class_number in self.ruled:
            votes = self.rules.votes(image, int(np.searchsorted(self.ruled, class_number)))
        cast = votes.contributions.astype(np.float64) if votes else np.zeros(0)
        if not self.options.paper:
            *weights, on_rules, constant = self.weights[class_number]
            # Without descriptors no rule votes, and what stands in for them joins the constant.
            constant += on_rules * (raw[0, class_number] - cast.sum())
            constant, parts = shares_of_logit(constant, np.concatenate([values * weights, cast * on_rules]))
        elif self.options.method == "rules":
            constant, parts = 0.0, cast
        elif self.options.sum_memberships:
            constant, parts = 0.0, memberships / len(memberships)
        else:
            constant, parts = shares_of_product(memberships)
        attributes = tuple(
            Attribute(
                name,
                float(values[j]),
                float(memberships[j]),
                float(parts[j]),
                arrays["histograms.edges"][j],
                arrays["histograms.counts"][j],
                tuple(arrays["trapezoids"][:, j].tolist()),
            )
            for j, name in enumerate(self.names)
        )
        return Explanation(score, constant, parts[len(values) :], attributes, votes)

    def rule_scores(self, features: Features) -> FloatArray:
        """Return the rules' (images, classes) raw scores."""
        raw = np.zeros((len(features), len(self.classes)))
        if self.rules:
            raw[:, self.ruled] = self.rules(features)
        if self.options.method == "merged":
            raw[np.diff(features.offsets) == 0] = merge.RULES.neutral
        return raw

    def attribute_values(self, vectors: FloatArray, raw: FloatArray) -> FloatArray:
        """Return (images, classes or 1, attributes), in the order of `names`."""
        if self.options.paper:
            return printed_values(self.shared, vectors, self.options)[:, None]
        if self.bank is None:
            return raw[..., None]
        points = self.bank.space.points(vectors)
        own = self.bank(points)
        self.corrections.apply(points, own)
        if own.shape[2] == len(self.names):
            return own
        relative = np.repeat(relative_values(self.shared, vectors)[:, None], raw.shape[1], axis=1)
        return np.concatenate([own, relative], axis=2)

    def _infer(self, values: FloatArray, raw: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the scores, the strengths that break ties, and the log P of eq. 12."""
        if self.options.paper and self.options.method == "rules":
            with np.errstate(divide="ignore"):
                return raw, raw, np.log(raw)
        logs = aggregate(self.trapezoids(values), self.options.sum_memberships)
        if self.options.paper:
            return np.exp(logs), logs, logs
        logits = np.einsum("ikj,kj->ik", values, self.weights[:, :-2])
        logits += raw * self.weights[:, -2] + self.weights[:, -1]
        scores = merge.sigmoid(logits)
        # Memberships tie at 1 wherever classes overlap, so the score is one more factor of the product.
        return scores, logits, logs + np.log(scores) + self.precedence(scores)


def printed_values(shared: Arrays, vectors: FloatArray, options: Options) -> FloatArray:
    """Return the (images, attributes) that FQRC as printed works on; the rules as printed have none."""
    if options.method == "rules":
        return np.zeros((len(vectors), 0))
    return relative_values(shared, vectors) if relative_names(shared) else vectors.astype(np.float64)


def attribute_names(shared: Arrays, options: Options) -> tuple[str, ...]:
    if options.method == "rules":
        return () if options.paper else ("votes",)
    if options.paper:
        return relative_names(shared) or tuple(f"feature {j + 1}" for j in range(shared["fitted.shape"][1]))
    return NAMES + relative_names(shared)
