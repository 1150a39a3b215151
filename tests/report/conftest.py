"""A small run to review, and a browser to review it in."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import fuzzydist
from fuzzydist.tables.table import PROVENANCE
from tests.support.collections import CHEAP, collection, picture, put
from tests.support.deployment import program
from tests.support.review import MARKUP, ODD_FILE


@pytest.fixture(scope="session")
def reviewed(in_process, tmp_path_factory):
    """A run whose model lacks grey, has a class named in markup, and was trained with one red image labelled green."""
    folder = tmp_path_factory.mktemp("report").resolve()
    for part, first in (("train", 0), ("input", 100)):
        collection(folder / part, 12, first=first)
        (folder / part / "blue").rename(folder / part / MARKUP)
    put(folder / "train/green/stray.png", picture("red", 50))
    put(folder / "train/green/torn.png", "no picture")
    collection(folder / "input", 8, ["grey"])
    put(folder / "input/red" / ODD_FILE, picture("red", 51))
    put(folder / "input/red/broken.png", "no picture")
    put(folder / "input/red/clip.mts", "a video")
    fuzzydist.run(train=folder / "train", input=folder / "input", out=folder / "out", **CHEAP)
    return folder


@pytest.fixture
def out(reviewed, tmp_path):
    """A copy of that run, which a test may change."""
    copy = Path(shutil.copytree(reviewed / "out", tmp_path.resolve() / "out"))
    put(copy / "results" / PROVENANCE, json.dumps({"model": str(copy / "model"), "input": str(copy / "index")}))
    return copy


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def new_page(browser):
    """Each call opens another user's browser, in which any error, alert or request to the network fails the test."""
    contexts, faults = [], []

    def open_page(server=None, **options):
        """A page of a `server` may ask that one, and be refused."""
        contexts.append(context := browser.new_context(offline=server is None, **options))
        allowed = ("file:", "data:", "blob:", *([f"http://{server.parts.netloc}/"] if server else []))
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: (server and "Failed to load" in line.text) or faults.append(line.text))
        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        context.on("request", lambda sent: sent.url.startswith(allowed) or faults.append(sent))
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()
