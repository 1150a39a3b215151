"""Small collections of generated images, on disk or S3, and the rows that jobs make of them."""

import io
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fuzzydist.storage.location import storage
from fuzzydist.tables.table import Table

DATA = Path(os.environ.get("FUZZYDIST_DATA", Path(__file__).resolve().parents[3] / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public collections are not there")

CHEAP = {"descriptor": "orb", "size": 32}
CHEAP_FLAGS = ["--descriptor", "orb", "--size", "32"]
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200), "grey": (128, 128, 128)}


@cache
def picture(colour, seed):
    """Return a PNG of blotches around a colour. Each seed gives another."""
    blotches = COLOURS[colour] + np.random.default_rng([seed, *COLOURS[colour]]).normal(0, 70, (11, 11, 1))
    data = io.BytesIO()
    Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize((32, 32), Image.Resampling.BICUBIC).save(data, "PNG")
    return data.getvalue()


def put(uri, data):
    uri = str(uri)
    data = data.encode() if isinstance(data, str) else data
    if uri.startswith("s3://"):
        storage(uri).write(uri, data)
    else:
        Path(uri).parent.mkdir(parents=True, exist_ok=True)
        Path(uri).write_bytes(data)
    return uri


def remove(uri):
    storage(str(uri)).delete(str(uri))


def collection(folder, count=6, colours=("red", "green", "blue"), first=0):
    """Write `count` images into a folder per colour."""
    for colour in colours:
        for seed in range(first, first + count):
            put(f"{folder}/{colour}/{seed}.png", picture(colour, seed))
    return str(folder)


def rows(table, version=None):
    """Return a table's rows by `uri`, checking that no image has two."""
    found = Table(str(table), version).to_arrow().to_pylist(maps_as_pydicts="strict")
    by_uri = {row["uri"]: row for row in found}
    assert len(by_uri) == len(found), "an image has two rows"
    return by_uri


def assert_same_rows(found, expected):
    """Scores may differ by 1e-5; everything else is equal."""
    assert found.keys() == expected.keys()
    for uri, row in expected.items():
        close = {name: pytest.approx(row[name], abs=1e-5) for name in ("scores", "confidences") if row.get(name)}
        assert found[uri] == row | close


def counts(summary):
    assert summary.seen == summary.processed + summary.failed + summary.skipped
    return summary.processed, summary.failed, summary.skipped
