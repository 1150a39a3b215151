"""Bringing our keywords in one XMP document up to date. The document itself records which of them are ours."""

from collections.abc import Callable, Collection, Sequence

from fuzzydist.sources.keywords.copies import copies_entry, untouched_copies
from fuzzydist.sources.keywords.fields import (
    ADDED_FIELDS,
    ADDED_KEYWORDS,
    FIELDS,
    HIERARCHY,
    SUBJECT,
    Field,
    Keywords,
    distinct_paths,
    every_keyword,
    keyword,
)
from fuzzydist.sources.keywords.packet import Packet


def update_keywords(
    packet: Packet,
    tags: Sequence[str],
    classes: Collection[str],
    inside: Callable[[], Keywords],
    *,
    image_is_newer: bool = False,
) -> bool:
    """Add the new `tags`, and take back our other keywords, of these `classes` if any. Say if anything has changed.

    A keyword that a person has given never becomes ours. One of ours that a person has deleted is not added again.
    `inside` reads the keywords inside the image.
    """
    before = _state(packet)
    wanted, scope = list(dict.fromkeys(map(keyword, tags))), set(map(keyword, classes))
    ours = packet.items(ADDED_KEYWORDS)
    stale = {each for each in ours if each not in wanted and (not scope or each in scope)}
    copies = untouched_copies(packet)
    if not (stale or _lacking(wanted, [*ours, *every_keyword(packet.keywords())]) or (copies and image_is_newer)):
        return False
    # The copies are made afresh, so they are removed before anything else is decided.
    for field, items in copies.items():
        packet.remove(field, items.__contains__)
    packet.remove(ADDED_FIELDS)
    _take_back(packet, stale)
    own = packet.personal_keywords()
    shown = {**inside(), **own}
    new = _lacking(wanted, [*packet.items(ADDED_KEYWORDS), *every_keyword(shown)])
    packet.add(ADDED_KEYWORDS, new)
    for field in FIELDS if packet.items(ADDED_KEYWORDS) else ():
        if field in (SUBJECT, HIERARCHY) or field in shown or packet.items(field):
            if field in copies or not (field in own or field in before[0]):
                _add_copies(packet, field, shown)
            packet.add(field, [field.text([each]) for each in new])
    return _state(packet) != before


def _lacking(wanted: list[str], present: list[str]) -> list[str]:
    """Photo managers take no account of letter case."""
    folded = set(map(str.casefold, present))
    return [each for each in wanted if each.casefold() not in folded]


def _state(packet: Packet) -> tuple[dict[Field, set[str]], set[str]]:
    return {field: set(items) for field, items in packet.keywords().items()}, set(packet.items(ADDED_KEYWORDS))


def _take_back(packet: Packet, stale: set[str]) -> None:
    """A manager may have copied ours to further fields. One that a person has put in a hierarchy is theirs now."""
    for field in FIELDS:  # the flat field comes last
        in_hierarchies = every_keyword({each: items for each, items in packet.keywords().items() if each != SUBJECT})
        unwanted = stale - in_hierarchies if field == SUBJECT else stale
        texts = {item for item in packet.items(field) if len(path := field.path(item)) == 1 and path[0] in unwanted}
        packet.remove(field, texts.__contains__)
    packet.remove(ADDED_KEYWORDS, stale.__contains__)


def _add_copies(packet: Packet, field: Field, shown: Keywords) -> None:
    """A field that is new to a sidecar hides the others, and the image's own. So it starts with their keywords."""
    paths, ours = distinct_paths(shown, field), packet.items(ADDED_KEYWORDS)
    copies = list(dict.fromkeys(field.text(path) for path in paths if len(path) > 1 or path[0] not in ours))
    packet.add(field, [each for each in copies if each not in packet.items(field)])
    packet.add(ADDED_FIELDS, [copies_entry(field, copies)])
