"""The global vector of the keypoint recipes: GIST (Oliva and Torralba, 2001) and a 4×4 grid of colours."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

GRID = 4
SCALES = 4
ORIENTATIONS = 8
LENGTH = GRID * GRID * (SCALES * ORIENTATIONS + 3)
LARGEST_SIDE = 256
FINEST_FREQUENCY = 0.3  # cycles per pixel; each further scale halves it
COLOUR_WEIGHT = 0.08  # colour tells less of a scene than texture does


class Gist:
    """Describes RGB images of about `size` pixels a side by `LENGTH` numbers."""

    def __init__(self, size: int) -> None:
        self.side = min(LARGEST_SIDE, 1 << (size.bit_length() - 1))
        self.bands = [_band(self.side, scale) for scale in range(SCALES)]

    def __call__(self, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return a vector of length 1: texture by scale, orientation and cell, then L*a*b* by cell."""
        square = cv2.resize(rgb, (self.side, self.side), interpolation=cv2.INTER_AREA)
        grey = np.asarray(cv2.cvtColor(square, cv2.COLOR_RGB2GRAY), np.float32)
        spectrum = fft.fft2(_even_contrast(grey)).ravel()
        energies = [
            pool @ np.abs(fft.ifft2(spectrum[window] * gain, overwrite_x=True)) @ pool.T
            for window, gain, pool in self.bands
        ]
        texture = np.sqrt(np.concatenate(energies).ravel())
        texture /= max(float(np.linalg.norm(texture)), 1.0)  # a blank image's noise is not blown up
        cells = cv2.resize(square, (GRID, GRID), interpolation=cv2.INTER_AREA)
        colour = (cv2.cvtColor(cells, cv2.COLOR_RGB2Lab).ravel() - np.float32(127.5)) / 128
        vector = np.concatenate([texture, COLOUR_WEIGHT * colour], dtype=np.float32)
        vector /= np.linalg.norm(vector)
        return vector


def _even_contrast(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """Remove slow changes of brightness and of contrast, which tell of the light and not of the scene."""

    def blurred(values: NDArray[np.float32]) -> NDArray[np.float32]:
        reach = len(grey) // 8 + 1
        return np.asarray(cv2.blur(cv2.blur(values, (reach, reach)), (reach, reach)), np.float32)

    detail = np.log(grey + np.float32(8))
    detail -= blurred(detail)
    detail /= np.float32(0.2) + np.sqrt(np.abs(blurred(detail * detail)))
    return detail


def _band(side: int, scale: int) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.float32]]:
    """Return one scale's Gabor filters: where they lie in the spectrum, their gains, and the cell averages.

    A filter passes only a small window of the spectrum, and moving that window to the origin leaves the
    magnitude of its response as it is. So the inverse transforms are of the window's size, not the image's.
    """
    width = max(GRID, side >> (scale + 1))
    peak = side * FINEST_FREQUENCY / 2**scale
    angles = (np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS)[:, None, None]
    steps = np.arange(width) - width // 2
    across = np.rint(peak * np.cos(angles)).astype(np.intp) + steps
    down = np.rint(peak * np.sin(angles)).astype(np.intp) + steps[:, None]
    turn = np.angle((across + 1j * down) * np.exp(-1j * angles))
    gain = np.exp(-3.5 * (np.hypot(across, down) / peak - 1) ** 2 - 2 * np.pi * turn**2) * (width / side) ** 2
    pool = np.repeat(np.eye(GRID, dtype=np.float32), width // GRID, axis=1) / (width // GRID)
    return down % side * side + across % side, gain.astype(np.float32), pool
