"""The interface of a method: how a class is fitted, and which scorer reads the result. Arrays in, arrays out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.coverage import useful_background
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.metrics import precision_and_recall
from fuzzydist.fuzzy.precedence import checksums, record_examples
from fuzzydist.fuzzy.rules.forms import RuleForm
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.fuzzy.space import check_vectors
from fuzzydist.options import MethodOptions, RankingOptions


@dataclass(frozen=True)
class ClassFit:
    arrays: Arrays  # the class's file
    held_out: FloatArray  # (examples,): each example's score when it is held out
    tagged: BoolArray  # (examples,): whether each example is tagged when it is held out
    targets: FloatArray  # (examples,): each example's chance of being a positive; 0 or 1 but in the background
    is_shifted: bool = False  # whether the class seems to look otherwise in the background than in its examples


@dataclass(frozen=True)
class SharedExamples:
    """What the part that all classes have in common is fitted on."""

    vectors: FloatArray  # (examples, length)
    truth: BoolArray  # (examples, classes)
    ordering: Ordering | None = None
    stated_groups: IntArray | None = None  # (examples,)
    background: FloatArray | None = None  # (images, length)


class Method(ABC):
    title: ClassVar[str]
    scorer_class: ClassVar[type[Scorer]]
    rule_form_class: ClassVar[type[RuleForm]] = RuleForm
    uses_local: ClassVar[bool] = True  # whether it learns from local descriptors where there are any
    needs_local: ClassVar[bool] = False  # whether it learns from local descriptors only
    uses_attributes: ClassVar[bool] = True  # whether it can learn relative attributes
    is_calibrated: ClassVar[bool] = (
        True  # whether a score estimates a probability; a background and thresholds need that
    )

    def __init__(self, options: MethodOptions) -> None:
        self.options, self.rule_form = options, self.rule_form_class.of(options)

    def fit_shared(self, examples: SharedExamples) -> Arrays:
        check_vectors(examples.vectors)
        arrays: Arrays = {"fitted.shape": np.array([*examples.vectors.shape, examples.truth.shape[1]], np.int64)}
        if (background := examples.background) is not None:
            useful = useful_background(examples.vectors, examples.truth, background, examples.stated_groups)
            arrays["background.useful"] = checksums(background[useful])
            examples = replace(examples, background=background[useful] if useful.any() else None)
        return _contiguous(arrays | self.learn_shared(examples))

    def fit_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit:
        features = examples.features
        check_vectors(features.vectors, int(shared["fitted.shape"][1]))
        if not examples.positive.any():
            raise ValueError("expected at least one example of the class, found none")
        if self.needs_local and len(features.local) == 0:
            raise ValueError("the rules need local descriptors, and these examples have none: choose the method fqrc")
        if self.needs_local and examples.positive.all():
            raise ValueError(
                "the rules need images that are not of the class, and found none: add some, or choose fqrc"
            )
        fit = self.learn_class(examples, shared, seed)
        record = record_examples(
            features.vectors[examples.labelled], examples.truth[examples.labelled], examples.target
        )
        return replace(fit, arrays=_contiguous(fit.arrays | record), held_out=fit.held_out.astype(np.float32))

    def scorer(self, shared: Arrays, classes: Sequence[Arrays], ranking: RankingOptions) -> Scorer:
        return self.scorer_class(shared, classes, self.options, ranking, {}, self.rule_form)

    def takes_background(self, shared: Arrays) -> bool:
        """Whether a class can be given a background beside this shared part."""
        return False

    def learn_shared(self, examples: SharedExamples) -> Arrays:
        return {}

    @abstractmethod
    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit: ...


@dataclass(frozen=True)
class HeldOutFigures:
    """The figures that `train` prints for a class, from its held-out tags."""

    precision: float
    recall: float
    confused_with: int | None  # the class that it tags most by mistake; one past the last is "none of these"

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def held_out_figures(examples: ClassExamples, fit: ClassFit, weights: FloatArray) -> HeldOutFigures:
    """`weights` says how many examples each labelled one stands for."""
    weights = np.concatenate([weights, (fit.targets == 0)[~examples.labelled]])
    positive = examples.positive
    hits = weights[fit.tagged & positive].sum()
    precision, recall = precision_and_recall(hits, weights[fit.tagged].sum(), weights[positive].sum())
    # Wrong tags decide, and the scores only break ties.
    truth = np.column_stack([examples.truth, ~examples.truth.any(axis=1)])
    mistaken = (weights * (fit.tagged + 0.01 * fit.held_out) * ~positive) @ truth
    return HeldOutFigures(precision or 0.0, recall or 0.0, int(mistaken.argmax()) if mistaken.any() else None)


def useful_rows(shared: Arrays, background: FloatArray) -> BoolArray:
    """Mark the background's vectors that `Method.fit_shared` has chosen for the classes to learn from."""
    return np.isin(checksums(background), shared.get("background.useful", []))


def _contiguous(arrays: Arrays) -> Arrays:
    return {key: np.ascontiguousarray(array) for key, array in arrays.items()}
