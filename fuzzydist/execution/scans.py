"""Reading whole indexes: on Ray if they are large or the user asks for it, and otherwise in this process."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from fuzzydist.execution.cluster import Cluster
from fuzzydist.options import ClusterOptions
from fuzzydist.tables.shards import Shard

T = TypeVar("T")
R = TypeVar("R")

LOCAL_SCAN_BYTES = 128 << 20  # scanning an index of up to this size takes less time than starting Ray


class ScanCluster(Cluster):
    def __init__(self, options: ClusterOptions, shards: Iterable[Shard]) -> None:
        super().__init__(options)
        is_asked_for = options.address or options.workers or os.environ.get("RAY_ADDRESS")
        self._uses_ray = bool(is_asked_for) or sum(shard.size for shard in shards) > LOCAL_SCAN_BYTES

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R]]:
        return super().map(function, items) if self._uses_ray else ((item, function(item)) for item in items)
