"""What differs between two versions of a model, in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from fuzzydist.models.model import Model
from fuzzydist.summary import abridged

_NAMED = 8


def common_names(before: Model, after: Model) -> dict[str, str]:
    """Return the latest name of each class that either version has renamed. After a rollback, that is `before`."""
    undone = {old: new for old, new in before.renamed.items() if new not in {*after.renamed, *after.classes}}
    return undone | after.renamed


def model_changes(before: Model, after: Model) -> list[str]:
    renamed = common_names(before, after)
    old, new = ({renamed.get(name, name): name for name in each.classes} for each in (before, after))
    kept = sorted(old.keys() & new.keys())
    if before.renamed != after.renamed:
        names = [
            f"{name} to {new[now]}"
            for name in before.classes
            if (now := renamed.get(name, name)) in new and name != new[now]
        ]
    else:
        names = []
    thresholds = [
        (name, *(_threshold(model, own[name]) for model, own in ((before, old), (after, new)))) for name in kept
    ]
    options = asdict(before.options) | asdict(before.ranking), asdict(after.options) | asdict(after.ranking)
    lists = {
        "added": [new[name] for name in sorted(new.keys() - old.keys())],
        "dropped": [old[name] for name in sorted(old.keys() - new.keys())],
        "renamed": names,
        "examples of": list(_example_changes(before, after, renamed, {name: (old[name], new[name]) for name in kept})),
        "retrained": [new[name] for name in kept if before.classes[old[name]].file != after.classes[new[name]].file],
        "threshold of": [f"{new[name]} {was} to {now}" for name, was, now in thresholds if was != now],
        "option": [f"{key} {was} to {now}" for key, was in options[0].items() if was != (now := options[1][key])],
        "recipe": [f"{before.recipe.told_from(after.recipe)} to {after.recipe.told_from(before.recipe)}"]
        if before.recipe != after.recipe
        else [],
    }
    changes = [f"{what} {abridged(items, _NAMED)}" for what, items in lists.items() if items]
    if (before.background and before.background.file) != (after.background and after.background.file):
        changes.append("another background" if after.background else "no background")
    return [*changes, "other labels by people or files"] if before.verdicts != after.verdicts else changes


def _threshold(model: Model, name: str) -> str:
    return f"{model.thresholds[name].score:.4g}" if name in model.thresholds else "default"


def _example_changes(
    before: Model, after: Model, renamed: Mapping[str, str], classes: Mapping[str, tuple[str, str]]
) -> Iterator[str]:
    """`classes` has each class's name in the two versions. A model that does not list its examples has their count."""
    are_listed = before.examples and after.examples and before.examples != after.examples
    earlier, later = (_members(model, renamed) if are_listed else {} for model in (before, after))
    for name, (old, new) in classes.items():
        if are_listed:
            gained, lost = len(later[name] - earlier[name]), len(earlier[name] - later[name])
        else:
            growth = after.classes[new].examples - before.classes[old].examples
            gained, lost = max(growth, 0), max(-growth, 0)
        if gained or lost:
            yield " ".join([new, *([f"+{gained:,}"] if gained else []), *([f"-{lost:,}"] if lost else [])])


def _members(model: Model, renamed: Mapping[str, str]) -> dict[str, set[str]]:
    members = defaultdict(set)
    for key, verdict in model.read_examples().items():
        for name in verdict.labels:
            members[renamed.get(name, name)].add(key)
    return members
