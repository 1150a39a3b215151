"""The listed images that wait for a worker. They are kept on disk, so that the listing can run ahead."""

import os
import pickle
from collections import deque
from typing import IO

import pyarrow as pa

from fuzzydist.tables.revise import copy_rows


class Backlog:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = 0
        self._head: deque[pa.Table] = deque()
        self._rows = 0

    def __len__(self) -> int:
        return self._rows

    def add(self, images: pa.Table) -> None:
        self._file.seek(0, os.SEEK_END)
        pickle.dump(images, self._file)
        self._rows += len(images)

    def put_back(self, images: pa.Table) -> None:
        self._head.appendleft(images)
        self._rows += len(images)

    def take(self, count: int) -> pa.Table:
        count = min(count, self._rows)
        while sum(map(len, self._head)) < count:
            self._file.seek(self._position)
            self._head.append(pickle.load(self._file))
            self._position = self._file.tell()
        images = pa.concat_tables(self._head)
        self._head = deque([images.slice(count)])
        self._rows -= count
        return copy_rows(images, 0, count)
