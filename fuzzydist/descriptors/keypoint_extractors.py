"""Computing SIFT and ORB with OpenCV."""

from abc import abstractmethod

import cv2
import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.gist import Gist
from fuzzydist.descriptors.recipe import Descriptors, Extractor, Recipe

# Each of SIFT's two grids: how many of its windows fit side by side, and how many overlapping ones it has.
SIFT_GRIDS = ((8, 9), (4, 7))
SIFT_LEAST_WINDOW = 16  # pixels
SIFT_WINDOW_IN_SIZES = 6  # OpenCV describes 4×4 cells, each 1.5 times the keypoint's size
SIFT_BLUR = 0.8  # half of OpenCV's default, which serves the detector and wipes out fine texture
ORB_MOST_KEYPOINTS = 128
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
        """Return the local descriptors of a square image, and their boxes."""


class DenseSift(KeypointExtractor):
    """Upright SIFT on two grids, row by row. The detector would pass over sky, water and fields."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        size = recipe.size
        self.sift = cv2.SIFT.create(sigma=SIFT_BLUR)
        octave = max(0, size.bit_length() - 9)  # from 512 px on, a halved image serves as well
        self.points = []
        for fitting, across in SIFT_GRIDS:
            window = size / fitting
            if window >= SIFT_LEAST_WINDOW:
                self.points += _grid(size, window, across, octave)
        self.points = self.points or _grid(size, SIFT_LEAST_WINDOW, 3, octave)
        self.boxes = _boxes(np.array([(p.size * SIFT_WINDOW_IN_SIZES, *p.pt) for p in self.points]), size)

    def keypoints(self, grey: Bytes) -> tuple[Bytes, Boxes]:
        local = np.asarray(self.sift.compute(grey, self.points)[1], np.uint8)
        # SIFT normalises contrast, so in a flat window it would describe the blur's rounding errors.
        corners = np.rint(self.boxes.astype(np.float32) * len(grey)).astype(int).tolist()
        varied = np.array([np.ptp(grey[top:bottom, left:right]) > 0 for left, top, right, bottom in corners])
        return local[varied], self.boxes[varied]


class Orb(KeypointExtractor):
    """The strongest corners, strongest first. A small image gets fewer and smaller ones."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        size = recipe.size
        self.most = min(ORB_MOST_KEYPOINTS, size // 2)
        patch = min(31, size // 2 - 1)
        self.orb = cv2.ORB.create(
            nfeatures=self.most,
            nlevels=min(8, size // 32),
            edgeThreshold=patch // 2,
            patchSize=patch,
            fastThreshold=10,
        )

    def keypoints(self, grey: Bytes) -> tuple[Bytes, Boxes]:
        points, local = self.orb.detectAndCompute(grey, None)
        if not points:
            return np.zeros((0, self.orb.descriptorSize()), np.uint8), np.zeros((0, 4), np.float16)
        # OpenCV's own order is unspecified, and ties can take it past its cap.
        keys = np.array([(point.size, *point.pt, -point.response) for point in points])
        kept = np.lexsort(keys.T)[: self.most]
        return np.asarray(local, np.uint8)[kept], _boxes(keys[kept, :3], len(grey))


def _grid(size: int, window: float, across: int, octave: int) -> list[cv2.KeyPoint]:
    centres = np.linspace(window / 2, size - window / 2, across).tolist()
    return [cv2.KeyPoint(x, y, window / SIFT_WINDOW_IN_SIZES, 0, 0, octave) for y in centres for x in centres]


def _boxes(squares: NDArray[np.float64], size: int) -> Boxes:
    """Return boxes as shares of the image, from (squares, 3): side, x and y in pixels."""
    return np.asarray(squares @ CORNERS / size).clip(0, 1).astype(np.float16)
