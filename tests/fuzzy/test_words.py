"""From a teacher's vectors to labels, in a made-up world in which every image's subjects are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzydist.fuzzy.words.labelling import Guides, label_images
from fuzzydist.fuzzy.words.matches import Texts
from fuzzydist.fuzzy.words.neighbours import directions, held_out_weights, kernel
from fuzzydist.fuzzy.words.selection import diverse_order, next_images, round_ends

SUBJECTS = 40
seeded = settings(derandomize=True, deadline=None, max_examples=25)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


class World:
    """Each subject has a text and a look. An image matches the text of its subject by about 4.5 deviations."""

    def __init__(self, subjects, seed=0, noise=0.7):
        self.random = random = np.random.default_rng(seed)
        self.text, self.reference = unit(random.normal(size=(SUBJECTS, 512))), unit(random.normal(size=(120, 512)))
        self.shows = np.array([np.isin(np.arange(SUBJECTS), each) for each in subjects])
        self.teacher = unit(0.16 * self.shows @ self.text + noise * unit(random.normal(size=(len(subjects), 512))))
        looks = self.shows @ unit(random.normal(size=(SUBJECTS, 64))) + 0.1 * random.normal(size=(len(subjects), 64))
        self.points = directions(looks, looks.mean(axis=0))

    def texts(self, words):
        return Texts.of([self.text[np.atleast_1d(word)] for word in words], self.reference)

    def labels(self, words, guides=None):
        guides = guides or Guides(self.points[:0], np.zeros((0, len(words)), bool))
        return label_images(self.texts(words), self.teacher, self.points, guides)


def test_a_match_is_the_standard_score_of_the_best_description():
    reference = np.array([[0.1, 0.0], [0.3, 0.0]])  # the image's matches to these have mean 0.2 and deviation 0.1
    texts = Texts.of([np.array([[0.25, 1.0], [0.6, 1.0]]), np.array([[0.1, 1.0]])], reference)
    assert texts.matches(np.array([[1.0, 0.0]])) == pytest.approx(np.array([[4, -1]]))


@seeded
@given(st.integers(0, 1000), st.floats(0.05, 3))
def test_held_out_weights_equal_a_regression_without_the_point(seed, ridge):
    random = np.random.default_rng(seed)
    points, values = unit(random.normal(size=(9, 5))), random.normal(size=9)
    ridges = ridge * random.uniform(0.5, 1, 9)
    duals = np.linalg.solve(kernel(points[1:], points[1:]) + np.diag(ridges[1:]), values[1:])
    expected = kernel(points[:1], points[1:]) @ duals
    assert held_out_weights(points, ridges)[0] @ values == pytest.approx(expected[0], abs=1e-4)


def test_other_images_are_none_of_these_and_an_absent_word_gets_none():
    world = World(np.arange(300) % 10)
    labels = world.labels([0, 1, 30])
    assert (labels[:, :2] == world.shows[:, :2]).mean() > 0.99
    assert not labels[:, 2].any()


def test_an_image_may_match_several_words_and_a_word_any_of_its_descriptions():
    world = World([*np.arange(200) % 8, *[(0, 1)] * 20])
    labels = world.labels([0, 1, [2, 3]])
    assert labels[200:, :2].all(axis=1).mean() >= 0.8
    assert labels[world.shows[:, 2:4].any(axis=1), 2].mean() > 0.95


def test_a_collection_of_only_one_word_is_all_labelled():
    assert World([0] * 80).labels([0, 30]).mean(axis=0).tolist() == [1, 0]


def test_neighbours_correct_a_teacher_that_confuses_the_words():
    world = World(np.arange(400) % 4)
    world.teacher = unit(world.teacher + 0.08 * world.random.normal(size=(400, 4)) @ world.text[:4])
    truth = world.shows[:, :4]
    by_text = truth[np.arange(400), world.texts(range(4)).matches(world.teacher).argmax(axis=1)].mean()
    assert by_text < 0.9
    assert world.labels(range(4))[truth].mean() > 0.98


def test_a_few_examples_part_two_words_that_the_teacher_cannot():
    world = World(np.arange(200) % 2)
    world.text[1] = unit(world.text[0] + 0.05 * world.text[1])
    world.teacher = unit(0.16 * world.text[0] + 0.7 * unit(world.random.normal(size=(200, 512))))
    truth = world.shows[:, :2]
    for wanted in (truth, truth[:, ::-1]):
        labels = world.labels([0, 1], Guides(world.points[:10], wanted[:10]))
        assert (labels == wanted).mean() > 0.95


def choose(world, words, budget):
    texts, diverse = world.texts(words), diverse_order(world.points, world.random.random(len(world.points)), budget)
    first, *ends = round_ends(budget, len(world.points))
    chosen = diverse[:first]
    for end in ends:
        matches = texts.own_matches(texts.matches(world.teacher[chosen]))
        chosen = np.append(chosen, next_images(world.points, chosen, chosen, matches, diverse, end - len(chosen)))
    return chosen


def test_one_more_image_changes_little_of_the_diverse_sample():
    world = World(np.arange(2001) % 20)
    lots = world.random.random(2001)
    before = diverse_order(world.points[1:], lots[1:], 200) + 1
    assert len(np.intersect1d(before, diverse_order(world.points, lots, 200))) >= 190


def test_the_rounds_find_most_of_a_class_at_one_percent():
    world = World([0] * 30 + [1 + number % 20 for number in range(2970)])
    assert world.shows[choose(world, [0, 1], 200), 0].sum() >= 25  # a random sample would have 2


@seeded
@given(st.integers(1, 60), st.integers(1, 40), st.integers(1, 3), st.integers(0, 100))
def test_no_image_is_chosen_twice_or_beyond_the_budget(images, budget, copies, seed):
    world = World(np.arange(images) % 3, seed)
    world.points, world.teacher = np.repeat(world.points, copies, axis=0), np.repeat(world.teacher, copies, axis=0)
    chosen = choose(world, [0, 1], budget)
    assert len(set(chosen)) == len(chosen) <= budget
    if copies == 1:
        assert len(chosen) == min(images, budget)
    assert world.labels([0, 1]).shape == (images * copies, 2)
