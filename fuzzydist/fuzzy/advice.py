"""When a user should add examples, or train afresh."""

from fuzzydist.fuzzy.features import Arrays
from fuzzydist.fuzzy.space import MAX_LANDMARKS

ENOUGH_EXAMPLES = 20  # to catch most foreign images


def too_small(arrays: Arrays) -> bool:
    """Whether a class has too few examples for its typicality to catch most foreign images."""
    return "typicality.prototypes" in arrays and len(arrays["examples.positive"]) < ENOUGH_EXAMPLES


def refresh_is_due(shared: Arrays, examples: int, classes: int) -> bool:
    """Whether a model that now has this many examples and classes would gain from training afresh.

    It would once a quarter of its classes came later, whose images the others may tag; or once its examples
    have doubled, if it began with too few to fill its landmarks.
    """
    first_examples, _, first_classes = shared["fitted.shape"].tolist()
    outgrown = "space.centre" in shared and first_examples < MAX_LANDMARKS and examples >= 2 * first_examples
    return bool(outgrown or 3 * classes >= 4 * first_classes)
