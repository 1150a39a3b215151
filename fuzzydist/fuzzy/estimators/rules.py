"""The boosted fuzzy rules as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from fuzzydist.fuzzy.features import Features, FloatArray
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.rules.bank import RuleBank, fit_rules
from fuzzydist.options import Membership, MethodOptions, TNorm, check_estimator_parameters


@dataclass(kw_only=True, eq=False, repr=False)  # scikit-learn hashes estimators, and prints them its own way
class BoostedRulesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies sets of local descriptors by boosted fuzzy rules (Korytkowski et al., 2016).

    `X` is a sequence with one (count, dimensions) array per image. Counts may differ, and may be 0.

    Parameters
    ----------
    paper : train and decide exactly as printed.
    t_norm : "min" or "product". None means min as printed, and product otherwise.
    membership : "gaussian", "triangular" or "bell".
    random_state : seeds the random sampling.

    Attributes
    ----------
    classes_ : (classes,) the labels.
    rules_ : each class's rule base, as the arrays that a model file holds.
    """

    paper: bool = False
    t_norm: TNorm | None = None
    membership: Membership = "gaussian"
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: Sequence[ArrayLike], y: ArrayLike) -> Self:
        """Learn each class against the rest; `y` has one label per image."""
        labels = column_or_1d(y)
        check_classification_targets(labels)
        local, offsets = _stack(X, None)
        check_consistent_length(offsets[1:], labels)
        classes = np.unique(labels)
        if len(classes) < 2:
            raise ValueError(f"expected at least 2 classes, found {len(classes)}")
        if len(np.unique(labels[np.diff(offsets) > 0])) < 2:
            raise ValueError("expected descriptors in at least 2 classes, found them in 1")
        self.options_ = MethodOptions.of(check_estimator_parameters(self.get_params()), MethodOptions("rules"))
        method = method_of(self.options_)
        self._form = method.rule_form
        self.n_features_in_ = local.shape[1]
        self.mean_ = local.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.scale_ = float(np.sqrt(local.var(axis=0, dtype=np.float64).sum())) or 1.0
        examples = self._features(local, offsets)
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=len(classes))
        self.rules_, calibrations = [], []
        for name, seed in zip(classes, seeds, strict=True):
            positive = labels == name
            rules, held_out = fit_rules(examples, positive, np.zeros_like(positive), self._form, int(seed))
            self.rules_.append(rules)
            calibrations.append(_platt_scaling(held_out, positive) if method.is_calibrated else (1.0, 0.0))
        self.slopes_, self.intercepts_ = np.array(calibrations).T
        self.classes_ = classes
        return self

    def decision_function(self, X: Sequence[ArrayLike]) -> FloatArray:
        """Return (images, classes): the log odds, or the scores of eq. 22 with `paper=True`.

        With two classes, return (images,): the second class's score minus the first class's.
        """
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Sequence[ArrayLike]) -> NDArray[Any]:
        """Return the best class of each image; eq. 23."""
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _scores(self, X: Sequence[ArrayLike]) -> FloatArray:
        check_is_fitted(self, "classes_")
        raw = RuleBank(self.rules_, self._form)(self._features(*_stack(X, self.n_features_in_)))
        return np.asarray(raw * self.slopes_ + self.intercepts_)

    def _features(self, local: FloatArray, offsets: NDArray[np.intp]) -> Features:
        local = (local - self.mean_) / self.scale_  # for the printed rules, this only rescales the minimum radius
        if self._form.needs_unit_length:
            # The default rules need length 1. An extra constant dimension preserves the original length.
            local = np.hstack([local, np.ones((len(local), 1), np.float32)])
            local /= np.linalg.norm(local, axis=1, keepdims=True)
        return Features(np.zeros((len(offsets) - 1, 0)), local, np.zeros((len(local), 4), np.float32), offsets)


def _stack(images: Sequence[ArrayLike], dimensions: int | None) -> tuple[FloatArray, NDArray[np.intp]]:
    """Return `local` and `offsets` as in `Features`. An image may be None, which OpenCV gives for no descriptors."""
    arrays = [np.asarray([] if image is None else image, np.float32) for image in images]
    nonempty = [array for array in arrays if array.size]
    if dimensions is None and not nonempty:
        raise ValueError("expected at least one descriptor, found none in any image")
    dimensions = dimensions or np.atleast_1d(nonempty[0]).shape[-1]
    for array in nonempty:
        if array.shape[1:] != (dimensions,):
            raise ValueError(f"expected one (count, {dimensions}) array per image, found shape {array.shape}")
    local = np.concatenate([np.zeros((0, dimensions), np.float32), *nonempty])
    if not np.isfinite(local).all():
        raise ValueError("expected finite descriptors, found NaN or infinity")
    return local, np.cumsum([0, *(array.size // dimensions for array in arrays)])


def _platt_scaling(held_out: FloatArray, positive: NDArray[np.bool_]) -> tuple[float, float]:
    """Return the slope and intercept that map raw scores to log odds. Scores lie in 0..1, so the penalty is weak."""
    regression = LogisticRegression(C=100, class_weight="balanced").fit(held_out[:, None], positive)
    return float(regression.coef_[0, 0]), float(regression.intercept_[0])
