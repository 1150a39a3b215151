"""Turning label files and the user's wishes about classes into entries of the log. Only news is added."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from operator import attrgetter

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.labels.log import Action, Entry, LabelLog, RowKey
from fuzzydist.option_kinds import split_names
from fuzzydist.options import TrainingOptions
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


def import_wishes(
    label_log: LabelLog, asked: TrainingOptions, known: Collection[str], classes: Collection[str]
) -> None:
    """Add the renames, drops and restorations that are news.

    `known` has every class and label, as now named. A rename to one of the `classes` is a merge.
    """
    known, classes = {*known, *label_log.dropped}, set(classes)
    pairs = [_split_rename(pair, {*known, *label_log.renamed}) for pair in asked.rename or ()]
    # A nightly job goes on asking for what has been done.
    pairs = [(old, new) for old, new in pairs if old == new or label_log.renamed.get(old) != label_log.name(new)]
    if twice := {old for old, _ in pairs} & {new for old, new in pairs if old != new}:
        raise UsageError(f"--rename has {min(twice)!r} on both sides. Rename in two runs, by way of a free name.")
    for old, new in pairs:
        if old not in known and old not in label_log.renamed:
            raise FuzzydistError(f"There is no class {old!r} to rename. {nearest_name(old, sorted(known))}")
        if old != new and old in label_log.renamed:
            raise FuzzydistError(f"{old!r} is now called {label_log.name(old)!r}. Give that name to --rename.")
        if old != new and label_log.name(new) not in (old, new):
            raise FuzzydistError(
                f"{new!r} stands for {label_log.name(new)!r}. Give that name, or free it with --rename {new}={new}."
            )
        if old != new and new in label_log.dropped:
            raise FuzzydistError(f"{new!r} has been dropped. Choose another name, or first --restore it.")
        if old != new or old in label_log.renamed:
            action: Action = "merge" if new in classes and old != new else "rename"
            answers = label_log.count_answers()
            label_log.add([Entry(action, class_name=old, labels=frozenset([new]))])
            classes.add(new)
            if lost := answers - label_log.count_answers():
                log.warning(
                    "%d answers told %s from %s, or denied only one of them. They no longer count.", lost, old, new
                )
    names = sorted(set(map(label_log.name, known)))
    drop, restore = split_names(asked.drop, names), split_names(asked.restore, names)
    if both := set(drop) & set(restore):
        raise UsageError(f"{min(both)!r} cannot be dropped and restored at once. Leave it out of one.")
    for name in (*drop, *restore):
        if name in label_log.renamed:
            raise FuzzydistError(f"{name!r} is now called {label_log.name(name)!r}. Give that name.")
        # A nightly job goes on dropping a class that is long gone, so only a likely misspelling is refused.
        if name not in names and (name in restore or get_close_matches(name, names, cutoff=0.8)):
            verb = "restore" if name in restore else "drop"
            raise FuzzydistError(f"There is no class {name!r} to {verb}. {nearest_name(name, names)}")
    label_log.add(Entry("drop", class_name=name) for name in drop if name not in label_log.dropped)
    label_log.add(Entry("restore", class_name=name) for name in restore if name in label_log.dropped)


def _split_rename(pair: str, known: Collection[str]) -> tuple[str, str]:
    """A name may have an = of its own, so the pair is split where that leaves a known name on the left."""
    splits = [(pair[:place].strip(), pair[place + 1 :].strip()) for place, sign in enumerate(pair) if sign == "="]
    old, new = next((split for split in splits if split[0] in known), splits[0])
    if not new:
        raise UsageError(f"--rename takes OLD=NEW, found {pair!r}.")
    return old, new


def nearest_name(name: str, names: Sequence[str]) -> str:
    close = get_close_matches(name, names, 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(names[:10])}."


def import_teacher_labels(label_log: LabelLog, labels: Mapping[str, Collection[str]]) -> None:
    """Replace the teacher's labels, which are given by digest."""
    before = dict(label_log.taught)
    label_log.add(Entry("remove", "teacher", key) for key in before if key not in labels)
    news = (Entry("label", "teacher", key, frozenset(names)) for key, names in labels.items())
    label_log.add(
        entry for entry in news if entry.digest not in before or not before[entry.digest].says_the_same(entry)
    )
