"""The statistics of an audit, on simulated collections whose truth is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.audits import simulated_audit
from fuzzydist.audits.estimates import ClassAudit, fewest_answers
from fuzzydist.audits.strata import STRATA, allocate, stratum_of


def collection(sharpness):
    """Return the scores and the truth of 20,000 images, of which about 6% are of the class."""
    random = np.random.default_rng(0)
    truth = random.random(20_000) < 0.06
    logits = sharpness * (truth - 0.55) + random.normal(0, 1.5, len(truth))
    return (1 / (1 + np.exp(-logits))).astype(np.float32), truth


def audits(scores, truth, count, per_class=100):
    random = np.random.default_rng(1)
    return [simulated_audit(scores, truth, per_class, random)[0] for _ in range(count)]


def top_answers(correct, images=100_000):
    """An audit whose answers are all for tags of the highest stratum, by falling score."""
    sizes = np.zeros((2, STRATA), int)
    sizes[1, -1] = images
    scores = np.linspace(0.999, 0.99, len(correct), dtype=np.float32)
    return ClassAudit(sizes, scores, np.ones(len(correct), bool), np.array(correct, bool))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 10**7) | st.integers(0, 20), min_size=STRATA, max_size=STRATA), st.integers(10, 300))
def test_a_sample_is_full_reaches_every_stratum_and_only_grows(sizes, total):
    sizes = np.array(sizes)
    counts = allocate(sizes, total)
    assert counts.sum() == min(total, sizes.sum())
    assert ((counts > 0) == (sizes > 0)).all()
    assert (counts <= np.minimum(sizes, allocate(sizes, total + 1))).all()


@pytest.mark.parametrize("sharpness", [5, 8])
def test_estimates_are_unbiased_and_their_intervals_cover(sharpness):
    scores, truth = collection(sharpness)
    drawn = audits(scores, truth, 150)
    for estimates, true in (
        ([audit.precision() for audit in drawn], truth[scores >= 0.25].mean()),
        ([audit.true_count() for audit in drawn], truth.sum()),
    ):
        assert np.mean([each.value for each in estimates]) == pytest.approx(true, rel=0.04)
        assert np.mean([each.low <= true <= each.high for each in estimates]) >= 0.88
    assert np.mean([audit.precision().high - audit.precision().low for audit in drawn]) < 0.25


def test_a_full_audit_is_exact():
    scores, truth = (each[:300] for each in collection(5))
    [audit] = audits(scores, truth, 1, 300)
    count, precision = audit.true_count(), audit.precision()
    assert (count.low, count.value, count.high) == (truth.sum(),) * 3
    assert (precision.low, precision.high) == pytest.approx((truth[scores >= 0.25].mean(),) * 2)


def test_strata_without_answers_widen_the_count():
    audit = top_answers([True] * 30, images=30)
    audit.sizes[0, 0] = 500
    assert (audit.true_count().low, audit.true_count().high) == (30, 530)


@pytest.mark.parametrize(("sharpness", "per_class", "least_promised"), [(8, 100, 0.5), (6, 400, 0.5), (2, 400, 0)])
def test_promises_are_made_and_seldom_broken(sharpness, per_class, least_promised):
    scores, truth = collection(sharpness)
    thresholds = [audit.safe_threshold(0.9) for audit in audits(scores, truth, 100, per_class)]
    precisions = [truth[scores >= each].mean() for each in thresholds if each is not None]
    assert len(precisions) >= 100 * least_promised
    assert sum(each < 0.9 for each in precisions) <= 10


def test_a_class_just_below_the_precision_is_promised_at_most_one_time_in_ten():
    random = np.random.default_rng(0)
    promised = [top_answers(random.random(200) < 0.895).safe_threshold(0.9) is not None for _ in range(400)]
    assert np.mean(promised) <= 0.1


def test_22_right_answers_promise_90_percent_and_21_do_not():
    assert fewest_answers(0.9) == 22
    assert top_answers([True] * 22).safe_threshold(0.9) == pytest.approx(0.99)
    assert top_answers([True] * 21).safe_threshold(0.9) is None
    assert 1 <= top_answers([True] * 21).answers_needed(0.9) <= 5


def test_one_early_wrong_answer_does_not_end_the_search():
    assert top_answers([False] + [True] * 79).safe_threshold(0.9) == pytest.approx(0.99)


def test_no_answers_are_asked_for_where_none_would_help():
    assert top_answers([False, True] * 50).answers_needed(0.9) is None


def answered_tags(scores, correct, unanswered=()):
    sizes = np.bincount(STRATA + stratum_of(np.array([*scores, *unanswered])), minlength=2 * STRATA).reshape(2, -1)
    return ClassAudit(sizes, np.array(scores), np.ones(len(scores), bool), np.array(correct))


def test_an_audit_that_is_stopped_early_does_not_take_unanswered_tags_for_wrong():
    precision = answered_tags([0.99] * 9, [True] * 9, unanswered=[0.99] * 21 + [0.3] * 9).precision()
    assert (precision.value, precision.high) == pytest.approx((1, 1))
    assert precision.low < 0.7


def test_a_few_wrong_tags_are_the_obstacle_of_a_small_class():
    audit = answered_tags(np.linspace(0.99, 0.3, 32), [place not in (2, 9, 20) for place in range(32)])
    assert (audit.safe_threshold(0.8), audit.answers_needed(0.8)) == (None, None)
    assert 32 < audit.tags_needed(0.8) < 200
    assert audit.safe_threshold(shown := audit.highest_promise(0.8)) and not audit.safe_threshold(shown + 0.01)


def test_the_cost_of_a_threshold_is_exact_where_all_tags_are_answered():
    assert answered_tags([0.995] * 30 + [0.6] * 11, [True] * 38 + [False] * 3).tags_below(0.99) == (11, 8)
