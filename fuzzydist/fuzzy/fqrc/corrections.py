"""A user's corrections hold for the corrected image and its near copies, whatever the rest of the class says.

Weighing them heavily in the regression would do that too, but bends it for every other image.
"""

from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import Arrays, FloatArray, IntArray
from fuzzydist.fuzzy.space import STEPS, Anchors

FARTHEST = 0.25  # squared, in spreads: the reach of a correction with no other example about
SAME = 16 / STEPS**2  # squared distances below this are rounding


def fit_corrections(points: FloatArray, rows: IntArray, shifts: FloatArray) -> Arrays:
    """Let each of the `rows` of the examples' points move its attributes by its row of `shifts`.

    It reaches half of the way to the nearest other example, so that no two overlap.
    """
    needed = np.flatnonzero(shifts.any(axis=1))
    needed = needed[np.sort(np.unique(points[rows[needed]], axis=0, return_index=True)[1])]
    centres = points[rows[needed]]
    distances = Anchors(points).squared_distances(centres)
    reaches = np.min(distances / 4, axis=1, where=distances > SAME, initial=FARTHEST)
    return {
        "corrections.points": centres.astype(np.int16),
        "corrections.reaches": reaches,
        "corrections.shifts": shifts[needed],
    }


class Corrections:
    """Those of any number of classes."""

    def __init__(self, classes: Sequence[Arrays]) -> None:
        points, self.reaches, self.shifts = (
            np.concatenate([arrays[f"corrections.{key}"] for arrays in classes]).astype(np.float32)
            for key in ("points", "reaches", "shifts")
        )
        self.points = Anchors(points)
        sizes = [len(arrays["corrections.points"]) for arrays in classes]
        self.owners = np.repeat(np.arange(len(classes)), sizes)

    def apply(self, points: FloatArray, values: FloatArray) -> None:
        """Shift the (images, classes, attributes) values in place: fully near a correction, then fading."""
        if len(self.points):
            pulls = np.minimum(2 - 2 * self.points.squared_distances(points) / self.reaches, 1)
            images, near = np.nonzero(pulls > 0)
            np.add.at(values, (images, self.owners[near]), pulls[images, near, None] * self.shifts[near])
