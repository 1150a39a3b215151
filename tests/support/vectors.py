"""Generated vectors of a few kinds of animal, some of which look alike."""

import zlib

import numpy as np

from tests.support.collections import put

_AXES = np.random.default_rng(0).normal(size=(8, 48))
CENTRES = {
    "cat": _AXES[0],
    "dog": _AXES[1],
    "lynx": 0.8 * _AXES[0] + 0.6 * _AXES[2],
    "fox": 0.8 * _AXES[1] + 0.6 * _AXES[3],
    "puma": 0.8 * _AXES[0] + 0.6 * _AXES[4],
    "crab": _AXES[6],
    "tiger": 0.6 * _AXES[0] + 0.8 * _AXES[3],
    "wolf": 0.8 * _AXES[1] + 0.6 * _AXES[5],
}
LOOK_ALIKES = ("lynx", "fox", "puma", "wolf")


def points(kind, numbers):
    """Return one vector for each number. The same kind and number always give the same vector."""
    seed = zlib.crc32(kind.encode())
    return np.array([CENTRES[kind] + 0.7 * np.random.default_rng([seed, n]).normal(size=48) for n in numbers])


def vector_file(file, counts, first=0, shift=0):
    """Write a table of vectors with ids such as `cat-3`, labelled by kind, and all moved by `shift`."""
    lines = ["id,label,embedding"]
    for kind, count in counts.items():
        numbers = range(first, first + count)
        lines += [
            f"{kind}-{n},{kind},{' '.join(map(str, each))}"
            for n, each in zip(numbers, points(kind, numbers) + shift * _AXES[7], strict=True)
        ]
    return put(file, "\n".join(lines))


def kind_of(uri):
    return uri.rpartition("#")[2].partition("-")[0]
