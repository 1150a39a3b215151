"""Fitting likeness to a class's examples and a background, in one regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzydist.fuzzy.features import Arrays, BoolArray, ClassExamples, FloatArray, checksums
from fuzzydist.fuzzy.fqrc import background
from fuzzydist.fuzzy.fqrc.attributes import fit_typicality, likeness_of
from fuzzydist.fuzzy.fqrc.regression import Kernel, Regression
from fuzzydist.fuzzy.space import Space

PEER_EXAMPLES = 10  # the other classes' level counts as much as this many of a class's own examples
USUAL_LEVEL, LEAST_LEVEL = 0.6, 0.1


class SharedRegression:
    """The regression on one set of images. Classes that train on the same images share it."""

    def __init__(self, space: Space, examples: ClassExamples) -> None:
        self.space, self._examples, self.points = space, examples, space.points(examples.features.vectors)
        labelled, has_class = examples.labelled, np.asarray(examples.truth.any(axis=1))
        self.foreign, self.is_junk = 0.0, np.zeros(len(labelled), bool)
        if not labelled.all():
            typicality = fit_typicality(self.points, np.flatnonzero(has_class), examples.groups)[1]
            self.foreign = background.foreign_share(typicality[has_class], typicality[~labelled])
            # With under 100 images, the bar is -inf, as they cannot show so rare a distance.
            bar = np.quantile(np.append(typicality[~labelled], -np.inf), background.JUNK_QUANTILE, method="lower")
            self.is_junk = typicality < bar
        if examples.truth.any(axis=0).sum() == 1:
            self.foreign = max(self.foreign, background.LONE_FOREIGN)
        self.weights = np.where(labelled, 1, background.WEIGHT * self.foreign)
        self.used = self.weights > 0
        self.regression = Regression(
            Kernel(space, self.points[self.used]), examples.groups[self.used], self.weights[self.used]
        )
        # (images used, classes that have any example)
        self.held_out = self.regression.held_out(examples.truth[self.used][:, examples.truth.any(axis=0)])

    def is_for(self, space: Space, examples: ClassExamples) -> bool:
        def parts(space: Space, each: ClassExamples) -> tuple[object, ...]:
            return space.gamma, space.landmarks, each.features.vectors, each.truth, each.labelled, each.groups

        return all(map(np.array_equal, parts(space, examples), parts(self.space, self._examples)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Likeness:
    arrays: Arrays  # for the class's file
    points: FloatArray  # (images, length)
    of_classes: FloatArray  # (examples, classes that have any): held out
    values: FloatArray  # (images,): the class's own, held out
    level: float  # what an image of the class can be expected to reach
    foreign: float  # the share of the background that is of no class
    is_junk: BoolArray  # (images,): those that are foreign to the collection

    @classmethod
    def fit(cls, examples: ClassExamples, shared: SharedRegression) -> Self:
        labelled, used, regression = examples.labelled, shared.used, shared.regression
        present = np.asarray(examples.truth.any(axis=0))
        truth, held_out = examples.truth[:, present], shared.held_out[:, int(present[: examples.target].sum())]
        arrays = regression.kernel.likeness_arrays(regression.duals(examples.positive[used]))
        values = likeness_of(shared.space, shared.points, arrays["likeness.weights"][:, None])[:, 0]
        if (weighed := used & ~labelled).any():
            # An image would lower its own likeness. These amounts undo that, so it scores as if it had not been drawn.
            arrays["background.checksums"] = checksums(examples.features.vectors[weighed])
            arrays["background.offsets"] = (held_out[weighed[used]] - values[weighed]).astype(np.float32)
        values[used] = held_out
        of_classes = shared.held_out[labelled[used]]
        # A lone example cannot be held out. A few give an unsteady mean, which would decide between the classes.
        judged = (truth & (truth.sum(axis=0) > 1))[labelled]
        usual = of_classes[judged].mean() if judged.any() else USUAL_LEVEL
        own = values[examples.positive] if examples.positive.sum() > 1 else np.zeros(0)
        level = max(float(own.sum() + PEER_EXAMPLES * usual) / (len(own) + PEER_EXAMPLES), LEAST_LEVEL)
        return cls(arrays, shared.points, of_classes, values, level, shared.foreign, shared.is_junk)
