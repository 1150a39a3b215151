"""A user's correction shifts the attributes of the corrected image and of its near copies, and of no other image.

A large weight in the regression would also fix those images, but would distort the fit for all others.
"""

from collections.abc import Sequence

import numpy as np

from fuzzydist.fuzzy.features import Arrays, FloatArray, IntArray
from fuzzydist.fuzzy.space import STEPS, Anchors

MAX_SQUARED_RADIUS = 0.25  # in squared spreads; it applies where no other example is near
ROUNDING_ERROR = 16 / STEPS**2  # two points with a smaller squared distance are the same point


def fit_corrections(points: FloatArray, rows: IntArray, shifts: FloatArray) -> Arrays:
    """Return the arrays that shift the attributes around `points[rows]` by the (rows, attributes) `shifts`.

    A correction's radius is half of the distance to the nearest other example, so that no two overlap.
    """
    needed = np.flatnonzero(shifts.any(axis=1))
    needed = needed[np.sort(np.unique(points[rows[needed]], axis=0, return_index=True)[1])]
    centres = points[rows[needed]]
    distances = Anchors(points).squared_distances(centres)
    squared_radii = np.min(distances / 4, axis=1, where=distances > ROUNDING_ERROR, initial=MAX_SQUARED_RADIUS)
    return {
        "corrections.points": centres.astype(np.int16),
        "corrections.reaches": squared_radii,
        "corrections.shifts": shifts[needed],
    }


class Corrections:
    """The corrections of any number of classes, applied together."""

    def __init__(self, classes: Sequence[Arrays]) -> None:
        points, self.squared_radii, self.shifts = (
            np.concatenate([arrays[f"corrections.{key}"] for arrays in classes]).astype(np.float32)
            for key in ("points", "reaches", "shifts")
        )
        self.points = Anchors(points)
        sizes = [len(arrays["corrections.points"]) for arrays in classes]
        self.class_numbers = np.repeat(np.arange(len(classes)), sizes)

    def apply(self, points: FloatArray, values: FloatArray) -> None:
        """Shift the (images, classes, attributes) values in place. A shift is full near its centre, and then fades."""
        if len(self.points):
            strengths = np.minimum(2 - 2 * self.points.squared_distances(points) / self.squared_radii, 1)
            images, near = np.nonzero(strengths > 0)
            np.add.at(values, (images, self.class_numbers[near]), strengths[images, near, None] * self.shifts[near])
