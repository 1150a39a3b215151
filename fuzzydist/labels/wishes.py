"""Turning --rename, --drop and --restore into entries of the log. Only news is added."""

import logging
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.labels.log import Action, Entry, LabelLog
from fuzzydist.option_kinds import split_names
from fuzzydist.options import TrainingOptions

log = logging.getLogger(__name__)


def import_wishes(
    label_log: LabelLog, asked: TrainingOptions, known: Collection[str], classes: Collection[str]
) -> None:
    """Add the renames, drops and restorations that are news.

    `known` has every class and label, as now named. A rename to one of the `classes` is a merge.
    """
    known = {*known, *label_log.dropped}
    _import_renames(label_log, asked, known, set(classes))
    _import_drops(label_log, asked, sorted(set(map(label_log.name, known))))


def _import_renames(label_log: LabelLog, asked: TrainingOptions, known: Collection[str], classes: set[str]) -> None:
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


def _import_drops(label_log: LabelLog, asked: TrainingOptions, names: Sequence[str]) -> None:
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
