"""The checks of the options whose values have a form of their own. Each returns the value as it is used."""

import codecs
import os
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from fuzzydist.descriptors.networks.colours import for_each_colour
from fuzzydist.errors import UsageError
from fuzzydist.option_kinds import (
    check_range,
    split_names,
)


def checked_colours(value: Any, name: str, **bounds: float) -> list[float]:
    numbers = for_each_colour(value, name)
    for number in numbers:
        if number > 1:
            raise UsageError(f"{name} is for colours from 0 to 1, found {number:g}. Divide it by 255.")
        check_range(name, number, **bounds)
    return numbers


def checked_share(value: Any, name: str) -> Any:
    if "%" not in str(value):
        raise UsageError(f"{name} takes a percentage such as 50%, found {value!r}.")
    return value


def checked_words(value: Any, _: str) -> list[str]:
    return [os.fspath(item) for item in ([value] if isinstance(value, str | os.PathLike) else value)]


def checked_renames(value: Any, name: str) -> list[str]:
    items = [value] if isinstance(value, str) else list(value)
    pairs = [f"{old}={value[old]}" for old in items] if isinstance(value, Mapping) else items
    for pair in pairs:
        if "=" not in pair[1:-1]:
            raise UsageError(f"{name} takes OLD=NEW, found {pair!r}.")
    return [unicodedata.normalize("NFC", pair) for pair in pairs]


def checked_patterns(value: Any, _: str) -> list[str]:
    """Commas part patterns, unless they are inside braces or brackets."""
    items = [value] if isinstance(value, str) else value
    parts = (part for item in items for part in re.findall(r"(?:\{[^{}]*\}|\[[^][]*\]|[^,])+", item))
    return [part.strip() for part in parts if part.strip()]


def checked_encoding(value: Any, name: str) -> str:
    try:
        "a".encode(value)  # unlike `lookup`, this refuses codecs such as zip
    except (LookupError, ValueError):
        raise UsageError(f"{name} takes an encoding such as cp1252, gbk or cp932, found {value!r}.") from None
    return codecs.lookup(value).name


def checked_buckets(value: Any, name: str) -> list[str]:
    buckets = [each.removeprefix("s3://").partition("/")[0] for each in split_names(value)]
    if odd := [bucket for bucket in buckets if not re.fullmatch(r"[\w.-]+", bucket)]:
        raise UsageError(f"{name} takes the names of buckets, found {odd[0]!r}.")
    return buckets
