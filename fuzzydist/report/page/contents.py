"""Which images a page shows, and in which of its sections."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.groups import GROUPED, find_groups, look_alikes
from fuzzydist.report.page.origin import Origin
from fuzzydist.report.page.samples import in_turns
from fuzzydist.report.page.survey import DOUBTFUL, SURE, UNKNOWN, Row, Survey
from fuzzydist.report.page.thumbnails import Thumbnails
from fuzzydist.report.page.training_labels import TrainingLabels, review_training_labels
from fuzzydist.report.reasons import Data

MOST_OVERLAPS = 24
MOST_CELLS = 1000
# Each section's share of the page's images. The galleries get what the others leave.
_SUSPECTS, _GROUPS, _CLOSE, _OVERLAPS, _MISTAKES, _HITS = 0.1, 0.3, 0.08, 0.08, 0.14, 0.05


@dataclass(frozen=True)
class Contents:
    """In each section, a part has its `count` in the whole table and the keys of the `images` shown."""

    rows: dict[str, Row]  # the result rows shown, by key
    training: TrainingLabels
    sections: Data


def choose_contents(survey: Survey, origin: Origin, thumbnails: Thumbnails, images: int) -> Contents:
    training = review_training_labels(origin, int(images * _SUSPECTS))
    shown: set[int] = set()

    def take(lists: Iterable[list[int]], count: float) -> None:
        shown.update(list(itertools.islice((row for row in in_turns(lists) if row not in shown), int(count))))

    room = images - len(training.suspects)
    for_groups = room if survey.scored <= room else int(images * _GROUPS)  # a table that fits is shown whole
    groups, sizes = _groups(survey, origin, thumbnails, for_groups)
    take(groups, for_groups)
    close = survey.close.rows().get(0, [])
    take([close], min(images * _CLOSE, room - len(shown)))
    overlaps = dict(itertools.islice(survey.overlaps.rows().items(), MOST_OVERLAPS))
    take(overlaps.values(), min(images * _OVERLAPS, room - len(shown)))
    cells = dict(itertools.islice(survey.confusion.rows().items(), MOST_CELLS if survey.has_truth else 0))
    for share, distinct in ((_MISTAKES, 2), (_HITS, 1)):
        own = (rows for cell, rows in cells.items() if len(set(survey.pair(cell))) == distinct)
        take(own, min(images * share, room - len(shown)))
    galleries = survey.galleries.rows()
    take(galleries.values(), room - len(shown))

    failures = survey.failures.rows()
    rows = survey.read(itertools.chain(shown, *failures.values()))

    def part(count: int, numbers: list[int], **more: object) -> Data:
        return {"count": count, "images": [rows[number]["uri"] for number in numbers if number in shown]} | more

    tagged = {survey.names[number]: part(survey.galleries.counts[number], own) for number, own in galleries.items()}
    classes: list[Data] = [tagged.get(name, part(0, [])) | {"name": name} for name in sorted(survey.classes)]
    sections = {
        "classes": sorted(classes, key=lambda each: -each["count"]),
        "overlaps": [part(survey.overlaps.counts[key], own, names=survey.pair(key)) for key, own in overlaps.items()],
        "groups": [part(sizes[place], group) for place, group in enumerate(groups) if not shown.isdisjoint(group)],
        "close": part(survey.close.counts[0], close),
        "cells": [part(survey.confusion.counts[key], own, names=survey.pair(key)) for key, own in cells.items()],
        "failures": [
            {
                "kind": survey.error_kinds[kind],
                "count": survey.failures.counts[kind],
                "examples": sorted([rows[number]["uri"], rows[number]["error"][:300]] for number in own),
            }
            for kind, own in failures.items()
        ],
    }
    return Contents({rows[number]["uri"]: rows[number] for number in sorted(shown)}, training, sections)


def _groups(survey: Survey, origin: Origin, thumbnails: Thumbnails, room: int) -> tuple[list[list[int]], list[int]]:
    """Group a sample of the unknown and doubtful rows and their look-alikes. Rows without a vector come last.

    Return the groups, and how many rows of the whole table each stands for.
    """
    buckets = survey.sureness.rows()
    unsure = list(in_turns(buckets.get(bucket, []) for bucket in (UNKNOWN, DOUBTFUL)))
    sure = buckets.get(SURE, []) if unsure else []
    if origin.index:
        unsure, sure = unsure[:GROUPED], sure[:GROUPED]
    elif survey.scored > room:  # an image must be read to be grouped, so no more are grouped than are shown
        unsure, sure = unsure[:room], []
    rows = survey.read(unsure + sure)
    stored = origin.stored({row["uri"]: row["version"] for row in rows.values()}, ["vector"])
    if origin.index is None:
        thumbnails.load(row["uri"] for row in rows.values())
        stored = thumbnails.rows
    placed = np.array([number for number in unsure + sure if rows[number]["uri"] in stored], np.int64)
    vectors = np.array([stored[rows[number]["uri"]]["vector"][0].values.to_numpy() for number in placed])
    doubtful, sure_count = np.isin(placed, unsure), survey.sureness.counts[SURE]
    weights = np.where(doubtful, (survey.scored - sure_count) / max(len(unsure), 1), sure_count / max(len(sure), 1))
    pool = np.flatnonzero(doubtful | look_alikes(vectors, doubtful, weights))
    found = [pool[group] for group in find_groups(vectors[pool])]
    groups, sizes = [placed[group].tolist() for group in found], [round(weights[group].sum()) for group in found]
    if rest := [number for number in unsure if rows[number]["uri"] not in stored]:
        origin.notes.append(f"The last group holds {len(rest):,} images without descriptors. They need not be alike.")
        groups.append(rest)
        sizes.append(round(len(rest) * (survey.scored - sure_count) / len(unsure)))
    return groups, sizes
