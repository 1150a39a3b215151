import numpy as np
import pytest

from fuzzydist.fuzzy.metrics import alpha_evaluation, vote_cosine, vote_error
from fuzzydist.fuzzy.ranking import alpha_cut, rank, ranking_text
from fuzzydist.options import RankingOptions


def text(names, values, **options):
    row = np.array([values], np.float32)
    return ranking_text(names, row[0], rank(row, row)[0], RankingOptions(**options))


def test_table_2():
    assert text("1234", [0.5561, 0.0264, 0, 0.4175]) == "1 > 4 > 2, × 3"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.4562, 0.4562, 0.0876, 0, 0, 0, 0, 0], "T ≡ I > S, × H, C, O, M, F"),
        ([0.7644, 0.2356, 0, 0, 0, 0, 0, 0], "T ≫ I, × S, H, C, O, M, F"),
        ([0, 0.3339, 0.0308, 0.4725, 0.0497, 0.1131, 0, 0], "H > I > O > C > S, × T, M, F"),
        ([0, 0.5880, 0.0499, 0.3094, 0, 0.0526, 0, 0], "I > H > O > S, × T, C, M, F"),
        ([0.0726, 0.2631, 0.4202, 0, 0, 0, 0, 0.2440], "S > I > F > T, × H, C, O, M"),
        ([0.1412, 0.3456, 0.4361, 0, 0, 0.0005, 0.0119, 0.0647], "S > I > T > F > M > O, × H, C"),
        ([0.0811, 0.2826, 0.4183, 0, 0, 0, 0.0245, 0.1935], "S > I > F > T > M, × H, C, O"),
    ],
)
def test_table_7_gives_table_8(values, expected):
    assert text("TISHCOMF", values) == expected


@pytest.mark.parametrize(("best", "expected"), [(0.5, "a ≡ b"), (0.501, "a > b"), (0.75, "a > b"), (0.751, "a ≫ b")])
def test_table_1_at_its_bounds(best, expected):
    assert text("ab", [best, 1 - best]) == expected


def test_thresholds_are_adjustable():
    assert text("abc", [0.45, 0.44, 0.11], equal_within=0.02, much_higher=0.3) == "a ≡ b ≫ c"


def test_an_unknown_image_rules_every_class_out():
    assert text("ab", [0, 0]) == "× a, b"


def test_strengths_break_ties_only():
    assert rank(np.array([[0.4, 0, 0.4, 0.2]]), np.array([[1, 9, 2, 5.0]])).tolist() == [[2, 0, 3, 1]]


def test_alpha_cut_shares_out_what_it_removes():
    cut = alpha_cut(np.array([[0.6, 0.3, 0.1], [0, 0, 0]]), 0.2)
    assert cut == pytest.approx(np.array([[2 / 3, 1 / 3, 0], [0, 0, 0]]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 1 / 2, 1 / 3, 1 / 4, 0]),
        ({"alpha": 0}, [1, 1, 1, 1, 0]),
        ({"alpha": 2}, [1, 1 / 4, 1 / 9, 1 / 16, 0]),
        ({"gamma": 0.5}, [1, 1 / 2, 1 / 2, 1 / 2, 1 / 4]),
    ],
)
def test_alpha_evaluation_of_the_papers_five_answers(options, expected):
    answers = np.array([[1, 1, 0, 0], [1, 0, 0, 0], [1, 0, 1, 0], [1, 0, 1, 1], [0, 0, 1, 1]], bool)
    assert alpha_evaluation(answers[[0] * 5], answers, **options) == pytest.approx(expected)


def test_cosine_and_error_against_votes():
    votes, confidences = np.array([[3, 1.0], [3, 4], [1, 1]]), np.array([[0.75, 0.25], [1, 0], [0, 0]])
    assert vote_cosine(votes, confidences) == pytest.approx([1, 0.6, 0])
    mean, deviation = vote_error(votes, confidences)
    assert mean == pytest.approx([0, 4 / 7, 0.5])
    assert deviation == pytest.approx([0, 0, 0])
    mean, deviation = vote_error(np.array([[2, 2, 0, 0.0]]), np.array([[1, 0, 0, 0.0]]))
    assert (*mean, *deviation) == pytest.approx([0.25, 0.25])  # of the errors 1/2, 1/2, 0, 0
