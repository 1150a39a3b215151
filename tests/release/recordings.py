"""What each release stored, and fresh copies of it on disk or S3.

A release's folder holds `bucket/`, the files of `ROOT`; `expected/JOB.json`, what the release said of them; and
`surface.json`. In the bucket, `pictures/` is common to the jobs, and each job has a folder with its `tables/`.
"""

import hashlib
import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import fuzzydist
from tests.support.collections import COLOURS, picture

BUCKET = "fuzzydist-release"
ROOT = f"s3://{BUCKET}"
TABLES = ("train-index", "index", "results")
RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("v*/surface.json"))

# The keys of these dictionaries are data, such as the names of classes.
BY_NAME = {
    "class_shares",
    "classes",
    "confidences",
    "confusion",
    "failure_examples",
    "failures",
    "models",
    "ruled_out",
    "scores",
    "sources",
}


@dataclass(frozen=True)
class Job:
    """One job that a release ran."""

    release: Path
    name: str

    def __str__(self):
        return f"{self.release.name}-{self.name}"

    @cached_property
    def expected(self):
        return json.loads((self.release / "expected" / f"{self.name}.json").read_text(encoding="utf-8"))

    @property
    def keywords(self):
        """Those of its latest `fuzzydist.run`."""
        return self.expected["keywords"]

    @property
    def out(self):
        return self.keywords["out"]

    @property
    def model_id(self):
        return self.expected["status"]["parts"]["model"]["id"]

    def copy(self, folder):
        """Copy its tables and model into a folder on disk, and return that copy."""
        return shutil.copytree(self.release / "bucket" / key_of(self.out), folder / "tables")

    def upload(self, s3):
        """Make the bucket hold this job's files as the release left them, and nothing else."""
        if BUCKET not in (bucket["Name"] for bucket in s3.list_buckets()["Buckets"]):
            s3.create_bucket(Bucket=BUCKET)
        folder = self.release / "bucket"
        files = {
            path.relative_to(folder).as_posix(): path.read_bytes()
            for part in ("pictures", self.name)
            for path in (folder / part).rglob("*")
            if path.is_file()
        }
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda key: s3.delete_object(Bucket=BUCKET, Key=key), etags(s3)))
            list(pool.map(lambda key: write(s3, key, files[key]), files))
        return self


def jobs(*names):
    """Return the jobs of every release, or those with these names."""
    found = [Job(release, path.stem) for release in RELEASES for path in sorted(release.glob("expected/*.json"))]
    return [job for job in found if not names or job.name in names]


def key_of(uri):
    return uri.removeprefix(f"{ROOT}/")


def read(s3, uri):
    return s3.get_object(Bucket=BUCKET, Key=key_of(uri))["Body"].read()


def write(s3, uri, data):
    s3.put_object(Bucket=BUCKET, Key=key_of(uri), Body=data.encode() if isinstance(data, str) else data)


def etags(s3):
    """Return the ETag of every file in the bucket, by key."""
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET)
    return {entry["Key"]: entry["ETag"] for page in pages for entry in page.get("Contents", [])}


def vector_line(colour, seed):
    """Return a row of `id,label,f1,f2,f3,f4`: a point near a colour, and some noise."""
    values = np.random.default_rng([seed, *COLOURS[colour]]).normal([*COLOURS[colour], 0], 25)
    return ",".join([f"{colour}-{seed}", colour, *(f"{value:.2f}" for value in values)]) + "\n"


def add(s3, source, colour, seeds):
    """Add pictures of a colour to a folder, or vectors to a file, and return the keys that their rows get."""
    if source.endswith(".csv"):
        write(s3, source, read(s3, source).decode() + "".join(vector_line(colour, seed) for seed in seeds))
        return [f"{source}#{colour}-{seed}" for seed in seeds]
    pictures = {f"{source}/{colour}/{seed}.png": picture(colour, seed) for seed in seeds}
    for uri, data in pictures.items():
        write(s3, uri, data)
    return list(pictures)


def exported(table, gone=False):
    """Return a table's rows by `uri`, as `export` writes them to Parquet."""
    with tempfile.TemporaryDirectory() as folder:
        fuzzydist.export(table, f"{folder}/rows.parquet", gone=gone)
        found = pq.read_table(f"{folder}/rows.parquet").to_pylist(maps_as_pydicts="strict")
    by_uri = {row["uri"]: row for row in found}
    assert len(by_uri) == len(found), "an image has two rows"
    return dict(sorted(by_uri.items()))


def digested(rows):
    """Return rows as they are recorded: with a digest in place of each descriptor column."""

    def cell(name, value):
        if name == "vector" and value is not None:
            value = np.array(value, "<f4").tobytes()
        return f"sha256:{hashlib.sha256(value).hexdigest()}" if isinstance(value, bytes) else value

    return {uri: {name: cell(name, value) for name, value in row.items()} for uri, row in rows.items()}


def as_released(found, released, by_name=False):
    """Return `found` without the keys that were added since the release, at any depth."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {
            key: as_released(value, released.get(key), not by_name and key in BY_NAME)
            for key, value in found.items()
            if by_name or key in released
        }
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return [as_released(*pair) for pair in zip(found, released, strict=True)]
    return found
