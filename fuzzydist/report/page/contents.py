"""Which images a page of results shows, and in which of its sections."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fuzzydist.fuzzy.groups import MAX_GROUPED_IMAGES, find_groups, has_doubtful_neighbours
from fuzzydist.report.page.samples import round_robin
from fuzzydist.report.page.scan import DOUBTFUL, SURE, UNKNOWN, ResultScan, Row
from fuzzydist.report.page.thumbnails import DescribedThumbnails
from fuzzydist.report.page.training.checked import CheckedExamples, Suspect, index_rows
from fuzzydist.report.page.training.labels import TrainingLabels, read_training_labels
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import Json

MOST_OVERLAPS = 1000  # pairs of classes; each class's most frequent pair is listed besides
MOST_CELLS = 1000  # of the confusion matrix
# Each section's share of the page's images. The galleries get what the others leave.
_SUSPECTS, _CORRECTED, _GROUPS, _UNSURE, _CLOSE, _OVERLAPS = 0.1, 0.05, 0.3, 0.1, 0.03, 0.08
_MISTAKES, _WRONG_AND_MISSED, _HITS = 0.1, 0.08, 0.03

Groups = list[list[int]]  # of row numbers


@dataclass(frozen=True)
class ShownExamples:
    checked: CheckedExamples | None = None
    suspected: int = 0  # among the checked
    suspects: dict[str, Suspect] = field(default_factory=dict)  # those shown, by `uri`
    rows: dict[str, pa.Table] = field(
        default_factory=dict
    )  # by `uri`, their index rows and then the latest corrections'


@dataclass(frozen=True)
class Contents:
    """Each gallery in `sections` has its `count` in the whole table, and its `images` as positions in `uris`.

    The page itself finds the images of a class or a pair of classes, and a class's wrong tags and misses.
    """

    uris: list[str]  # every image shown: the results, then the suspect and the corrected examples
    rows: dict[str, Row]  # the results shown, by `uri`
    examples: ShownExamples
    training: TrainingLabels
    sections: Json


def choose_contents(scan: ResultScan, thumbnails: DescribedThumbnails, images: int) -> Contents:
    training = read_training_labels(thumbnails.provenance)
    examples = _choose_examples(thumbnails.provenance, training, images)
    fits = scan.scored <= images - len(examples.suspects)  # a table that fits is shown whole, before any correction
    room = images - len(examples.suspects if fits else examples.rows)
    groups, sizes = _groups(scan, thumbnails, room if fits else int(images * _GROUPS))
    unsure, close = scan.unsure.rows(), scan.close.rows().get(0, [])
    overlaps = _listed_overlaps(scan)
    cells = dict(itertools.islice(scan.confusion.rows().items(), MOST_CELLS if scan.has_truth else 0))
    hits = {cell: numbers for cell, numbers in cells.items() if operator.eq(*scan.pair(cell))}
    wrong_and_missed = [*scan.wrong_tags.rows().values(), *scan.misses.rows().values()] if scan.has_truth else []
    shown: set[int] = set()
    for lists, share in (
        (groups, 1 if fits else _GROUPS),
        (unsure.values(), _UNSURE),
        ([close], _CLOSE),
        (overlaps.values(), _OVERLAPS),
        ((numbers for cell, numbers in cells.items() if cell not in hits), _MISTAKES),
        (wrong_and_missed, _WRONG_AND_MISSED),
        (hits.values(), _HITS),
        (scan.galleries.rows().values(), 1),
    ):
        _take(shown, lists, min(int(images * share), room - len(shown)))

    rows = scan.read(shown)
    shown_rows = {rows[number]["uri"]: rows[number] for number in sorted(shown)}
    uris = list(dict.fromkeys([*shown_rows, *examples.rows]))[:images]
    positions = {uri: position for position, uri in enumerate(uris)}

    def gallery(count: int, numbers: list[int], **more: object) -> Json:
        return {"count": count, "images": [positions[rows[n]["uri"]] for n in numbers if n in shown]} | more

    sections = {
        "overlaps": [{"names": scan.pair(key), "count": scan.overlaps.counts[key]} for key in overlaps],
        "pairCount": len(scan.overlaps.counts),
        "pairsPerClass": list(Counter(name for key in scan.overlaps.counts for name in scan.pair(key)).items()),
        "groups": [gallery(sizes[place], group) for place, group in enumerate(groups) if not shown.isdisjoint(group)],
        "unsure": [gallery(scan.unsure.counts[key], each, name=scan.names[key]) for key, each in unsure.items()],
        "close": gallery(scan.close.counts[0], close),
        "cells": [gallery(scan.confusion.counts[key], each, names=scan.pair(key)) for key, each in cells.items()],
        "cellCount": len(scan.confusion.counts),
        "suspects": {"count": examples.suspected, "images": [positions[uri] for uri in examples.suspects]},
    }
    return Contents(uris, shown_rows, examples, training, sections)


def _choose_examples(provenance: Provenance, training: TrainingLabels, images: int) -> ShownExamples:
    model, examples = provenance.model, training.examples
    if model and len(examples) > 1:
        with provenance.noting_failure("The training examples are neither checked nor shown"):
            checked = CheckedExamples(model, list(examples.values()))
            suspected = checked.suspects(training.times)
            suspects = suspected[: int(images * _SUSPECTS)]
            corrected = [examples[key] for key in training.times if key in examples][: int(images * _CORRECTED)]
            rows = index_rows(model, [*(each.example for each in suspects), *corrected])
            uris = [row["uri"][0].as_py() for row in rows]
            by_uri = dict(zip(uris[: len(suspects)], suspects, strict=True))
            return ShownExamples(checked, len(suspected), by_uri, dict(zip(uris, rows, strict=True)))
    return ShownExamples()


def _take(shown: set[int], lists: Iterable[list[int]], count: int) -> None:
    """Show up to `count` more rows, taking from the lists in turn."""
    shown.update(itertools.islice((row for row in round_robin(lists) if row not in shown), count))


def _listed_overlaps(scan: ResultScan) -> dict[int, list[int]]:
    listed: dict[int, list[int]] = {}
    named: set[str | None] = set()
    for place, (key, rows) in enumerate(scan.overlaps.rows().items()):
        if place < MOST_OVERLAPS or not named.issuperset(scan.pair(key)):
            listed[key] = rows
            named.update(scan.pair(key))
    return listed


def _groups(scan: ResultScan, thumbnails: DescribedThumbnails, room: int) -> tuple[Groups, list[int]]:
    """Group a sample of the unknown and doubtful rows and their look-alikes. Rows without a vector are the last group.

    Return the groups, and how many rows of the whole table each stands for.
    """
    buckets, provenance = scan.certainty.rows(), thumbnails.provenance
    weak = list(round_robin(buckets.get(bucket, []) for bucket in (UNKNOWN, DOUBTFUL)))
    sure = buckets.get(SURE, []) if weak else []
    if provenance.index:
        weak, sure = weak[:MAX_GROUPED_IMAGES], sure[:MAX_GROUPED_IMAGES]
    elif scan.scored > room:  # without an index, grouping reads each image, so group only as many as are shown
        weak, sure = weak[:room], []
    rows = scan.read_keys(weak + sure)
    stored = provenance.index_rows({row["uri"]: row["version"] for row in rows.values()}, ["vector"])
    if provenance.index is None:
        thumbnails.load(row["uri"] for row in rows.values())
        stored = thumbnails.rows
    with_vector = np.array([number for number in weak + sure if rows[number]["uri"] in stored], np.int64)
    vectors = np.array([stored[rows[number]["uri"]]["vector"][0].values.to_numpy() for number in with_vector])
    doubtful, sure_count = np.isin(with_vector, weak), scan.certainty.counts[SURE]
    weights = np.where(doubtful, (scan.scored - sure_count) / max(len(weak), 1), sure_count / max(len(sure), 1))
    candidates = np.flatnonzero(doubtful | has_doubtful_neighbours(vectors, doubtful, weights))
    clusters = [candidates[group] for group in find_groups(vectors[candidates])]
    groups = [with_vector[cluster].tolist() for cluster in clusters]
    sizes = [round(weights[cluster].sum()) for cluster in clusters]
    if rest := [number for number in weak if rows[number]["uri"] not in stored]:
        note = f"The last group holds {len(rest):,} images without descriptors. They need not be alike."
        provenance.notes.append(note)
        groups.append(rest)
        sizes.append(round(len(rest) * (scan.scored - sure_count) / len(weak)))
    return groups, sizes
