"""Which images a page shows, and in which of its sections."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fuzzydist.fuzzy.groups import MAX_GROUPED_IMAGES, find_groups, has_doubtful_neighbours
from fuzzydist.report.page.samples import BucketSamples, round_robin
from fuzzydist.report.page.scan import DOUBTFUL, SURE, UNKNOWN, ResultScan, Row
from fuzzydist.report.page.thumbnails import Thumbnails
from fuzzydist.report.page.training_labels import TrainingLabels, review_training_labels
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import Json

MOST_OVERLAPS = 24
MOST_CELLS = 1000  # of the confusion matrix
# Each section's share of the page's images. The galleries get what the others leave.
_SUSPECTS, _GROUPS, _CLOSE, _OVERLAPS, _MISTAKES, _HITS = 0.1, 0.3, 0.08, 0.08, 0.14, 0.05

Groups = list[list[int]]  # of row numbers


@dataclass(frozen=True)
class Contents:
    """Each gallery in `sections` has its `count` in the whole table, and its `images` as positions in `uris`."""

    uris: list[str]  # every image shown: the result rows, then the suspect training examples
    rows: dict[str, Row]  # the result rows shown, by `uri`
    training: TrainingLabels
    sections: Json


def choose_contents(scan: ResultScan, provenance: Provenance, thumbnails: Thumbnails, images: int) -> Contents:
    training = review_training_labels(provenance, int(images * _SUSPECTS))
    shown: set[int] = set()

    def take(lists: Iterable[list[int]], count: float) -> None:
        """Show up to `count` more rows, taking from the lists in turn."""
        shown.update(list(itertools.islice((row for row in round_robin(lists) if row not in shown), int(count))))

    room = images - len(training.suspects)
    for_groups = room if scan.scored <= room else int(images * _GROUPS)  # a table that fits is shown whole
    groups, sizes = _groups(scan, provenance, thumbnails, for_groups)
    take(groups, for_groups)
    close = scan.close.rows().get(0, [])
    take([close], min(images * _CLOSE, room - len(shown)))
    overlaps = dict(itertools.islice(scan.overlaps.rows().items(), MOST_OVERLAPS))
    take(overlaps.values(), min(images * _OVERLAPS, room - len(shown)))
    cells = dict(itertools.islice(scan.confusion.rows().items(), MOST_CELLS if scan.has_truth else 0))
    for share, distinct_names in ((_MISTAKES, 2), (_HITS, 1)):
        samples = (rows for cell, rows in cells.items() if len(set(scan.pair(cell))) == distinct_names)
        take(samples, min(images * share, room - len(shown)))
    galleries = scan.galleries.rows()
    take(galleries.values(), room - len(shown))

    failures = scan.failures.rows()
    rows = scan.read(itertools.chain(shown, *failures.values()))
    shown_rows = {rows[number]["uri"]: rows[number] for number in sorted(shown)}
    suspects = [suspect.uri for suspect in training.suspects]
    positions = {uri: position for position, uri in enumerate(dict.fromkeys([*shown_rows, *suspects]))}

    def gallery(count: int, numbers: list[int], **more: object) -> Json:
        return {"count": count, "images": [positions[rows[n]["uri"]] for n in numbers if n in shown]} | more

    def pair_galleries(samples: BucketSamples, buckets: dict[int, list[int]]) -> list[Json]:
        return [gallery(samples.counts[key], numbers, names=scan.pair(key)) for key, numbers in buckets.items()]

    tagged = {scan.names[key]: gallery(scan.galleries.counts[key], numbers) for key, numbers in galleries.items()}
    classes: list[Json] = [tagged.get(name, gallery(0, [])) | {"name": name} for name in sorted(scan.classes)]
    sections = {
        "classes": sorted(classes, key=lambda each: -each["count"]),
        "overlaps": pair_galleries(scan.overlaps, overlaps),
        "groups": [gallery(sizes[place], group) for place, group in enumerate(groups) if not shown.isdisjoint(group)],
        "close": gallery(scan.close.counts[0], close),
        "cells": pair_galleries(scan.confusion, cells),
        "suspects": {"count": training.suspected, "images": [positions[uri] for uri in suspects]},
        "failures": [
            {
                "kind": scan.error_kinds[kind],
                "count": scan.failures.counts[kind],
                "examples": sorted([rows[number]["uri"], rows[number]["error"][:300]] for number in numbers),
            }
            for kind, numbers in failures.items()
        ],
    }
    return Contents(list(positions), shown_rows, training, sections)


def _groups(scan: ResultScan, provenance: Provenance, thumbnails: Thumbnails, room: int) -> tuple[Groups, list[int]]:
    """Group a sample of the unknown and doubtful rows and their look-alikes. Rows without a vector are the last group.

    Return the groups, and how many rows of the whole table each stands for.
    """
    buckets = scan.certainty.rows()
    unsure = list(round_robin(buckets.get(bucket, []) for bucket in (UNKNOWN, DOUBTFUL)))
    sure = buckets.get(SURE, []) if unsure else []
    if provenance.index:
        unsure, sure = unsure[:MAX_GROUPED_IMAGES], sure[:MAX_GROUPED_IMAGES]
    elif scan.scored > room:  # without an index, grouping reads each image, so group only as many as are shown
        unsure, sure = unsure[:room], []
    rows = scan.read_keys(unsure + sure)
    stored = provenance.index_rows({row["uri"]: row["version"] for row in rows.values()}, ["vector"])
    if provenance.index is None:
        thumbnails.load(row["uri"] for row in rows.values())
        stored = thumbnails.rows
    with_vector = np.array([number for number in unsure + sure if rows[number]["uri"] in stored], np.int64)
    vectors = np.array([stored[rows[number]["uri"]]["vector"][0].values.to_numpy() for number in with_vector])
    doubtful, sure_count = np.isin(with_vector, unsure), scan.certainty.counts[SURE]
    weights = np.where(doubtful, (scan.scored - sure_count) / max(len(unsure), 1), sure_count / max(len(sure), 1))
    candidates = np.flatnonzero(doubtful | has_doubtful_neighbours(vectors, doubtful, weights))
    clusters = [candidates[group] for group in find_groups(vectors[candidates])]
    groups = [with_vector[cluster].tolist() for cluster in clusters]
    sizes = [round(weights[cluster].sum()) for cluster in clusters]
    if rest := [number for number in unsure if rows[number]["uri"] not in stored]:
        note = f"The last group holds {len(rest):,} images without descriptors. They need not be alike."
        provenance.notes.append(note)
        groups.append(rest)
        sizes.append(round(len(rest) * (scan.scored - sure_count) / len(unsure)))
    return groups, sizes
