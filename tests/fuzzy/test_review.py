"""Labels that look wrong, and groups of doubtful images."""

import numpy as np

from fuzzydist.fuzzy.groups import find_groups, has_doubtful_neighbours
from fuzzydist.fuzzy.suspects import find_suspects


def clouds(count, size):
    random, classes = np.random.default_rng(0), np.repeat(np.arange(count), size)
    return (6 * np.eye(16)[classes] + random.normal(size=(len(classes), 16))).astype(np.float32), classes


def test_flipped_labels_are_the_suspects_and_their_true_class_is_suggested():
    vectors, classes = clouds(3, 30)
    truth = np.eye(3, dtype=bool)[classes]
    assert len(find_suspects(vectors, truth).examples) == 0
    truth[[4, 40, 70]] = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    truth[71] = False  # a second unlabelled example, so that "none of these" is judged too
    suspects = find_suspects(vectors, truth)
    assert dict(zip(suspects.examples.tolist(), suspects.likely.tolist(), strict=True)) == {4: 0, 40: 1, 70: 2, 71: 2}


def test_the_label_of_a_small_object_is_no_suspect_beside_one_that_fits():
    vectors, classes = clouds(3, 30)
    truth = np.eye(3, dtype=bool)[classes]
    vectors[0], truth[0, 1] = 0.55 * vectors[0] + 0.45 * vectors[60:].mean(axis=0), True
    assert len(find_suspects(vectors, truth).examples) == 0


def test_the_only_example_of_a_class_is_no_suspect():
    vectors, classes = clouds(2, 20)
    classes[0] = 2
    assert len(find_suspects(vectors, np.eye(3, dtype=bool)[classes]).examples) == 0


def test_groups_hold_every_image_once_and_mix_no_kinds():
    vectors, classes = clouds(3, 20)
    groups = find_groups(vectors)
    assert sorted(np.concatenate(groups)) == list(range(60))
    assert [len(set(classes[group])) for group in groups] == [1] * len(groups)
    assert [len(find_groups(vectors[:count])) for count in (0, 1, 2)] == [0, 1, 1]


def test_look_alikes_are_the_sure_images_of_a_partly_doubtful_kind():
    vectors, classes = clouds(3, 20)
    doubtful = np.arange(60) < 12
    assert (has_doubtful_neighbours(vectors, doubtful, np.ones(60)) == (classes == 0)).all()
    # If each sure image stands for a thousand, the doubtful ones are rare even among similar images.
    assert not has_doubtful_neighbours(vectors, doubtful, np.where(doubtful, 1.0, 1000))[12:].any()
