"""The interface of a method: how a class is fitted, and which scorer reads the result. Arrays in, arrays out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, FloatArray
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.fuzzy.precedence import record_examples
from fuzzydist.fuzzy.rules.forms import RuleForm
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.fuzzy.space import check_vectors
from fuzzydist.options import MethodOptions, RankingOptions


@dataclass(frozen=True)
class ClassFit:
    arrays: Arrays  # the class's file
    held_out: FloatArray  # (examples,): each example's score when it is held out
    tagged: BoolArray  # (examples,): whether each example is tagged when it is held out


class Method(ABC):
    title: ClassVar[str]
    scorer_class: ClassVar[type[Scorer]]
    rule_form_class: ClassVar[type[RuleForm]] = RuleForm
    uses_local: ClassVar[bool] = True  # whether it learns from local descriptors where there are any
    needs_local: ClassVar[bool] = False  # whether it learns from local descriptors only
    uses_attributes: ClassVar[bool] = True  # whether it can learn relative attributes
    is_calibrated: ClassVar[bool] = True  # whether a score estimates a probability

    def __init__(self, options: MethodOptions) -> None:
        self.options, self.rule_form = options, self.rule_form_class.of(options)

    def fit_shared(self, vectors: FloatArray, truth: BoolArray, ordering: Ordering | None = None) -> Arrays:
        """Fit what all classes have in common, on (examples, length) vectors and (examples, classes) truth."""
        check_vectors(vectors)
        shape = {"fitted.shape": np.array([*vectors.shape, truth.shape[1]], np.int64)}
        return _contiguous(shape | self.learn_shared(vectors, truth, ordering))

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
        arrays = _contiguous(fit.arrays | record_examples(features.vectors, examples.truth, examples.target))
        return ClassFit(arrays, fit.held_out.astype(np.float32), fit.tagged)

    def scorer(self, shared: Arrays, classes: Sequence[Arrays], ranking: RankingOptions) -> Scorer:
        return self.scorer_class(shared, classes, self.options, ranking, self.rule_form)

    def learn_shared(self, vectors: FloatArray, truth: BoolArray, ordering: Ordering | None) -> Arrays:
        return {}

    @abstractmethod
    def learn_class(self, examples: ClassExamples, shared: Arrays, seed: int) -> ClassFit: ...


def _contiguous(arrays: Arrays) -> Arrays:
    return {key: np.ascontiguousarray(array) for key, array in arrays.items()}
