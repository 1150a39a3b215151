"""The label log: all that was said in a job, in order, and what holds because of it. It reads and writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, KeysView
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from fuzzydist.labels.verdicts import Verdict

Author = Literal["person", "file", "teacher"]
Action = Literal["label", "withdraw", "remove", "withdraw_file", "rename", "merge", "drop", "restore"]
RowKey = tuple[str, str | None, bool]  # within a file: the digest, the class of an answer, and whether it withdraws
KEYWORDS = "keywords"  # stands for a library's keywords, in the place of a label file's name


@dataclass(frozen=True, slots=True)
class Entry:
    """`label` gives an image all its `labels`, or with a `class_name` answers for that class: no labels means no.

    `withdraw` takes back an image's latest label, and `remove` says that a row has left its file.
    `rename` gives `class_name` the one name in `labels`, and `merge` does so where that is a class already.
    `drop` and `restore` are about `class_name` too.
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
    is_asked: bool = False  # whether fuzzydist chose the image for this answer, and so without knowing it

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
        self.merged: set[str] = set()  # those earlier names that meant only a part of their present class
        self.dropped: set[str] = set()
        self.withdrawn_files: set[str] = set()
        self.withdrawn_at: dict[str, str] = {}  # by digest
        self._said: dict[str, list[Entry]] = {}  # by digest, the labels that stand. A later one wins.
        self._withdrawn_labels: dict[str, set[str]] = defaultdict(set)  # by digest
        # By digest: the parts of merged classes that the image does not show, each with the file that said so.
        self._denied_parts: dict[str, dict[str, str | None]] = defaultdict(dict)
        # By file: the labels that its rows have withdrawn, each with its place among those of its image.
        self._withdrawn_by: dict[str | None, list[tuple[int, Entry]]] = defaultdict(list)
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

    def latest_by_people(self, digest: str) -> list[Entry]:
        """Return all that people have said of an image since a file last labelled it."""
        return [*takewhile(lambda each: each.by == "person", reversed(self._said.get(digest, [])))][::-1]

    def verdict(self, digest: str, otherwise: frozenset[str] | None = None) -> Verdict:
        """`otherwise` are the labels that the image has from its source or the teacher, as those write them."""
        denied = (part for part, file in self._denied_parts.get(digest, {}).items() if file not in self.withdrawn_files)
        left = self.names((otherwise or frozenset()).difference(denied))
        verdict = Verdict(left, is_complete=bool(left) or otherwise == frozenset())
        for entry in self._said.get(digest, ()):
            if entry.class_name is None:
                verdict = Verdict(entry.labels, is_complete=True)
            else:
                verdict = verdict.with_answer(entry.class_name, bool(entry.labels))
        return verdict

    def stands(self, file: str, digest: str) -> bool:
        """Whether the file has said something of the image that has not been withdrawn."""
        return any(entry.file == file for entry in self._said.get(digest, ()))

    def denies_a_part(self, entry: Entry) -> bool:
        """Whether it is a no about a class that has been merged into another. That only takes a folder's label away."""
        return entry.class_name in self.merged and not entry.labels

    def taught_on_page(self) -> set[str]:
        """Return the classes of which the served page has said something that stands."""
        entries = (entry for key in self._said for entry in self.standing(key) if entry.file is None)
        return {name for entry in entries for name in (*entry.labels, entry.class_name) if name}

    def count_answers(self) -> int:
        return sum(entry.class_name is not None for entries in self._said.values() for entry in entries)

    def count_answers_about(self, digest: str, name: str) -> int:
        return sum(entry.class_name == name for entry in self._said.get(digest, ()))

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
            case "label" if self.denies_a_part(entry):
                self._note_row(entry)
                self._denied_parts[entry.digest][name] = entry.file
            case "label":
                self._label(entry, self._note_row(entry))
            case "withdraw":
                self._note_row(entry)
                self._withdraw(entry)
            case "remove":
                self.rows[entry.file or ""].pop(entry.key, None)
                self._keep(entry.digest, self._without_row(entry))
            case "withdraw_file":
                self._withdraw_file(entry.file or "")
            case "rename":
                self._rename(name, *entry.labels)
            case "merge":
                self._merge(name, *entry.labels)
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
        """Take back a file's label if that is the latest, or else all that people have said since the last such."""
        time, entries = entry.corrected_at, self._said.get(entry.digest, [])
        if time and time <= self.withdrawn_at.get(entry.digest, ""):
            return
        if time:
            self.withdrawn_at[entry.digest] = time
        if time and any((each.corrected_at or "") > time for each in entries):  # it comes from an old download
            self._take_back(entry.digest, [each for each in entries if (each.corrected_at or "~") <= time])
        elif entries:
            latest = self.latest_by_people(entry.digest)[::-1] or entries[-1:]
            self._withdrawn_by[entry.file] += [(len(entries) - len(latest), each) for each in latest]
            self._take_back(entry.digest, latest)
        else:
            self.taught.pop(entry.digest, None)

    def _withdraw_file(self, file: str) -> None:
        self.withdrawn_files.add(file)
        for place, entry in self._withdrawn_by.pop(file, ()):
            if entry.file not in self.withdrawn_files:
                self._said.setdefault(entry.digest, []).insert(place, self._with_present_names(entry))
        for digest, entries in list(self._said.items()):
            self._take_back(digest, [each for each in entries if each.file == file])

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
        self.renamed.pop(new, None)  # if it is `old` too, it only stops standing for another class
        self.merged.discard(new)
        self.dropped = {self.name(name) for name in self.dropped}
        for entries in self._said.values():
            entries[:] = map(self._with_present_names, entries)

    def _merge(self, old: str, new: str) -> None:
        """A no holds for the merged class only if both were denied: "not a lime" does not deny a lemon."""
        for digest, entries in list(self._said.items()):
            verdict = self.verdict(digest)
            if verdict.labels.isdisjoint((old, new)) and verdict.decides(old) and verdict.decides(new):
                continue
            for part in {old, new} & (verdict.answered - verdict.labels):
                file = next(entry.file for entry in reversed(entries) if entry.class_name == part)
                self._denied_parts[digest] |= dict.fromkeys(self._written_names(part), file)
                self._keep(digest, entries := list(_without_class(entries, part)))
        self.merged.update(self._written_names(old))
        self.dropped.discard(old)
        self._rename(old, new)

    def _written_names(self, name: str) -> list[str]:
        return [name, *(written for written, now in self.renamed.items() if now == name)]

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
        if is_repeat and any(_corrects(later, entry) for later in entries[place:]):
            return place  # a copy of a label that has been corrected since
    return len(entries)


def _corrects(later: Entry, entry: Entry) -> bool:
    """One answer without a time does not correct another for good: a person may change their mind again."""
    return bool(later.corrected_at) or (entry.by, later.by) == ("file", "person")


def _without_class(entries: list[Entry], name: str) -> Iterator[Entry]:
    """Yield what the entries say of the other classes."""
    for entry in entries:
        if entry.class_name != name and entry.labels != {name}:
            yield replace(entry, labels=entry.labels - {name})
