"""Generated vectors of a few kinds of animal, some of which look alike."""

import zlib

import numpy as np

from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.sources.listing import table_of
from fuzzydist.storage.base import digest
from fuzzydist.storage.regrouping import slices
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.schema import INDEX
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table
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


def vector_index(location, images, shards=1, groups=None):
    """Write an index directly. `images` gives the labels and the vector of each id, and `groups` some ids' groups."""
    vectors = np.array([vector for _, vector in images.values()], np.float32)
    columns = {
        "uri": [f"/v.csv#{key}" for key in images],
        "source_labels": [labels for labels, _ in images.values()],
        "group": [(groups or {}).get(key) for key in images],
        "digest": [digest(vector.tobytes()) for vector in vectors],
        "vector": list(vectors),
    }
    table = Table.create(str(location), "index", new_recipe("vectors", vectors.shape[1]))
    parts = slices(table_of(INDEX, len(images), columns), len(images) // shards)
    Writer(table).commit([Change([write_shard(table.location, part) for part in parts])])
    return table.location
