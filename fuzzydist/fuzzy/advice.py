"""When a user should add examples, or retrain every class."""

from fuzzydist.fuzzy.features import Arrays
from fuzzydist.fuzzy.space import MAX_LANDMARKS

ENOUGH_EXAMPLES = 20  # a class needs this many to rule out most foreign images


def too_small(arrays: Arrays) -> bool:
    """Whether a class has too few examples for its typicality to catch most foreign images."""
    return "typicality.prototypes" in arrays and len(arrays["examples.positive"]) < ENOUGH_EXAMPLES


def refresh_is_due(shared: Arrays, examples: int, classes: int) -> bool:
    """Whether a model that has grown to this many examples and classes would gain from `--refresh`.

    It would if a quarter of its classes were added later, because the older classes may tag their images.
    It also would if it began with too few examples to fill its landmarks, and has twice as many.
    """
    first_examples, _, first_classes = shared["fitted.shape"].tolist()
    outgrown = "space.centre" in shared and first_examples < MAX_LANDMARKS and examples >= 2 * first_examples
    return bool(outgrown or 3 * classes >= 4 * first_classes)
