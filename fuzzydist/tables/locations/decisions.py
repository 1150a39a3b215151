"""What becomes of the rows whose images a listing lacks. These functions read and write nothing."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from fuzzydist.option_kinds import Limit, exceeds

_MOST_GONE, _ALWAYS_BELIEVED = "20%", 10  # without --max-gone

# new: the listing has just added or changed it. missing: the listing lacks it. gone: it is marked already.
State = Literal["present", "new", "missing", "gone", "retired"]


@dataclass(frozen=True, slots=True)
class Location:
    """One row of a table."""

    uri: str
    source: str
    state: State
    gone_at: datetime | None = None  # a missing image has one if its index has marked it
    earlier_uris: Sequence[str] | None = None
    shard: int | None = None


Copies = Sequence[Location]  # the rows of one picture, of which at least one is not listed


@dataclass(frozen=True, slots=True)
class Step:
    """One row's change. `moved` and `removed` both delete the row."""

    action: Literal["marked", "moved", "removed", "kept", "inherits"]
    row: Location
    earlier_uris: Sequence[str] | None = None


@dataclass(frozen=True)
class Census:
    """The table as the listing found it."""

    listed: Collection[str]  # the listed sources. A missing row of any other is of a source that has vanished.
    images: Mapping[str, int]  # by source, those that were not gone before
    occupied: Collection[str]  # the folders with a listed image at any depth

    @staticmethod
    def with_parents(folders: Iterable[str]) -> set[str]:
        return {each for folder in folders for each in _ancestors(f"{folder}/")}

    def emptied_folder(self, row: Location) -> str | None:
        """Return the topmost folder of its source, above this row, that has no image left."""
        inside = (folder for folder in _ancestors(row.uri) if f"{folder}/".startswith(f"{row.source}/"))
        return next((folder for folder in inside if folder not in self.occupied), None)


@dataclass(frozen=True)
class Unreachable:
    """The losses that look like a fault, such as a disk that is not mounted. They mark and delete nothing."""

    census: Census
    sources: Collection[str]  # that have lost too much, or have vanished
    emptied: Collection[str]  # folders that are still there
    folders: Mapping[str, Counter[str]]  # to tell the user: by source, the missing images of each folder

    @classmethod
    def find(
        cls, pictures: Iterable[Copies], census: Census, max_gone: Limit | None, is_a_folder: Callable[[str], bool]
    ) -> Self:
        moved, imageless = Counter[str](), set[str]()
        missing: dict[str, Counter[str]] = defaultdict(Counter)
        for row, successor in itertools.chain.from_iterable(map(_successors, pictures)):
            if row.state != "missing" or row.gone_at:
                continue
            if _has_just_moved(successor):
                moved[row.source] += 1
                continue
            if folder := census.emptied_folder(row):
                imageless.add(folder)
            missing[row.source][folder or row.uri.rpartition("/")[0] or row.source] += 1
        too_large = {
            source
            for source, lost in missing.items()
            if _is_too_large(lost.total(), census.images[source], max_gone)
            # A source that has vanished has moved here only if most of its images have.
            or (source not in census.listed and lost.total() >= moved[source])
        }
        accepts_all = str(max_gone).replace(" ", "") == "100%"
        emptied = set() if accepts_all else set(filter(is_a_folder, imageless))
        folders = {
            source: Counter({name: count for name, count in counts.items() if source in too_large or name in emptied})
            for source, counts in missing.items()
            if source in census.listed or moved[source]
        }
        return cls(census, too_large, emptied, {source: each for source, each in folders.items() if each})

    def holds(self, row: Location) -> bool:
        is_doubted = row.state == "missing" and not row.gone_at
        return is_doubted and (row.source in self.sources or self.census.emptied_folder(row) in self.emptied)

    @property
    def listed_folders(self) -> list[str]:
        """Those of the listed sources, with the largest loss first."""
        counts = sum((each for source, each in self.folders.items() if source in self.census.listed), Counter[str]())
        return [folder for folder, _ in counts.most_common()]


def steps(pictures: Iterable[Copies], unreachable: Unreachable, *, prune: bool) -> Iterator[Step]:
    """Decide each row. The paths of a row that is deleted pass to a row that still has its picture."""
    prune = prune and not unreachable.listed_folders
    for copies in pictures:
        inherited: dict[str, list[str]] = defaultdict(list)
        for row, successor in _successors(copies):
            has_moved = _has_just_moved(successor)
            if not has_moved and unreachable.holds(row):
                yield Step("kept", row)
            elif has_moved or prune or row.state == "retired":
                yield Step("moved" if has_moved else "removed", row)
                if successor:
                    inherited[successor.uri] += [*(row.earlier_uris or ()), row.uri]
            elif row.state == "missing":
                yield Step("marked", row)
        for row in copies:
            before = list(row.earlier_uris or ())
            if new := [uri for uri in dict.fromkeys(inherited[row.uri]) if uri not in (*before, row.uri)]:
                yield Step("inherits", row, before + new)


def _successors(copies: Copies) -> Iterator[tuple[Location, Location | None]]:
    """Pair each row that is not listed with a listed one, if there is any. Identical files keep their order."""
    listed = [row for row in copies if row.state == "new"] or [row for row in copies if row.state == "present"]
    absent = (row for row in copies if row.state not in ("new", "present"))
    return zip(absent, itertools.cycle([*listed] or [None]), strict=False)


def _has_just_moved(successor: Location | None) -> bool:
    """A copy that was there before does not show that. The original may have been deleted, or be out of reach."""
    return successor is not None and successor.state == "new"


def _is_too_large(lost: int, images: int, max_gone: Limit | None) -> bool:
    if max_gone is None:
        return lost > _ALWAYS_BELIEVED and exceeds(_MOST_GONE, lost, images)
    return exceeds(max_gone, lost, images)


def _ancestors(uri: str) -> Iterator[str]:
    """Yield the folders above a key, from the top."""
    return itertools.accumulate(uri.split("/")[:-1], lambda folder, name: f"{folder}/{name}")
