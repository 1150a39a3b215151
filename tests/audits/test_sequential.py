"""The audit that asks until it decides."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzydist.audits.estimates import RISK
from fuzzydist.audits.sequential import allowed_wrong, sequential_audit


def audited(chance_of, seed, tags=1000):
    random = np.random.default_rng(seed)
    scores = random.uniform(0.25, 1, tags)
    right = random.random(tags) < chance_of(scores)
    return sequential_audit(scores, 0.25, 0.9).progress(dict(enumerate(right.tolist())))


@pytest.mark.parametrize("tags", [30, 140, 1000])
def test_a_class_just_below_the_precision_is_seldom_promised_however_long_it_is_asked_about(tags):
    assert np.mean([audited(lambda _: 0.89, seed, tags).threshold is not None for seed in range(300)]) <= RISK


def test_few_tags_are_asked_about_from_the_top_and_one_early_error_need_not_end_it():
    scores = np.linspace(1, 0.3, 120)
    for wrong, threshold in (({30, 31, 32, *range(40, 120)}, scores[29]), ({3}, 0.25), (set(range(0, 120, 5)), None)):
        found = sequential_audit(scores, 0.25, 0.9).progress({tag: tag not in wrong for tag in range(120)})
        assert (found.threshold, found.asked) == (threshold, list(range(len(found.asked))))


@settings(derandomize=True, deadline=None, max_examples=10)
@given(precision=st.floats(0.5, 0.95), risk=st.floats(0.01, 0.1), most=st.integers(60, 200))
def test_one_test_passes_by_chance_with_nearly_its_risk_and_no_more(precision, risk, most):
    wrong = np.cumsum(np.random.default_rng(0).random((40_000, most)) > precision, axis=1)
    passed = (wrong <= allowed_wrong(precision, risk, most)[1:]).any(axis=1).mean()
    assert passed <= risk + 0.004
    assert passed >= risk / 4 or precision**most > risk / 2


def test_twenty_two_right_answers_suffice_where_those_are_all_the_tags():
    assert sequential_audit(np.ones(22), 0.25, 0.9).progress(dict.fromkeys(range(22), True)).threshold == 0.25


def test_a_good_class_keeps_all_its_tags_and_a_bad_one_ends_soon():
    good, bad = ([audited(lambda _, rate=rate: rate, seed) for seed in range(20)] for rate in (0.99, 0.5))
    assert np.mean([each.threshold == 0.25 for each in good]) >= 0.85
    assert np.median([len(each.asked) for each in good]) < 60
    assert {each.threshold for each in bad} == {None}
    assert np.median([len(each.asked) for each in bad]) < 60


def test_the_threshold_rises_past_the_wrong_tags():
    thresholds = [audited(lambda scores: np.where(scores > 0.6, 0.995, 0.3), seed).threshold for seed in range(20)]
    assert all(0.54 < each < 0.9 for each in thresholds)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    seed=st.integers(0, 999), tags=st.integers(0, 300), rate=st.floats(0.5, 1), precision=st.sampled_from([0.7, 0.9])
)
def test_asking_one_at_a_time_ends_as_all_answers_at_once_would(seed, tags, rate, precision):
    random = np.random.default_rng(seed)
    audit = sequential_audit(random.uniform(0.25, 1, tags).round(1).clip(0.25), 0.25, precision)
    truth, answers = dict(enumerate((random.random(tags) < rate).tolist())), {}
    while (progress := audit.progress(answers, left_out={3})).upcoming:
        answers[progress.upcoming[0]] = truth[progress.upcoming[0]]
    assert progress == audit.progress(truth, left_out={3})
    assert progress.asked == list(answers) and 3 not in answers and len(answers) <= audit.most_answers


@pytest.mark.parametrize("tags", [0, 21])
def test_too_few_tags_are_not_asked_about(tags):
    progress = sequential_audit(np.ones(tags), 0.25, 0.9).progress({})
    assert (progress.upcoming, progress.threshold) == ([], None)
