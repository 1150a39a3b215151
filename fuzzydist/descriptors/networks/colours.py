"""Reading the numbers of a colour normalisation, as people type them."""

from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from typing import Any

from fuzzydist.errors import UsageError


def for_each_colour(value: Any, name: str) -> list[float]:
    """Return three numbers, from one or three. Errors call the option `name`."""
    parts = ",".join(map(str, value) if isinstance(value, Iterable) and not isinstance(value, str) else [str(value)])
    with suppress(ValueError, ZeroDivisionError, OverflowError):
        numbers = [float(Fraction(part) if "/" in part else part) for part in parts.strip("[]() ").split(",")]
        if len(numbers) in (1, 3):
            return numbers * (3 // len(numbers))
    raise UsageError(f"{name} takes one number or three, such as 0.485,0.456,0.406, found {value!r}.")
