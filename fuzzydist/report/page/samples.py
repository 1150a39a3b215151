"""Sampling a stream of rows: a few rows from each of many buckets, in bounded memory."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from fuzzydist.fuzzy.features import FloatArray, IntArray

T = TypeVar("T")


class BucketSamples:
    """Counts each bucket's rows, and keeps the rows with the smallest sort keys, in whatever order they arrive."""

    def __init__(self, depth: int, capacity: int = 100_000) -> None:
        self.capacity = capacity  # rows kept in all
        self.depth = depth  # rows kept per bucket; it shrinks when the buckets are many
        self.counts: Counter[int] = Counter()
        self._parts = [np.zeros((3, 0))]  # bucket, sort key and row number; a float64 holds each exactly
        self._untrimmed = 0

    def add(self, buckets: IntArray, sort_keys: FloatArray, rows: IntArray) -> None:
        distinct, counts = np.unique(buckets, return_counts=True)
        self.counts.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        self._parts.append(np.array([buckets, sort_keys, rows], np.float64))
        self._untrimmed += len(rows)
        if self._untrimmed > self.capacity:
            self._trim()

    def rows(self) -> dict[int, list[int]]:
        """Return each bucket's rows by rising sort key, the fullest bucket first."""
        self._trim()
        kept: dict[int, list[int]] = {bucket: [] for bucket, _ in self.counts.most_common()}
        for bucket, row in self._parts[0][[0, 2]].T.astype(np.int64).tolist():
            kept[bucket].append(row)
        return kept

    def _trim(self) -> None:
        entries = np.concatenate(self._parts, axis=1)
        entries = entries[:, np.lexsort((entries[1], entries[0]))]
        ranks = np.arange(entries.shape[1]) - np.searchsorted(entries[0], entries[0])
        if len(ranks) > self.capacity:
            self.depth = min(self.depth, max(int(np.partition(ranks, self.capacity)[self.capacity]), 1))
        self._parts, self._untrimmed = [entries[:, ranks < self.depth]], 0


def round_robin(lists: Iterable[Sequence[T]]) -> Iterator[T]:
    """Yield the first item of each list, then the second of each, and so on."""
    return (item for turn in itertools.zip_longest(*lists) for item in turn if item is not None)
