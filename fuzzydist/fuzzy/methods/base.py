"""The interface of a method: how a class is fitted, and which scorer reads the result. Arrays in, arrays out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, FloatArray, IntArray, checksums
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.rules.forms import RuleForm
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.fuzzy.space import check_vectors
from fuzzydist.options import MethodOptions, RankingOptions


@dataclass(frozen=True)
class ClassFit:
    arrays: Arrays  # the class's file
    held_out: FloatArray  # (examples,): each example's score when it is held out
    tagged: BoolArray  # (examples,): whether each example is tagged when it is held out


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
        record = {"examples.positive": checksums(features.vectors[examples.positive])}
        return replace(fit, arrays=_contiguous(fit.arrays | record), held_out=fit.held_out.astype(np.float32))

    def scorer(self, shared: Arrays, classes: Sequence[Arrays], ranking: RankingOptions) -> Scorer:
        return self.scorer_class(shared, classes, self.options, ranking, {}, self.rule_form)

    def learn_shared(self, examples: SharedExamples) -> Arrays:
        return {}

    def relative_likeness(self, examples: ClassExamples, shared: Arrays) -> FloatArray:
        """Return (examples,): each one's held-out likeness to the class, where 1 is usual for an image of it."""
        return examples.positive.astype(float)

    @abstractmethod
    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit: ...


def _contiguous(arrays: Arrays) -> Arrays:
    return {key: np.ascontiguousarray(array) for key, array in arrays.items()}
