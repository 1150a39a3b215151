"""The global vector of the keypoint recipes: GIST (Oliva and Torralba, 2001) and a 4×4 grid of colours."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

GRID = 4
SCALES = 4
ORIENTATIONS = 8
MAX_SIDE = 256
SMALL_WINDOW = 16  # up to this width, a matrix product is faster than a call of the FFT
FINEST_FREQUENCY = 0.3  # cycles per pixel; each further scale halves it
COLOUR_WEIGHT = 0.08  # colour says less about a scene than texture does


class Gist:
    """Describes RGB images of about `size` pixels a side by 560 numbers."""

    def __init__(self, size: int) -> None:
        self.side = min(MAX_SIDE, 1 << (size.bit_length() - 1))
        self.bands = [_Band(self.side, scale) for scale in range(SCALES)]

    def __call__(self, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return a vector of length 1: texture by scale, orientation and cell, then L*a*b* by cell."""
        square = cv2.resize(rgb, (self.side, self.side), interpolation=cv2.INTER_AREA)
        grey = np.asarray(cv2.cvtColor(square, cv2.COLOR_RGB2GRAY), np.float32)
        spectrum = cv2.dft(_normalise_contrast(grey), flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64)
        texture = np.sqrt(np.concatenate([band(spectrum) for band in self.bands]).ravel())
        texture /= max(math.sqrt(texture @ texture), 1.0)  # the floor avoids amplifying a blank image's noise
        cells = cv2.resize(square, (GRID, GRID), interpolation=cv2.INTER_AREA)
        colour = (cv2.cvtColor(cells, cv2.COLOR_RGB2Lab).ravel() - np.float32(127.5)) * (COLOUR_WEIGHT / 128)
        vector = np.concatenate([texture, colour], dtype=np.float32)
        vector /= math.sqrt(vector @ vector)
        return np.asarray(vector, np.float32)


def _normalise_contrast(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """Remove slow changes of brightness and of contrast, which come from the lighting and not from the scene."""

    def blurred(values: NDArray[np.float32]) -> NDArray[np.float32]:
        width = len(grey) // 8 + 1
        return np.asarray(cv2.blur(cv2.blur(values, (width, width)), (width, width)), np.float32)

    detail: NDArray[np.float32] = np.log(grey + np.float32(8))
    detail -= blurred(detail)
    detail /= np.float32(0.2) + np.sqrt(np.abs(blurred(detail * detail)))
    return detail


class _Band:
    """The Gabor filters of one scale.

    A filter passes only a small window of the spectrum, and moving that window to the origin leaves the
    magnitude of its response as it is. So the inverse transforms are of the window's size, not the image's.
    """

    def __init__(self, side: int, scale: int) -> None:
        self.width = width = max(GRID, side >> (scale + 1))
        peak = side * FINEST_FREQUENCY / 2**scale
        angles = (np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS)[:, None, None]
        steps = np.arange(width) - width // 2
        across = np.rint(peak * np.cos(angles)).astype(np.intp) + steps
        down = np.rint(peak * np.sin(angles)).astype(np.intp) + steps[:, None]
        angle_offset = np.angle((across + 1j * down) * np.exp(-1j * angles))
        gain = np.exp(-3.5 * (np.hypot(across, down) / peak - 1) ** 2 - 2 * np.pi * angle_offset**2)
        self.gain = (np.where(gain > 1e-12, gain, 0) * (width / side) ** 2).astype(np.complex64)
        self.window = down % side * side + across % side
        self.inverse = fft.ifft(np.eye(width, dtype=np.complex64))
        along = np.repeat(np.eye(GRID, dtype=np.float32), width // GRID, axis=0) / (width // GRID)
        self.cells = np.kron(along, along)

    def __call__(self, spectrum: NDArray[np.complex64]) -> NDArray[np.float32]:
        """Return (orientations, cells): the mean magnitude of each filter's response in each cell."""
        filtered = spectrum.take(self.window)
        filtered *= self.gain
        if self.width <= SMALL_WINDOW:
            response = self.inverse @ (filtered.reshape(-1, self.width) @ self.inverse).reshape(filtered.shape)
        else:
            response = fft.ifft2(filtered, overwrite_x=True)
        return np.asarray(np.abs(response).reshape(ORIENTATIONS, -1) @ self.cells)
