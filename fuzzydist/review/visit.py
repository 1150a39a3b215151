"""One load of the page. It knows the log only as it was then, and must not undo what others have said since."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fuzzydist.labels.log import Entry, LabelLog
from fuzzydist.review.logs import Said


class Visit:
    def __init__(self, began: str) -> None:
        self._began = began
        # By digest: the times of its answers, the times of its labels, and what its withdrawals have taken.
        self._answered: dict[str, set[str | None]] = defaultdict(set)
        self._labelled: dict[str, set[str | None]] = defaultdict(set)
        self._withdrawn: dict[str, list[Entry]] = defaultdict(list)

    def note(self, entries: Iterable[Entry]) -> None:
        """Take note of what it has added to the log."""
        for entry in entries:
            (self._answered if entry.class_name else self._labelled)[entry.digest].add(entry.corrected_at)

    def labelling(self, log: LabelLog, said: Said) -> list[Said]:
        """Return a whole set of labels or a withdrawal, and then the answers that it would unknowingly overrule."""
        key, entries = said.digest, log.latest_by_people(said.digest)
        unseen = [
            each
            for each in entries
            if each.class_name
            and (each.corrected_at or each.logged_at) > self._began
            and each.corrected_at not in self._answered[key]
            and each.class_name not in (said.labels or ())
        ]
        if said.labels is None:
            self._withdrawn[key] += self._of_others(key, entries or log.standing(key)[-1:])
        return [said, *_again(unseen, said.uri)]

    def undoing(self, log: LabelLog, key: str, uri: str) -> list[Said]:
        """Return what takes back its changes to an image. A withdrawal takes all, so the rest is said again."""
        entries, withdrawn = log.latest_by_people(key), self._withdrawn.pop(key, [])
        others = self._of_others(key, entries)
        if len(others) == len(entries) and not withdrawn:
            return []
        return [*([Said(key, uri, None)] if entries else []), *_again([*withdrawn, *others], uri)]

    def _of_others(self, key: str, entries: Sequence[Entry]) -> list[Entry]:
        return [each for each in entries if each.corrected_at not in self._labelled[key]]


def _again(entries: Sequence[Entry], uri: str) -> list[Said]:
    return [Said(each.digest, uri, each.labels, each.class_name, each.is_asked) for each in entries]
