import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fuzzydist.fuzzy.fqrc.supports import lower_edge
from fuzzydist.fuzzy.fqrc.trapezoids import Histograms, Trapezoids, aggregate, confidences

QUICK = settings(derandomize=True, max_examples=60, deadline=None, database=None)
# Five bins of width 2 hold 1, 2, 4, 0 and 1 values, so the mean of the filled ones is 2.
WORKED = np.array([0, 2.5, 3, 4.5, 5, 5, 5.5, 10])[:, None]


def test_figure_4_gives_the_papers_confidences():
    memberships = np.array([[[1, 1], [0.3046, 0.1558], [0.5406, 0], [0.7508, 1]]])
    assert confidences(aggregate(memberships))[0] == pytest.approx([0.5561, 0.0264, 0, 0.4175], abs=5e-5)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, [4, 6, 4, 4]), ({"core_at_mean": True}, [2, 6, 2, 4]), ({"wide_support": True}, [4, 6, 6, 6])],
)
def test_worked_histogram_gives_its_4_tuple(changes, expected):
    histograms = Histograms.of(WORKED, 5)
    assert histograms.counts.tolist() == [[1, 2, 4, 0, 1]]
    assert Trapezoids.of(histograms, **changes).table()[:, 0].tolist() == expected


def test_membership_follows_equation_10():
    trapezoid = Trapezoids(*np.array([[4.0], [6], [4], [2]]))
    assert trapezoid(np.array([-1, 0, 1, 4, 6, 7, 8, 9.0])).tolist() == [0, 0, 0.25, 1, 1, 0.5, 0, 0]


def test_upright_and_open_sides():
    trapezoid = Trapezoids(*np.array([[1.0], [np.inf], [0], [0]]))
    assert trapezoid(np.array([0.999, 1, 1e30])).tolist() == [0, 1, 1]


def test_a_product_that_underflows_still_ranks():
    memberships = np.full((1, 2, 1000), 0.1)
    memberships[0, 0, 0] = 0.3
    assert confidences(aggregate(memberships))[0] == pytest.approx([0.75, 0.25])


def test_summed_memberships_survive_a_zero():
    assert confidences(aggregate(np.array([[[1, 0], [1, 0.5]]]), summed=True))[0] == pytest.approx([0.4, 0.6])


@QUICK
@given(arrays(float, st.tuples(st.integers(1, 30), st.just(2)), elements=st.integers(-99, 99)))
def test_the_support_spans_the_data_and_no_more(values):
    histograms = Histograms.of(values, 7)
    trapezoids = Trapezoids.of(histograms)
    assert (histograms.counts.sum(axis=1) == len(values)).all()
    assert (trapezoids((values.min(axis=0) + values.max(axis=0)) / 2) > 0).all()
    assert not trapezoids(np.stack([values.min(axis=0) - 0.01, values.max(axis=0) + 0.01])).any()


@QUICK
@given(arrays(float, (3, 4, 2), elements=st.floats(0, 1)))
def test_confidences_sum_to_one_over_the_possible_classes(memberships):
    shares, possible = confidences(aggregate(memberships)), memberships.all(axis=2)
    assert ((shares > 0) == possible).all()
    assert shares.sum(axis=1) == pytest.approx(possible.any(axis=1).astype(float), abs=1e-6)


@pytest.mark.parametrize("count", [5, 30, 300])
def test_an_edge_misses_the_stated_share(count):
    from scipy.stats import norm

    random = np.random.default_rng(0)
    missed = np.mean([norm.cdf(lower_edge(random.normal(size=count), count, 0.05)) for _ in range(400)])
    assert 0.025 < missed < 0.06
