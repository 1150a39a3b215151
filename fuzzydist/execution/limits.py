"""Limits that are written as a count or a percentage."""

import re
from dataclasses import dataclass
from fractions import Fraction

from fuzzydist.errors import UsageError


@dataclass(frozen=True)
class Limit:
    text: str

    def passed(self, count: int, total: int) -> bool:
        return count > (Fraction(self.text[:-1].strip()) / 100 * total if self.text.endswith("%") else int(self.text))


def parse_limit(name: str, value: int | str) -> Limit:
    text = str(value).strip()
    if not re.fullmatch(r"\d+|\d+(\.\d+)? ?%", text):
        raise UsageError(f"{name} takes a count or a percentage such as 5%, found {value!r}.")
    return Limit(text)
