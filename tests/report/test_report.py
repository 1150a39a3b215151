"""The report: what it counts and reads, and the page itself in headless Chromium."""

import csv
import json
import os
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import fuzzydist
from fuzzydist.report.page import samples, thumbnails
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.tables.table import PROVENANCE
from tests.support.collections import CHEAP, collection, picture, put, rows
from tests.support.commands import command

MARKUP = "<img src=x onerror=alert(1)>"
ODD_FILE = "\"><!--<script>alert('x'),&amp; é.png"


@pytest.fixture(scope="module")
def reviewed(ray, tmp_path_factory):
    """A run whose model lacks grey, has a class named in markup, and was trained with one red image labelled green."""
    folder = tmp_path_factory.mktemp("report").resolve()
    for part, first in (("train", 0), ("input", 100)):
        collection(folder / part, 12, first=first)
        (folder / part / "blue").rename(folder / part / MARKUP)
    put(folder / "train/green/stray.png", picture("red", 50))
    collection(folder / "input", 8, ["grey"])
    put(folder / "input/red" / ODD_FILE, picture("red", 51))
    put(folder / "input/red/broken.png", "no picture")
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
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """A tab in which any error, alert or request to the network fails the test."""
    with browser.new_context(offline=True) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request)
        )
        yield page
    assert not faults


def report(out, **options):
    summary = fuzzydist.report(out / "results", out / "report.html", **options)
    text = (out / "report.html").read_text()
    return summary, json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


def show(page, out, tab="tagged"):
    report(out)
    page.goto("about:blank")
    page.goto(f"{(out / 'report.html').as_uri()}#{tab}")


def first_tile(page, words):
    page.get_by_label("Filter by path").fill(words)
    return page.locator(".tile").first


def downloaded(page, file):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download labels").click()
    download.value.save_as(file)
    return {statement.path: set(statement.labels) for statement in LabelFiles([str(file)]).statements}


def test_counts_are_the_tables_and_figures_are_those_of_evaluate(reviewed, out):
    summary, data = report(out)
    stored, evaluation = rows(out / "results"), fuzzydist.evaluate(out / "results")
    good = [row for row in stored.values() if not row["error"]]
    tags = Counter(name for row in good for name in {row["label"], *row["labels"]} - {None})
    assert {entry["name"]: entry["count"] for entry in data["classes"]} == tags
    assert (summary.rows, summary.failed, summary.notes) == (46, 1, [])
    assert summary.unknown == sum(row["label"] is None for row in good)
    assert summary.unknown + summary.doubtful >= 8  # the grey ones
    for entry in data["figures"]:
        expected = evaluation.classes[entry.pop("name")]
        assert entry == {key: pytest.approx(expected[key]) for key in entry}
    cells = {(true, label): count for true, row in evaluation.confusion.items() for label, count in row.items()}
    assert {(cell["names"][0], cell["names"][1] or "(unknown)"): cell["count"] for cell in data["cells"]} == cells
    assert data["failures"][0]["examples"][0][0] == f"{reviewed}/input/red/broken.png"
    suspect = data["cards"][data["suspects"]["images"][0]]
    assert (suspect["uri"], suspect["likely"]) == (f"{reviewed}/train/green/stray.png", "red")
    for card in data["cards"]:
        for entry in card["classes"] if card["uri"] in stored else ():
            score = stored[card["uri"]]["scores"][entry["name"]]
            assert sum(value for _, value in entry["parts"]) == pytest.approx(score, abs=0.003)


def test_a_label_file_is_the_truth(reviewed, out):
    file = put(out / "truth.csv", f"path,label\n{reviewed}/input/red/100.png,green\n{reviewed}/input/red/101.png,\n")
    assert sorted(str(cell["names"]) for cell in report(out, labels=file)[1]["cells"]) == [
        "['green', 'red']",
        "[None, 'red']",
    ]


@pytest.mark.parametrize("index", [True, False])
def test_only_the_images_shown_are_read_and_each_once(out, monkeypatch, index):
    read, original = [], thumbnails.read_image
    monkeypatch.setattr(thumbnails, "read_image", lambda uri: read.append(uri) or original(uri))
    if not index:
        shutil.rmtree(out / "index")
    summary, data = report(out, images=20)
    assert summary.shown == 20
    assert sorted(read) == sorted(card["uri"] for card in data["cards"])
    assert all("parts" in card["classes"][0] for card in data["cards"])


def test_the_page_is_made_without_model_index_and_images(reviewed, out, page):
    shutil.rmtree(out / "model")
    shutil.rmtree(out / "index")
    (reviewed / "input").rename(reviewed / "away")
    try:
        show(page, out)
    finally:
        (reviewed / "away").rename(reviewed / "input")
    expect(page.locator("#notes")).to_contain_text("There are no explanations")
    expect(page.locator("#notes")).to_contain_text("45 of the images could not be read")
    page.locator(".open").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("There is no explanation for")
    assert report(out, model=reviewed / "out/model", index=reviewed / "out/index")[0].notes == []


def test_the_command_writes_a_page_or_one_line_of_error(out):
    done = command("report", out / "results", "--out", out / "page.html", "--json")
    assert json.loads(done.stdout)["bytes"] == (out / "page.html").stat().st_size
    for table, name, cause in (("results", "a.txt", "End the name in .html"), ("index", "a.html", "is an index")):
        with pytest.raises(fuzzydist.FuzzydistError, match=cause):
            fuzzydist.report(out / table, out / name)
        assert not (out / name).exists()


def test_samples_stay_bounded_and_keep_the_least_of_each_bucket():
    kept = samples.BucketSamples(depth=100, capacity=50)
    for part in np.array_split(np.random.default_rng(0).permutation(1000), 30):
        kept.add(part % 10, part.astype(float), part)
    assert kept.rows() == {bucket: list(range(bucket, 50, 10)) for bucket in range(10)}
    assert kept.counts == dict.fromkeys(range(10), 100)


def test_every_section_opens_and_markup_stays_text(out, page):
    show(page, out)
    page.get_by_label("Filter by class").select_option(label=MARKUP)
    expect(page.locator("main h2")).to_contain_text([MARKUP])
    page.get_by_label("Filter by class").select_option(label="All classes")
    first_tile(page, "<script>").locator(".open").click()
    expect(page.locator("dialog h2")).to_have_text(ODD_FILE)
    expect(page.locator("dialog figcaption")).to_have_text(["likeness", "typicality"])
    page.keyboard.press("Escape")
    first_tile(page, "")
    page.set_viewport_size({"width": 360, "height": 700})
    for tab in page.locator("nav a").all():
        tab.click()
        expect(tab).to_have_attribute("aria-current", "page")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="Accuracy").click()
    page.get_by_role("button", name="green, labelled green").click()
    expect(page.locator("#cell .tile").first).to_have_attribute("title", re.compile("/input/green/"))


def test_any_name_survives_the_download_and_none_is_a_formula(reviewed, out, page):
    show(page, out)
    names = ["=1+1", "-x", "'=x", "'tis", 'a,"b";c', "@é", "__proto__"]
    for number, name in enumerate(names):
        first_tile(page, f"red/10{number}").get_by_role("checkbox").check()
        page.locator("#selection").get_by_label("Class").fill(name)
        page.keyboard.press("Enter")
    expected = {f"{reviewed}/input/red/10{number}.png": {name} for number, name in enumerate(names)}
    assert downloaded(page, out / "odd.csv") == expected
    with (out / "odd.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@"))]


def test_a_label_file_gives_back_outer_spaces_and_the_keys_of_members(tmp_path):
    file = put(tmp_path / "labels.csv", "path,label\n/v.csv#http://x//1,'cat \n/a.tar#b/../c.jpg, dog \n")
    labels = {statement.path: statement.labels for statement in LabelFiles([file]).statements}
    assert labels == {"/v.csv#http://x//1": {"cat "}, "/a.tar#b/../c.jpg": {"dog"}}


def test_with_several_labels_a_groups_name_joins_the_tags(reviewed, out, page):
    show(page, out, "groups")
    tile = first_tile(page, "/grey/")
    tile.get_by_role("checkbox").check()
    page.get_by_label("Several labels").first.check()
    page.evaluate("data.cards.forEach((card) => (card.labels = ['red']))")
    page.locator("main").get_by_label("Class").first.fill("grey")
    page.keyboard.press("Enter")
    assert list(downloaded(page, out / "named.csv").values()) == [{"red", "grey"}]


def test_accepting_a_suspect_replaces_only_its_doubted_label(reviewed, out, page):
    pairs = [(f"train/{colour}/{n}.png", colour) for colour in ("red", "green") for n in range(12)]
    pairs.append(("train/green/stray.png", "green"))
    lines = [f"{reviewed}/{path},{label}\n" for path, colour in pairs for label in (colour, "warm")]
    fuzzydist.train(out / "train-index", out / "model", labels=put(out / "two.csv", "".join(["path,label\n", *lines])))
    show(page, out, "suspects")
    first_tile(page, "stray").get_by_role("checkbox").check()
    page.get_by_role("button", name="Accept for selected").click()
    assert downloaded(page, out / "accepted.csv")[f"{reviewed}/train/green/stray.png"] == {"red", "warm"}


def test_two_rounds_of_correcting_and_retraining(reviewed, out, page):
    file, grey = out / "labels.csv", {f"{reviewed}/input/grey/{number}.png" for number in range(8)}

    def retrain():
        """Run what the page says to, with a file that replaces the last round's."""
        train, classify = map(shlex.split, page.locator("#commands").inner_text().splitlines())
        assert train[-2] == "--labels"
        summary = fuzzydist.train(train[2:-3], train[-3], labels=file)
        fuzzydist.classify(*classify[2:])
        return summary, rows(out / "results")

    show(page, out, "groups")
    first_tile(page, "/grey/")
    for name in page.locator("main").get_by_label("Class").all():
        name.fill("=grey")
        name.press("Enter")
    page.get_by_role("link", name="Tagged").click()
    first_tile(page, "<script>").locator(".open").focus()
    page.keyboard.press("n")
    page.reload()
    expect(first_tile(page, "<script>").locator(".badge")).to_have_text("→ none of these")
    odd = f"{reviewed}/input/red/{ODD_FILE}"
    first = dict.fromkeys(grey, frozenset({"=grey"})) | {odd: set()}
    assert downloaded(page, file) == first
    summary, results = retrain()
    assert {"=grey", "red"} <= set(summary.trained)
    assert {results[uri]["label"] for uri in grey} == {"=grey"}
    assert results[odd]["label"] is None

    show(page, out)
    expect(page.get_by_role("button", name="Download labels")).to_be_disabled()
    first_tile(page, "green/100").locator(".open").click()
    page.get_by_role("dialog").get_by_role("button", name="red", exact=True).click()
    page.keyboard.press("Escape")
    moved = f"{reviewed}/input/green/100.png"
    assert downloaded(page, file) == first | {moved: {"red"}}
    summary, results = retrain()
    assert summary.trained == ["green", "red"]
    assert [results[uri]["label"] for uri in (moved, odd, min(grey))] == ["red", None, "=grey"]
