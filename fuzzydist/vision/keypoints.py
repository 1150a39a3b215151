"""The descriptors that need no network: OpenCV's SIFT and ORB, with GIST as the global vector."""

import cv2
import numpy as np
from PIL import Image

from fuzzydist.vision.decode import Picture
from fuzzydist.vision.descriptors import Descriptors
from fuzzydist.vision.gist import Gist
from fuzzydist.vision.layout import LOCAL_BYTES
from fuzzydist.vision.recipe import Recipe

MOST_KEYPOINTS = 128


class Keypoints:
    """Describes the image, squeezed into the recipe's square, on one thread."""

    def __init__(self, recipe: Recipe) -> None:
        cv2.setNumThreads(1)
        self.recipe = recipe
        self.gist = Gist(recipe.size)
        self.method = cv2.SIFT.create() if recipe.descriptor == "sift" else cv2.ORB.create()

    def __call__(self, picture: Picture) -> Descriptors:
        size = self.recipe.size
        rgb = np.asarray(picture.pixels.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3.0))
        points, local = self.method.detectAndCompute(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), None)
        if not points:
            local = np.zeros((0, LOCAL_BYTES[self.recipe.descriptor]))
        x, y, reach, response = np.array([(*p.pt, p.size, p.response) for p in points]).reshape(-1, 4).T
        kept = np.lexsort((reach, x, y, -response))[:MOST_KEYPOINTS]
        boxes = np.stack([x - reach, y - reach, x + reach, y + reach], axis=1)[kept] / size
        return Descriptors(self.gist(rgb), local[kept].astype(np.uint8), boxes.clip(0, 1).astype(np.float16))
