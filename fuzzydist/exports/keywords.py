"""Bringing our keywords in one XMP document up to date. The document itself records which of them are ours."""

from collections.abc import Callable, Collection, Sequence

from fuzzydist.sources.keywords.fields import (
    ADDED_FIELDS,
    ADDED_KEYWORDS,
    FIELDS,
    HIERARCHY,
    SUBJECT,
    Field,
    Keywords,
    every_keyword,
    keyword,
)
from fuzzydist.sources.keywords.packet import Packet


def update_keywords(
    packet: Packet, tags: Sequence[str], classes: Collection[str], beneath: Callable[[], Keywords]
) -> bool:
    """Add the new `tags`, and take back our other keywords, of these `classes` if any. Say if anything has changed.

    A keyword that a person has given never becomes ours. One of ours that a person has deleted is not added again.
    `beneath` gives the keywords that a photo manager would show without this document.
    """
    wanted, ours, scope = (
        list(dict.fromkeys(map(keyword, tags))),
        packet.items(ADDED_KEYWORDS),
        set(map(keyword, classes)),
    )
    stale = {each for each in ours if each not in wanted and (not scope or each in scope)}
    if stale:
        _take_back(packet, stale)
    present = {*ours, *every_keyword(packet.keywords())}
    if new := [each for each in wanted if each not in present]:
        shown = {**beneath(), **packet.keywords()}
        personal = every_keyword(shown)
        if new := [each for each in new if each not in personal]:
            _add(packet, new, shown)
    if stale and not packet.items(ADDED_KEYWORDS):
        _remove_added_fields(packet, beneath)
    return bool(stale or new)


def _take_back(packet: Packet, stale: set[str]) -> None:
    """A manager may have copied ours to further fields. One that a person has put in a hierarchy is theirs now."""
    for field in FIELDS:  # the flat field comes last
        in_hierarchies = every_keyword({each: items for each, items in packet.keywords().items() if each != SUBJECT})
        unwanted = stale - in_hierarchies if field == SUBJECT else stale
        texts = {item for item in packet.items(field) if len(path := field.path(item)) == 1 and path[0] in unwanted}
        packet.remove(field, texts.__contains__)
    packet.remove(ADDED_KEYWORDS, stale.__contains__)


def _add(packet: Packet, new: list[str], shown: Keywords) -> None:
    """A field that is new to the sidecar hides the others, and the image's own. So it starts with their keywords."""
    for field in FIELDS:
        if field in (SUBJECT, HIERARCHY) or field in shown:
            if not packet.items(field):
                packet.add(field, _as_shown(field, shown))
                if field.name not in packet.items(ADDED_FIELDS):
                    packet.add(ADDED_FIELDS, [field.name])
            packet.add(field, [field.text([each]) for each in new])
    packet.add(ADDED_KEYWORDS, new)


def _remove_added_fields(packet: Packet, beneath: Callable[[], Keywords]) -> None:
    """A field stays unless it holds just what would be shown without it."""
    names, own = packet.items(ADDED_FIELDS), packet.keywords()
    if added := {field: items for field, items in own.items() if field.name in names}:
        shown = {**beneath(), **{field: items for field, items in own.items() if field not in added}}
        for field, items in added.items():
            if set(items) == set(_as_shown(field, shown)):
                packet.remove(field)
    packet.remove(ADDED_FIELDS)


def _as_shown(field: Field, shown: Keywords) -> list[str]:
    """Return a field's items, or else those of the field that the managers read first, in this one's spelling."""
    source = field if field in shown else next((each for each in FIELDS if each in shown), None)
    return list(dict.fromkeys(field.text(source.path(item)) for item in shown[source])) if source else []
