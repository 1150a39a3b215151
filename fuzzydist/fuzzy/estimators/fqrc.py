"""FQRC as a scikit-learn estimator, for any table of numbers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fuzzydist.fuzzy.features import Features, FloatArray
from fuzzydist.fuzzy.methods.base import SharedExamples
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.ranking import ranking_text
from fuzzydist.fuzzy.sampling import Sampler, class_examples
from fuzzydist.fuzzy.scorer import Scores
from fuzzydist.options import MethodOptions, RankingOptions, check_estimator_parameters


@dataclass(kw_only=True, eq=False, repr=False)  # scikit-learn hashes estimators, and prints them its own way
class FQRCClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The fuzzy qualitative rank classifier of Lim et al. (2014), as `fuzzydist train --method fqrc` fits it.

    The parameters are the options of `train` with these names. `y` is one label per row, or a (rows,
    classes) array of 0 and 1. scikit-learn expects a class for every row, so `predict` and `predict_proba`
    fall back on the scores where all are ruled out. `predict_confidences` and `predict_ranking` do not.
    With `paper=True` those scores are all 0, so such a row gets equal probabilities and the first class.
    """

    miss_rate: float = 0.02
    paper: bool = False
    bins: int = 50
    core_at_mean: bool = False
    wide_support: bool = False
    sum_memberships: bool = False
    alpha_cut: float = 0.0
    equal_within: float = 0.0
    much_higher: float = 0.5
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        vectors, labels = validate_data(self, X, y, dtype=np.float64, multi_output=True)
        check_classification_targets(labels)
        self.multilabel_ = type_of_target(labels) == "multilabel-indicator"
        if self.multilabel_:
            truth = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels) > 0
            self.classes_ = np.arange(truth.shape[1])
        else:
            self.classes_, numbers = np.unique(column_or_1d(labels, warn=True), return_inverse=True)
            truth = numbers[:, None] == np.arange(len(self.classes_))
        if len(self.classes_) < 2:
            raise ValueError("expected at least two classes, found one class")
        if not truth.any(axis=0).all():
            raise ValueError(f"expected an example of every class, found none in column {truth.any(axis=0).argmin()}")
        parameters = check_estimator_parameters(self.get_params())
        seed = int(check_random_state(self.random_state).randint(2**31))
        method = method_of(MethodOptions.of(parameters, MethodOptions("fqrc", seed=seed)))
        shared, classes, corrected = method.fit_shared(SharedExamples(vectors, truth)), [], np.zeros(len(truth), bool)
        sampler = Sampler(truth, np.random.default_rng(seed).permutation(len(truth)), lambda rows: vectors[rows])
        for target in range(truth.shape[1]):
            sample = sampler(target, corrected)
            examples = class_examples(Features.of_vectors(vectors[sample.rows]), truth[sample.rows], target)
            classes.append(method.fit_class(examples, shared, seed + target).arrays)
        self.scorer_ = method.scorer(shared, classes, RankingOptions.of(parameters))
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return (rows,): the best class. After a multi-label fit, return (rows, classes): the tags as 0 and 1."""
        check_is_fitted(self)
        if not self.multilabel_:
            return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
        return self._score(X).tagged.astype(int)

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return (rows, classes): probabilities that sum to 1, or independent scores after a multi-label fit."""
        result = self._score(X)
        if self.multilabel_:
            return result.scores.astype(np.float64)
        known = result.confidences.any(axis=1, keepdims=True)
        shares = np.where(known, result.confidences, result.scores.astype(np.float64) + 1e-300)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    @available_if(lambda self: self.multilabel_)  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> FloatArray:
        """Return (rows, classes): the scores of `predict_proba`. Only a multi-label fit has this method.

        The scores rank the rows; `predict` says which are tags. scikit-learn's scorers mistake two labels for a
        binary problem, and keep one column of `predict_proba`. They keep all of this method's, and `roc_auc` and
        `average_precision` prefer it. In `make_scorer`, give `response_method="decision_function"`.
        """
        return self.predict_proba(X)

    def predict_confidences(self, X: ArrayLike) -> FloatArray:
        """Return the paper's r, (rows, classes): 0 where a class is ruled out, all 0 for an unknown row."""
        return self._score(X).confidences

    def predict_ranking(self, X: ArrayLike) -> list[str]:
        """Return each row's ranking, such as `coast > opencountry ≫ mountain, × forest`."""
        result, names = self._score(X), [str(name) for name in self.classes_]
        rows = zip(result.confidences, result.order, strict=True)
        return [ranking_text(names, shares, order, self.scorer_.ranking) for shares, order in rows]

    def _score(self, X: ArrayLike) -> Scores:
        check_is_fitted(self)
        return self.scorer_(Features.of_vectors(validate_data(self, X, dtype=np.float64, reset=False)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
