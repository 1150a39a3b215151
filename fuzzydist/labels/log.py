"""The label log: all that was said in a job, in order, and what holds because of it. It reads and writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, KeysView
from dataclasses import dataclass, replace
from typing import Literal

from fuzzydist.labels.verdicts import Verdict

Author = Literal["person", "file", "teacher"]
Action = Literal["label", "withdraw", "remove", "withdraw_file", "rename", "drop", "restore"]
RowKey = tuple[str, str | None, bool]  # within a file: the digest, the class of an answer, and whether it withdraws


@dataclass(frozen=True, slots=True)
class Entry:
    """`label` gives an image all its `labels`, or with a `class_name` answers for that class: no labels means no.

    `withdraw` takes back an image's latest label, and `remove` says that a row has left its file.
    `rename` gives `class_name` the one name in `labels`. `drop` and `restore` are about `class_name` too.
    """

    action: Action
    by: Author = "person"
    digest: str = ""
    labels: frozenset[str] = frozenset()
    class_name: str | None = None
    group: str | None = None
    corrected_at: str | None = None  # when a person said so, if that is known
    file: str | None = None
    paths: tuple[str, ...] = ()  # by which the file named the image
    is_overruled: bool = False  # by a file that was named after this one, and whose label the log had already
    logged_at: str = ""

    @property
    def key(self) -> RowKey:
        return self.digest, self.class_name, self.action == "withdraw"

    def says_the_same(self, other: "Entry") -> bool:
        return (self.labels, self.class_name) == (other.labels, other.class_name)


class LabelLog:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.unsaved: list[Entry] = []
        self.rows: dict[str, dict[RowKey, Entry]] = defaultdict(dict)  # what each file said when it was last given
        self.taught: dict[str, Entry] = {}  # by digest, the teacher's labels, which any other label overrules
        self.renamed: dict[str, str] = {}  # each earlier name of a class, with its present one
        self.dropped: set[str] = set()
        self.withdrawn_files: set[str] = set()
        self.withdrawn_at: dict[str, str] = {}  # by digest
        self._said: dict[str, list[Entry]] = {}  # by digest, the labels that stand. A later one wins.
        self._withdrawn_labels: dict[str, set[str]] = defaultdict(set)  # by digest
        for entry in entries:
            self._apply(entry)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._apply(entry)
            self.unsaved.append(entry)

    @property
    def images(self) -> KeysView[str]:
        """The digests of which a person or a file has said something that stands."""
        return self._said.keys()

    def name(self, written: str) -> str:
        return self.renamed.get(written, written)

    def names(self, written: frozenset[str]) -> frozenset[str]:
        return written if self.renamed.keys().isdisjoint(written) else frozenset(map(self.name, written))

    def standing(self, digest: str) -> list[Entry]:
        """Return the entries that make an image's verdict: its latest whole set, and each class's answer since."""
        found: dict[str | None, Entry] = {}
        for entry in reversed(self._said.get(digest, ())):
            found.setdefault(entry.class_name, entry)
            if entry.class_name is None:
                break
        return [*found.values()][::-1]

    def verdict(self, digest: str, otherwise: frozenset[str] | None = None) -> Verdict:
        """`otherwise` are the labels that the image has from its source or the teacher."""
        verdict = Verdict() if otherwise is None else Verdict(otherwise, is_complete=True)
        for entry in self._said.get(digest, ()):
            if entry.class_name is None:
                verdict = Verdict(entry.labels, is_complete=True)
            else:
                verdict = verdict.with_answer(entry.class_name, bool(entry.labels))
        return verdict

    def group(self, digest: str) -> str | None:
        """A correction that names no group leaves the image in the group that it had."""
        return next((entry.group for entry in reversed(self._said.get(digest, ())) if entry.group), None)

    def files(self) -> list[str]:
        """Return the files with a label that stands, in the order in which they were first given."""
        used = {entry.file for entries in self._said.values() for entry in entries}
        return [file for file in self.rows if file in used]

    def taken_back(self) -> Counter[str]:
        """Count, for each class, the images from which a person has taken it."""
        counts = Counter[str]()
        for digest in self._withdrawn_labels.keys() | self._said.keys():
            entries, had = self._said.get(digest, []), self._withdrawn_labels.get(digest, set())
            if entries and entries[-1].by == "person":
                had = had.union(*(entry.labels for entry in entries))
            counts.update(self.names(frozenset(had)) - self.verdict(digest).labels if had else ())
        return counts

    def _apply(self, entry: Entry) -> None:
        name = entry.class_name or ""
        match entry.action:
            case "label" if entry.by == "teacher":
                self.taught[entry.digest] = entry
            case "remove" if entry.by == "teacher":
                self.taught.pop(entry.digest, None)
            case "label":
                self._label(entry, self._note_row(entry))
            case "withdraw":
                self._note_row(entry)
                self._withdraw(entry)
            case "remove":
                self.rows[entry.file or ""].pop(entry.key, None)
                self._keep(entry.digest, self._without_row(entry))
            case "withdraw_file":
                self.withdrawn_files.add(entry.file or "")
                for digest, entries in list(self._said.items()):
                    self._take_back(digest, [each for each in entries if each.file == entry.file])
            case "rename":
                self._rename(name, *entry.labels)
            case "drop":
                self.dropped.add(name)
            case "restore":
                self.dropped.discard(name)

    def _note_row(self, entry: Entry) -> Entry | None:
        """Return what the entry's file said in this row before."""
        if entry.file is None:
            return None
        earlier, self.rows[entry.file][entry.key] = self.rows[entry.file].get(entry.key), entry
        return earlier

    def _label(self, written: Entry, earlier_row: Entry | None) -> None:
        entry, entries = self._with_present_names(written), self._said.get(written.digest, [])
        is_same_row = earlier_row is not None and earlier_row.corrected_at == entry.corrected_at
        if earlier_row and is_same_row and earlier_row.says_the_same(written):  # only its path or group has changed
            row = entry.file, entry.key, entry.corrected_at
            for place, each in enumerate(entries):
                if (each.file, each.key, each.corrected_at) == row:
                    entries[place] = replace(each, paths=entry.paths, group=entry.group)
            return
        entries = self._without_row(entry)
        if is_same_row and entry.corrected_at:  # edited by hand, and so later than all that has been said
            times = [self.withdrawn_at.get(entry.digest, ""), *(each.corrected_at or "" for each in entries)]
            entries.append(replace(entry, corrected_at=max(entry.corrected_at, *times)))
        elif not entry.corrected_at or entry.corrected_at > self.withdrawn_at.get(entry.digest, ""):
            entries.insert(_place(entry, entries), entry)
        self._keep(entry.digest, entries)

    def _withdraw(self, entry: Entry) -> None:
        """Take back the latest label, and all that people have said. A file's earlier label then counts again."""
        time, entries = entry.corrected_at, self._said.get(entry.digest, [])
        if time and time <= self.withdrawn_at.get(entry.digest, ""):
            return
        if time:
            self.withdrawn_at[entry.digest] = time
        if time and any((each.corrected_at or "") > time for each in entries):  # it comes from an old download
            self._take_back(entry.digest, [each for each in entries if (each.corrected_at or "~") <= time])
        elif entries:
            self._take_back(entry.digest, [each for each in entries if each.by == "person" or each is entries[-1]])
        else:
            self.taught.pop(entry.digest, None)

    def _take_back(self, digest: str, entries: list[Entry]) -> None:
        if entries:
            self._withdrawn_labels[digest].update(*(entry.labels for entry in entries))
            self._keep(digest, [entry for entry in self._said[digest] if entry not in entries])

    def _without_row(self, entry: Entry) -> list[Entry]:
        """A file stands for its present rows. What a person has said stays, whatever becomes of the file."""
        entries = self._said.get(entry.digest, [])
        return [each for each in entries if (each.by, each.file, each.key) != ("file", entry.file, entry.key)]

    def _keep(self, digest: str, entries: list[Entry]) -> None:
        self._said[digest] = entries
        if not entries:
            del self._said[digest]

    def _rename(self, old: str, new: str) -> None:
        self.renamed = {name: new if now == old else now for name, now in self.renamed.items()} | {old: new}
        self.renamed.pop(new, None)
        if old == new:  # the name only stops standing for another class
            return
        self.dropped -= {old}
        for digest, entries in self._said.items():
            shown = self.verdict(digest).labels
            entries[:] = _renamed(entries, old, new, shows_either=not shown.isdisjoint((old, new)))

    def _with_present_names(self, entry: Entry) -> Entry:
        if not self.renamed:
            return entry
        return replace(
            entry, labels=self.names(entry.labels), class_name=entry.class_name and self.name(entry.class_name)
        )


def _place(entry: Entry, entries: list[Entry]) -> int:
    """Return where a new label goes among an image's others: last, unless it is no news."""
    if entry.is_overruled:
        return 0
    for place, other in enumerate(entries):
        is_repeat = other.says_the_same(entry) and (other.by, other.corrected_at) == (entry.by, entry.corrected_at)
        if entry.corrected_at and (is_repeat or (other.corrected_at or "") > entry.corrected_at):
            return place
        if entry.by == "file" and is_repeat and any(later.by == "person" for later in entries[place:]):
            return place  # a copy of a label that has been corrected since
    return len(entries)


def _renamed(entries: list[Entry], old: str, new: str, *, shows_either: bool) -> Iterator[Entry]:
    for entry in entries:
        is_answer = entry.class_name in (old, new)
        if (
            is_answer and shows_either and not entry.labels
        ):  # "not a lime" does not deny a class that lemons have joined
            continue
        labels = entry.labels - {old} | {new} if old in entry.labels else entry.labels
        yield replace(entry, labels=labels, class_name=new if is_answer else entry.class_name)
