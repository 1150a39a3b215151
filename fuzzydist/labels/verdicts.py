"""What is known of one image's classes, once all that was said of it is put together."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fuzzydist.tables.results import PersonalTags


class Verdict(NamedTuple):
    labels: frozenset[str] = frozenset()
    answered: frozenset[str] = frozenset()  # the classes that have had a yes or a no of their own
    is_complete: bool = False  # whether the image is known to show no other class

    def with_answer(self, name: str, shows: bool) -> "Verdict":
        labels = self.labels | {name} if shows else self.labels - {name}
        # An image that loses its only label was misjudged, and need not be "none of these".
        return Verdict(labels, self.answered | {name}, self.is_complete and bool(labels or not self.labels))

    def decides(self, name: str) -> bool:
        return self.is_complete or name in self.answered

    def within(self, classes: Collection[str]) -> "Verdict":
        labels, answered = (frozenset(name for name in names if name in classes) for names in self[:2])
        return Verdict(labels, answered, self.is_complete)


def personal_tags(verdicts: Mapping[str, Verdict], digests: Sequence[str], classes: Sequence[str]) -> PersonalTags:
    decided, given = np.zeros((2, len(digests), len(classes)), bool)
    for row, key in enumerate(digests):
        if verdict := verdicts.get(key):
            decided[row] = list(map(verdict.decides, classes))
            given[row] = [name in verdict.labels for name in classes]
    return PersonalTags(decided, given)


def encoded_verdicts(verdicts: Mapping[str, Verdict]) -> bytes:
    """Return JSON that lists each verdict once, with the digests of its images."""
    images = defaultdict(list)
    for key in sorted(verdicts):
        images[verdicts[key]].append(key)
    listed = [[sorted(each.labels), sorted(each.answered), each.is_complete, keys] for each, keys in images.items()]
    return json.dumps(listed).encode()


def decoded_verdicts(data: bytes) -> dict[str, Verdict]:
    verdicts: dict[str, Verdict] = {}
    for labels, answered, is_complete, keys in json.loads(data):
        verdicts |= dict.fromkeys(keys, Verdict(frozenset(labels), frozenset(answered), is_complete))
    return verdicts
