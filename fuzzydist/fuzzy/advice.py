"""When a class needs more examples, and when a model needs a new shared part."""

from fuzzydist.fuzzy.features import Arrays
from fuzzydist.fuzzy.space import MAX_LANDMARKS

ENOUGH_EXAMPLES = 20  # a class needs this many to rule out most foreign images


def too_small(arrays: Arrays) -> bool:
    """Whether a class has too few examples for its typicality to catch most foreign images."""
    return "typicality.prototypes" in arrays and len(arrays["examples.positive"]) < ENOUGH_EXAMPLES


def has_outgrown_space(first_examples: int, examples: int) -> bool:
    """Whether a model began with too few examples to fill its landmarks, and now has twice as many."""
    return first_examples < MAX_LANDMARKS and examples >= 2 * first_examples
