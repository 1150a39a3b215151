"""Choosing a few folders of a collection, so that a large one without annotations is not walked twice."""

from collections import deque
from collections.abc import Iterator

from fuzzydist.sources.annotations.files import Files, subfolders
from fuzzydist.sources.annotations.folder_names import holds_labels, is_layout, label_twins

_FOLDERS_TRIED, _SUBFOLDERS_FIRST = 16, 4


def folders_tried(location: str, files: Files) -> Iterator[str]:
    """The first subfolders of each folder are followed downwards. What is left goes to a spread of the others."""
    waiting = deque([location, *(twin for twin in label_twins(location) if files.entries(twin))])
    others = list[str]()
    for left in range(_FOLDERS_TRIED, 0, -1):
        if not (waiting or others):
            return
        if not waiting:
            waiting.extend(others[:: -max(len(others) // left, 1)])
            others.clear()
        yield (folder := waiting.popleft())
        inner = sorted(
            subfolders(files.entries(folder)), key=lambda name: (not holds_labels(name), not is_layout(name))
        )
        for name in inner[:_SUBFOLDERS_FIRST]:
            is_promising = any(map(holds_labels, f"{folder[len(location) :]}/{name}".split("/")))
            (waiting.appendleft if is_promising else waiting.append)(f"{folder}/{name}")
        others += [f"{folder}/{name}" for name in inner[_SUBFOLDERS_FIRST:]]
