import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzydist.fuzzy.rules.memberships import LOG_ZERO, Logic, Premises, log_membership, t_conorm

SHAPES = {
    "gaussian": lambda x, m, r: np.exp(-(((x - m) / (2 * r / (2 * np.sqrt(-np.log(0.5))))) ** 2)),  # eqs. 2, 11
    "triangular": lambda x, m, r: np.maximum(0, np.minimum(x - (m - 2 * r), m + 2 * r - x) / (2 * r)),
    "bell": lambda x, m, r: 1 / (1 + ((x - m) / r) ** 2),
}


@pytest.mark.parametrize(
    ("shape", "expected"),
    [("gaussian", [1, 0.5, 1 / 16]), ("triangular", [1, 0.5, 0]), ("bell", [1, 0.5, 0.2])],
)
def test_every_shape_is_one_half_at_its_radius(shape, expected):
    assert np.exp(log_membership(np.array([0.0, 1.0, 2.0]), shape)) == pytest.approx(expected)


@pytest.mark.parametrize(("t_norm", "expected"), [("min", [0.5, 0, 1]), ("product", [0.6, 0, 1])])
def test_t_conorms_join_each_images_descriptors(t_norm, expected):
    logs = np.log(np.array([[0.5], [0.2], [1.0], [0.3]], np.float32))
    assert np.exp(t_conorm(logs, np.array([0, 2, 2, 4]), t_norm))[:, 0] == pytest.approx(expected)


def test_probabilistic_sum_keeps_tiny_activations():
    joined = t_conorm(np.full((4, 1), -60, np.float32), np.array([0, 4]), "product")
    assert joined[0, 0] == pytest.approx(-60 + np.log(4))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("t_norm", ["min", "product"])
@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    counts=st.lists(st.integers(0, 4), min_size=1, max_size=5),
    rules=st.sampled_from([1, 70]),
    radii_per_rule=st.sampled_from([1, 3]),
    seed=st.integers(0, 99),
)
def test_activations_follow_equation_21(shape, t_norm, counts, rules, radii_per_rule, seed):
    random = np.random.default_rng(seed)
    local, centres = random.random((sum(counts), 3)), random.random((rules, 3))
    radii = random.uniform(0.2, 1, (rules, radii_per_rule))
    if radii_per_rule == 1:
        local /= np.linalg.norm(local, axis=1, keepdims=True)
    offsets = np.cumsum([0, *counts])
    activations = Premises(centres, radii, Logic(t_norm, shape)).on_images(local, offsets)
    for logs, image in zip(activations, np.split(local, offsets[1:-1]), strict=True):
        memberships = SHAPES[shape](image[:, None], centres, radii)
        if t_norm == "min":
            expected = memberships.min(axis=2).max(axis=0, initial=0)
        else:
            expected = 1 - (1 - memberships.prod(axis=2)).prod(axis=0)
        assert np.exp(logs) == pytest.approx(expected, abs=2e-5)
        assert len(image) or (logs == LOG_ZERO).all()


def test_a_rule_on_one_dimension_takes_descriptors_of_any_length():
    premises = Premises(np.zeros((1, 1)), np.ones((1, 1)), Logic("product", "gaussian"))
    assert np.exp(premises.on_descriptors(np.array([[0], [1], [3]]))).ravel() == pytest.approx([1, 0.5, 2**-9])
