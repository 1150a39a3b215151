"""A result row is the same as Arrow and as Python's values."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzydist.fuzzy.ranking import rank
from fuzzydist.fuzzy.scorer import Scores
from fuzzydist.options import RankingOptions
from fuzzydist.tables.results import PersonalTags, scored_columns, scored_records


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(1, 5), st.booleans())
def test_records_equal_the_columns(seed, images, classes, has_answers):
    random = np.random.default_rng(seed)
    possible, unsure, decided, given = random.random((4, images, classes)) < [[[0.7]], [[0.5]], [[0.2]], [[0.5]]]
    values = random.random((images, classes)) ** random.choice([1, 200])
    confidences = values * possible / np.maximum((values * possible).sum(axis=1, keepdims=True), 1e-300)
    tagged = possible & (values > 0.5)
    scores = Scores(values, confidences, rank(confidences, values), tagged, possible & ~tagged & unsure)
    arguments = scores, list("abcde"[:classes]), RankingOptions(), PersonalTags(decided, given) if has_answers else None
    assert list(scored_records(*arguments)) == scored_columns(*arguments).to_pylist(maps_as_pydicts="strict")
