import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import average_precision_score, get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fuzzydist.fuzzy.estimators.fqrc import FQRCClassifier
from fuzzydist.fuzzy.estimators.rules import BoostedRulesClassifier


def test_follows_scikit_learns_conventions():
    results = check_estimator(FQRCClassifier(), on_skip=None, on_fail=None)
    assert results
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []


@pytest.mark.parametrize(("paper", "least"), [(False, 0.93), (True, 0.7)])
def test_tells_irises_apart(paper, least):
    assert cross_val_score(FQRCClassifier(paper=paper), *load_iris(return_X_y=True)).mean() > least


def test_tells_wines_apart_by_columns_in_mixed_units():
    assert cross_val_score(FQRCClassifier(), *load_wine(return_X_y=True)).mean() > 0.93


def test_an_empty_class_is_named():
    with pytest.raises(ValueError, match="found none in column 2"):
        FQRCClassifier().fit([[0], [1]], [[1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha_cut": 2}, "alpha_cut must be at least 0 and at most 1, found 2"),
        ({"miss_rate": 0}, "miss_rate must be above 0 and below 1, found 0"),
        ({"bins": 2.5}, "bins must be a whole number, found 2.5"),
    ],
)
def test_a_wrong_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        FQRCClassifier(**parameters).fit([[0], [1]], [0, 1])


def test_the_estimator_accepts_more_than_the_commands_do():
    fitted = FQRCClassifier(miss_rate=0.7, bins=2000, equal_within=0.9).fit(*load_iris(return_X_y=True))
    assert fitted.score(*load_iris(return_X_y=True)) > 0.9


def test_a_far_row_is_unknown_and_still_gets_a_class():
    rows, labels = load_iris(return_X_y=True)
    fitted, far = FQRCClassifier().fit(rows, np.array(["a", "b", "c"])[labels]), [[50, -50, 50, -50]]
    assert fitted.predict_ranking([rows[0], *far]) == ["a, × b, c", "× a, b, c"]
    assert not fitted.predict_confidences(far).any()
    assert fitted.predict_proba(far).sum() == pytest.approx(1)


def tagged_rows(labels):
    """Return rows in which column n is high where label n holds, and the labels."""
    chance = np.random.default_rng(0)
    truth = chance.integers(2, size=(150, labels))
    return 3 * truth + chance.normal(size=truth.shape), truth


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize(
    ("scoring", "metric"), [("roc_auc", roc_auc_score), ("average_precision", average_precision_score)]
)
def test_a_scorer_ranks_by_every_label(labels, scoring, metric):
    (rows, truth), folds = tagged_rows(labels), KFold(3)
    scores = cross_val_predict(FQRCClassifier(), rows, truth, cv=folds, method="predict_proba")
    expected = [metric(truth[test], scores[test]) for _, test in folds.split(rows)]
    assert min(expected) > 0.8
    assert cross_val_score(FQRCClassifier(), rows, truth, cv=folds, scoring=scoring) == pytest.approx(expected)
    search = GridSearchCV(make_pipeline(StandardScaler(), FQRCClassifier()), {}, scoring=scoring, cv=folds)
    assert get_scorer(scoring)(search.fit(rows, truth), rows, truth) > 0.8


def test_two_labels_are_numbered_and_have_a_column_each():
    rows, truth = tagged_rows(2)
    fitted = FQRCClassifier().fit(rows, truth)
    assert np.array(["a", "b"])[fitted.classes_].tolist() == ["a", "b"]
    assert fitted.predict_proba(rows).shape == fitted.predict(rows).shape == (150, 2)


def test_two_classes_are_still_scored_by_their_probabilities():
    rows, truth = tagged_rows(1)
    fitted = FQRCClassifier().fit(rows, truth[:, 0])
    assert not hasattr(fitted, "decision_function")
    assert get_scorer("roc_auc")(fitted, rows, truth[:, 0]) == roc_auc_score(truth, fitted.predict_proba(rows)[:, 1])


def test_the_boosted_rules_are_scored_on_two_classes_and_refuse_two_labels():
    chance, truth = np.random.default_rng(0), np.arange(24) % 2
    images = [chance.normal(4 * label, size=(10, 3)) for label in truth]
    for scoring in ("roc_auc", "average_precision"):
        assert cross_val_score(BoostedRulesClassifier(), images, truth, cv=2, scoring=scoring).min() > 0.9
    with pytest.raises(ValueError, match="y should be a 1d array"):
        BoostedRulesClassifier().fit(images, np.column_stack([truth, 1 - truth]))
