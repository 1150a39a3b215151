"""The names of an archive's members."""

from collections import Counter
from collections.abc import Sequence

from fuzzydist.sources.passed_over import NESTED
from fuzzydist.storage.base import HIDDEN, IMAGE_SUFFIXES, RAW_SUFFIXES, is_hidden, kind_of


def passed_over_as(name: str) -> str | None:
    """Return the kind of a member that is no image, or None for an image."""
    if any(is_hidden(part) for part in name.split("/") if part not in (".", "..")):
        return HIDDEN
    if name.lower().endswith((*IMAGE_SUFFIXES, *RAW_SUFFIXES)):
        return None
    kind = kind_of(name.rpartition("/")[2])
    return NESTED if kind in (".tar", ".zip", ".parquet") else kind


def distinct(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name as `NAME#1`, `NAME#2` and so on. The last keeps the name, as on unpacking."""
    totals, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == totals[name] else f"{name}#{seen[name]}")
    return numbered
