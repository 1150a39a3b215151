"""The forms in which the Python verbs take a list."""

import os
import unicodedata
from collections.abc import Sequence

from fuzzydist.storage.location import Place, locate

Places = Place | Sequence[Place]
Names = str | Sequence[str]  # a string is split at its commas


def locations(places: Places | None) -> list[str]:
    if isinstance(places, str | os.PathLike):
        return [locate(places)]
    return [locate(place) for place in places or ()]


def names(given: Names | None, known: Sequence[str] = ()) -> list[str]:
    """Return class or column names. One of the `known` names stays whole, though it has a comma."""
    items = [given] if isinstance(given, str) else given or ()
    typed = [unicodedata.normalize("NFC", item) for item in items]
    parts = (part for item in typed for part in ([item] if item in known else map(str.strip, item.split(","))))
    return list(dict.fromkeys(part for part in parts if part))
