"""The fields that hold an image's keywords."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
# No manager has an escape for its separator, so a keyword that holds one gets a look-alike.
_LOOK_ALIKES = {"/": "\N{FULLWIDTH SOLIDUS}", "|": "\N{FULLWIDTH VERTICAL LINE}"}


class Field(NamedTuple):
    """An XMP property whose value is a list of texts."""

    prefix: str
    namespace: str
    name: str
    array: str = "Bag"
    separator: str | None = None  # between the levels of a hierarchy

    def path(self, text: str) -> list[str]:
        """Return the keywords of one item, from the top of its hierarchy down."""
        if self.separator is None:
            return [keyword(text)]
        return [
            keyword(part.replace(_LOOK_ALIKES[self.separator], self.separator)) for part in text.split(self.separator)
        ]

    def text(self, path: Sequence[str]) -> str:
        if self.separator is None:
            return path[-1]
        return self.separator.join(part.replace(self.separator, _LOOK_ALIKES[self.separator]) for part in path)


SUBJECT = Field("dc", "http://purl.org/dc/elements/1.1/", "subject")
HIERARCHY = Field("lr", "http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject", separator="|")
# digiKam reads only the first of these that is not empty. Immich and darktable do so with some of them, in this order.
FIELDS = (
    Field("digiKam", "http://www.digikam.org/ns/1.0/", "TagsList", "Seq", "/"),
    Field("MicrosoftPhoto", "http://ns.microsoft.com/photo/1.0/", "LastKeywordXMP", separator="/"),
    HIERARCHY,
    Field("mediapro", "http://ns.iview-multimedia.com/mediapro/1.0/", "CatalogSets", separator="|"),
    SUBJECT,
)
IPTC = Field("iptc", "", "Keywords")  # no XMP property, but the older record inside an image

# Our record in a sidecar: the keywords that are ours, and the fields that it lacked before them.
_OURS = "urn:fuzzydist:keywords/"
ADDED_KEYWORDS, ADDED_FIELDS = Field("fuzzydist", _OURS, "AddedKeywords"), Field("fuzzydist", _OURS, "AddedFields")

Keywords = Mapping[Field, list[str]]  # the items of each field that has any


def keyword(text: str) -> str:
    """Return a text in the form in which keywords are written and compared."""
    return unicodedata.normalize("NFC", _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text.strip()))


def merged(many: Iterable[Keywords]) -> Keywords:
    found: dict[Field, list[str]] = {}
    for keywords in many:
        found |= {field: list(dict.fromkeys([*found.get(field, ()), *items])) for field, items in keywords.items()}
    return found


def distinct_paths(keywords: Keywords, first: Field = FIELDS[0]) -> list[list[str]]:
    """Return each keyword once, with its hierarchy. A flat field repeats the levels of the others."""
    paths: list[list[str]] = []
    for field in (first, *FIELDS, IPTC):
        covered = {part for path in paths for part in path}
        paths += [path for path in map(field.path, keywords.get(field, ())) if path[-1] not in covered]
    return paths


def every_keyword(keywords: Keywords) -> set[str]:
    return {part for field, items in keywords.items() for item in items for part in field.path(item)}
