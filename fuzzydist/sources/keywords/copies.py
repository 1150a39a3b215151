"""The keywords that an export has copied into a sidecar, from the image or from another field."""

import json

from fuzzydist.sources.keywords.fields import ADDED_FIELDS, FIELDS, Field, Keywords
from fuzzydist.sources.keywords.packet import Packet
from fuzzydist.storage.base import digest


def untouched_copies(packet: Packet) -> Keywords:
    """Return the copied keywords of each field that we added. Once a person has edited a field, it is theirs."""
    entries, personal = packet.items(ADDED_FIELDS), packet.personal_keywords()
    found = {field: personal.get(field, []) for field in FIELDS}
    return {field: items for field, items in found.items() if copies_entry(field, items) in entries}


def copies_entry(field: Field, copies: list[str]) -> str:
    return f"{field.name} {digest(json.dumps(sorted(set(copies))).encode())[:8]}"
