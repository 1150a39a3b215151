import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from fuzzydist.fuzzy.estimators.fqrc import FQRCClassifier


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
