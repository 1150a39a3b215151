"""Computing SIFT and ORB with OpenCV."""

from abc import abstractmethod

import cv2
import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.gist import Gist
from fuzzydist.descriptors.recipe import Descriptors, Extractor, Recipe

# For each of SIFT's two grids: the image's side divided by the window's, and the number of windows along a side.
SIFT_GRIDS = ((8, 9), (4, 7))
SIFT_MIN_WINDOW = 16  # pixels
SIFT_WINDOW_RATIO = 6  # window over keypoint size: OpenCV describes 4×4 cells, each 1.5 times that size
SIFT_BLUR = 0.8  # half of OpenCV's default, which suits the detector but removes fine texture
ORB_MAX_KEYPOINTS = 128
CORNERS = np.array([[-0.5, -0.5, 0.5, 0.5], [1, 0, 1, 0], [0, 1, 0, 1]])

Bytes = NDArray[np.uint8]
Boxes = NDArray[np.float16]


class KeypointExtractor(Extractor):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        cv2.setNumThreads(1)
        self.gist = Gist(recipe.size)

    def describe(self, batch: list[Bytes]) -> list[Descriptors]:
        greys = (np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8) for rgb in batch)
        return [Descriptors(self.gist(rgb), *self.keypoints(grey)) for rgb, grey in zip(batch, greys, strict=True)]

    @abstractmethod
    def keypoints(self, grey: Bytes) -> tuple[Bytes, Boxes]:
        """Return the local descriptors (count, bytes) of a square image, and their boxes (count, 4)."""


class DenseSift(KeypointExtractor):
    """Upright SIFT on two grids, row by row. The detector would find no keypoints in sky, water and fields."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        size = recipe.size
        self.sift = cv2.SIFT.create(sigma=SIFT_BLUR)
        octave = max(0, size.bit_length() - 9)  # from 512 px on, a halved image serves as well
        grids = [(size / divisor, across) for divisor, across in SIFT_GRIDS if size / divisor >= SIFT_MIN_WINDOW]
        grids = grids or [(SIFT_MIN_WINDOW, 3)]
        self.points = [point for window, across in grids for point in _grid(size, window, across, octave)]
        self.boxes = _boxes(np.array([(p.size * SIFT_WINDOW_RATIO, *p.pt) for p in self.points]), size)

    def keypoints(self, grey: Bytes) -> tuple[Bytes, Boxes]:
        local = np.asarray(self.sift.compute(grey, self.points)[1], np.uint8)
        # SIFT normalises contrast, so in a flat window it would describe the blur's rounding errors.
        corners = np.rint(self.boxes.astype(np.float32) * len(grey)).astype(int).tolist()
        textured = np.array([np.ptp(grey[top:bottom, left:right]) > 0 for left, top, right, bottom in corners])
        return local[textured], self.boxes[textured]


class Orb(KeypointExtractor):
    """The strongest corners, strongest first. A small image gets fewer and smaller ones."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        size = recipe.size
        self.limit = min(ORB_MAX_KEYPOINTS, size // 2)
        patch, levels = min(31, size // 2 - 1), min(8, size // 32)
        self.orb = cv2.ORB.create(
            nfeatures=self.limit, nlevels=levels, edgeThreshold=patch // 2, patchSize=patch, fastThreshold=10
        )

    def keypoints(self, grey: Bytes) -> tuple[Bytes, Boxes]:
        points, local = self.orb.detectAndCompute(grey, None)
        if not points:
            return np.zeros((0, self.orb.descriptorSize()), np.uint8), np.zeros((0, 4), np.float16)
        # OpenCV's order is unspecified, and with ties it can return more keypoints than the limit.
        keys = np.array([(point.size, *point.pt, -point.response) for point in points])
        kept = np.lexsort(keys.T)[: self.limit]
        return np.asarray(local, np.uint8)[kept], _boxes(keys[kept, :3], len(grey))


def _grid(size: int, window: float, across: int, octave: int) -> list[cv2.KeyPoint]:
    centres = np.linspace(window / 2, size - window / 2, across).tolist()
    return [cv2.KeyPoint(x, y, window / SIFT_WINDOW_RATIO, 0, 0, octave) for y in centres for x in centres]


def _boxes(squares: NDArray[np.float64], size: int) -> Boxes:
    """Return boxes as shares of the image, from (squares, 3): side, x and y in pixels."""
    return np.asarray(squares @ CORNERS / size).clip(0, 1).astype(np.float16)
