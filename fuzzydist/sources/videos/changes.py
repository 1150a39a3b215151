"""Passing over the frames that are black, or that show the same as the last one that was kept."""

from collections.abc import Iterable, Iterator

import numpy as np

from fuzzydist.sources.videos.decoding import Frame

# Frames are compared in grey at this size, which averages out the noise of a sensor and of compression.
_WIDTH, _HEIGHT = 128, 72
BLACK = 20  # no pixel of a black frame is brighter
CHANGED_BY, CHANGED_PIXELS = 14, 8  # so an object that covers a thousandth of the frame is a change


def telling_times(frames: Iterable[Frame]) -> Iterator[float]:
    kept = None
    for time, frame in frames:
        grey = frame.to_ndarray(format="gray", width=_WIDTH, height=_HEIGHT, interpolation="AREA").astype(np.int16)
        if grey.max() > BLACK and (kept is None or (np.abs(grey - kept) > CHANGED_BY).sum() >= CHANGED_PIXELS):
            kept = grey
            yield time
