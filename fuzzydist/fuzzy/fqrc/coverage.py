"""Whether the examples already cover what a collection holds. Guessing its labels would then only add errors."""

import numpy as np

from fuzzydist.fuzzy.copies import find_copies
from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.fqrc.attributes import fit_typicality
from fuzzydist.fuzzy.space import Space

MIN_IMAGES = 20  # a smaller background teaches little, and its own images would be judged on guesses
MAX_COMPARED = 2000  # examples
# The chance that an example lies closer to the other examples than a background image does. It is 1/2 if they are of
# one population, and 1 if the collection is all foreign. The examples cover the collection below this chance.
COVERED_AUC = 0.68
FAR_QUANTILE = 0.02  # an image is far from the examples if only this share of them lie as far from the rest
MIN_FAR_SHARE = 0.1  # fewer far images than this may just be odd members of the classes


def useful_background(
    vectors: FloatArray, truth: BoolArray, background: FloatArray, stated_groups: IntArray | None
) -> BoolArray:
    """Mark the background's images that the classes should learn from: all, none, or those far from every example."""
    if (truth == truth[0]).all():  # a lone class has nothing else to be told from
        return np.ones(len(background), bool)
    if len(background) < MIN_IMAGES:
        return np.zeros(len(background), bool)
    rows = np.arange(0, len(truth), len(truth) // (MAX_COMPARED + 1) + 1)
    together = np.concatenate([vectors[rows], background])
    truth = np.pad(truth[rows], ((0, len(background)), (0, 0)))
    stated = None if stated_groups is None else np.pad(stated_groups[rows], (0, len(background)))
    groups = find_copies(together, truth, stated)
    typicality = fit_typicality(Space.fit(together, truth, seed=0).points(together), np.arange(len(rows)), groups)[1]
    of_examples, of_background = np.split(typicality, [len(rows)])
    auc = (of_examples[:, None] > of_background).mean()
    standard_error = np.sqrt((1 / len(np.unique(groups[: len(rows)])) + 1 / len(background)) / 12)
    if auc + standard_error >= COVERED_AUC:
        return np.ones(len(background), bool)
    far: BoolArray = of_background < np.quantile(of_examples, FAR_QUANTILE)
    return far if far.mean() >= MIN_FAR_SHARE else np.zeros_like(far)
