"""Turning label files and the teacher's labels into entries of the log. Only news is added."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from fuzzydist.labels.log import Entry, LabelLog, RowKey
from fuzzydist.sources.labels.files import LabelRow
from fuzzydist.sources.listing import UnmatchedPaths

log = logging.getLogger(__name__)

_DETAILS = attrgetter("labels", "group", "corrected_at", "paths")


@dataclass(frozen=True)
class Pictures:
    """What the job's indexes know of the images that some rows name."""

    by_path: Mapping[str, str | None]  # the digest, or None for an image that cannot be read
    digests: Collection[str] = field(default_factory=set)  # those of the rows' own digests that are known
    where: str = "the index"
    vacated: Collection[str] = ()  # the paths whose pictures are no longer there
    # The paths that hold another picture than their row's, which is in no index. Each says whether it is an example.
    replaced: Mapping[str, bool] = field(default_factory=dict)


FindPictures = Callable[[Sequence[LabelRow]], Pictures]


def import_files(label_log: LabelLog, files: Mapping[str, Sequence[LabelRow]], find: FindPictures) -> None:
    """Add what these files say that they did not say when they were last given. A later file wins."""
    names = list(files)
    for number, (file, rows) in enumerate(files.items()):
        before, later = dict(label_log.rows.get(file, {})), names[number + 1 :]
        now = _entries(file, rows, label_log, find)
        news = [entry for key, entry in now.items() if key not in before or _DETAILS(before[key]) != _DETAILS(entry)]
        # Whatever the rows' order, answers come after the whole set, and a yes wins where two names mean one class.
        news.sort(key=lambda entry: (bool(entry.class_name), bool(entry.class_name and entry.labels)))
        for place, entry in enumerate(news if later else ()):
            if any(each.file in later for each in label_log.standing(entry.digest)):
                news[place] = replace(entry, is_overruled=True)
        removed = [
            each for key, each in before.items() if key not in now and (each.by, each.action) == ("file", "label")
        ]
        label_log.add([*(replace(entry, action="remove") for entry in removed), *news])
        named = {row.path for row in rows} if removed else set()
        if count := sum(named.isdisjoint(entry.paths) for entry in removed):
            log.warning("%s no longer names %d images, so its labels of those no longer count.", file, count)
        if file in label_log.withdrawn_files:
            log.warning("%s was withdrawn, so only new rows count. To import it whole, give it another name.", file)
        _warn_of_idle_rows(label_log, file, [each for each in news if each.action == "label" and not each.is_overruled])


def _warn_of_idle_rows(label_log: LabelLog, file: str, news: Sequence[Entry]) -> None:
    if parts := [each.class_name for each in news if label_log.denies_a_part(each)]:
        text = "%d answers in %s deny only a part of a merged class, such as %s, and so do not deny that class."
        log.warning(text, len(parts), file, parts[0])
    if stale := [each for each in news if not (label_log.denies_a_part(each) or _holds(label_log, each))]:
        text = "%d labels in %s, such as that of %s, have been corrected or withdrawn since, and change nothing."
        log.warning(text, len(stale), file, stale[0].paths[0])


def _entries(file: str, rows: Sequence[LabelRow], label_log: LabelLog, find: FindPictures) -> dict[RowKey, Entry]:
    """A row that has not changed is about the picture that it was about before, whatever its path holds now.

    Only an example that was edited in place takes its row with it, as it would take its folder's label.
    """
    earlier: dict[str, list[Entry]] = defaultdict(list)
    for entry in label_log.rows.get(file, {}).values():
        for path in entry.paths:
            earlier[path].append(entry)
    as_before = [next((each.digest for each in earlier.get(row.path, ()) if _fits(row, each)), None) for row in rows]
    pictures = find([replace(row, digest=key) if key else row for row, key in zip(rows, as_before, strict=True)])
    paths_of, left_behind = defaultdict[str | None, set[str]](set), list[str]()
    for number, (row, digest) in enumerate(zip(rows, as_before, strict=True)):
        if digest is None:
            paths_of[row.digest].add(row.path)
        elif row.path in pictures.replaced and not (row.digest or row.corrected_at) and label_log.stands(file, digest):
            if pictures.replaced[row.path]:
                as_before[number] = pictures.by_path[row.path]
            else:
                left_behind.append(row.path)
    if left_behind:
        text = "%d images in %s, such as %s, are other pictures now. To label those too, give the file another name."
        log.warning(text, len(left_behind), file, left_behind[0])
    entries, at_old_paths, unmatched, unreadable = dict[RowKey, Entry](), dict[RowKey, Entry](), list[str](), 0
    for row, digest in zip(rows, as_before, strict=True):
        # Rows with several paths and one digest were copied by hand, or name identical files. So their paths decide.
        is_known = row.digest in pictures.digests or row.digest in label_log.images
        digest = digest or (row.digest if is_known and len(paths_of[row.digest]) == 1 else None)
        if digest is None and row.path in pictures.by_path:
            unreadable += (digest := pictures.by_path[row.path]) is None
        elif digest is None and row.path in earlier:  # its picture is in no index any more
            digest = earlier[row.path][-1].digest
        elif digest is None:
            unmatched += [] if row.is_withdrawal else [row.path]
        if digest:
            entry, is_there = _entry(file, row, digest), pictures.by_path.get(row.path) == digest
            found = entries if is_there and row.path not in pictures.vacated else at_old_paths
            found[entry.key] = _joined(found[entry.key], entry) if entry.key in found else entry
    UnmatchedPaths.of(unmatched).report(len(rows), file, pictures.where, refuse_all=not earlier)
    if unreadable:
        log.warning("%d images in %s could not be read, and get no label. `status` says why.", unreadable, file)
    return at_old_paths | entries  # what is said of an image's present path wins


def _entry(file: str, row: LabelRow, digest: str) -> Entry:
    return Entry(
        "withdraw" if row.is_withdrawal else "label",
        "person" if row.corrected_at or row.class_name or row.is_withdrawal else "file",
        digest,
        frozenset() if row.is_withdrawal else row.labels,
        row.class_name,
        row.group,
        row.corrected_at,
        file,
        (row.path,),
        is_asked=row.is_asked,
    )


def _joined(first: Entry, second: Entry) -> Entry:
    """Identical files are one picture. The later correction counts, and on a tie all their labels do."""
    paths = tuple(sorted({*first.paths, *second.paths}))
    if first.corrected_at != second.corrected_at:
        return replace(max(first, second, key=lambda entry: entry.corrected_at or ""), paths=paths)
    group = min(filter(None, (first.group, second.group)), default=None)
    return replace(first, labels=first.labels | second.labels, group=group, paths=paths)


def _fits(row: LabelRow, entry: Entry) -> bool:
    if (row.class_name, row.is_withdrawal) != entry.key[1:] or row.digest not in (None, entry.digest):
        return False
    if len(entry.paths) > 1:  # it has the labels of all its rows
        return row.labels <= entry.labels
    return row.corrected_at == entry.corrected_at and (row.is_withdrawal or row.labels == entry.labels)


def _holds(label_log: LabelLog, entry: Entry) -> bool:
    verdict, labels = label_log.verdict(entry.digest), label_log.names(entry.labels)
    if entry.class_name is None:
        return verdict.is_complete and verdict.labels == labels
    name = label_log.name(entry.class_name)
    return verdict.decides(name) and (name in verdict.labels) == bool(labels)


def import_teacher_labels(label_log: LabelLog, labels: Mapping[str, Collection[str]]) -> None:
    """Replace the teacher's labels, which are given by digest."""
    before = dict(label_log.taught)
    label_log.add(Entry("remove", "teacher", key) for key in before if key not in labels)
    news = (Entry("label", "teacher", key, frozenset(names)) for key, names in labels.items())
    label_log.add(
        entry for entry in news if entry.digest not in before or not before[entry.digest].says_the_same(entry)
    )
