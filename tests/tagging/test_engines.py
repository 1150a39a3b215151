"""The examples of docs/python.md, run as they stand: in Ray Data, in Daft and behind a server."""

import json
import os
import subprocess
import sys
import threading

import pyarrow.parquet as pq
import pytest
from werkzeug.serving import make_server

import fuzzydist
from tests.support.collections import rows
from tests.support.deployment import ROOT
from tests.support.pages import examples

FIRST, RAY_DATA, DAFT, SERVICE = examples(ROOT / "docs/python.md", "python")


@pytest.fixture
def expected(job, monkeypatch):
    monkeypatch.chdir(job)
    return {uri: (row["labels"], row["scores"], row["error"]) for uri, row in rows(job / "out/results").items()}


def assert_tagged(found, expected):
    assert found.keys() == expected.keys()
    for uri, (labels, scores, error) in expected.items():
        assert (found[uri]["labels"], found[uri]["error"]) == (labels, error)
        assert found[uri]["scores"] == (scores and pytest.approx(scores, abs=1e-5))


def read(folder):
    return pq.read_table(folder).to_pylist(maps_as_pydicts="strict")


def test_the_first_example(expected, capsys):
    names = {}
    exec(FIRST.replace("coast/9.jpg", "red/100.png").replace("forest/9.jpg", "blue/100.png"), names)
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["['red']", "['blue']", "None"]
    assert names["why"].label == "red"


def test_in_ray_data(ray, job, expected):
    names = {}
    exec(RAY_DATA.replace('"photos"', repr(f"{job}/photos")).replace('"tags-', f'"{job}/tags-'), names)
    assert_tagged({row["path"]: row for row in read("tags-from-ray")}, expected)
    pixels = ray.data.read_images(f"{job}/photos/blue").map_batches(names["tagger"], batch_format="pyarrow")
    assert [row["label"] for row in pixels.take_all()] == ["blue", "blue"]
    with pytest.raises(fuzzydist.UsageError, match="map_batches"):
        names["tagger"].predict(pixels)


@pytest.mark.torch
def test_in_daft(job, expected):
    settings = os.environ | {"DO_NOT_TRACK": "1", "DAFT_RUNNER": "native"}
    subprocess.run([sys.executable, "-c", DAFT.replace("*.jpg", "*.png")], env=settings, check=True)
    assert_tagged({row["tags"]["uri"]: row["tags"] for row in read("tags-from-daft")}, expected)


def test_behind_a_server(expected):
    exec(SERVICE, names := {"__name__": __name__})
    server = make_server("127.0.0.1", 0, names["app"], threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        curl = ["curl", "--silent", "--noproxy", "*", "--write-out", "%{http_code}", f"127.0.0.1:{server.port}/tags"]
        replies = {uri: subprocess.check_output([*curl, "-F", f"image=@{uri}"], text=True) for uri in expected}
    finally:
        server.shutdown()
    assert_tagged({uri: json.loads(reply[:-3]) for uri, reply in replies.items()}, expected)
    assert sorted(reply[-3:] for reply in replies.values()) == ["200"] * 7 + ["422"]
