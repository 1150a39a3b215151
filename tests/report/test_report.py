"""What the report counts, reads and holds. The tests named `test_page_*` use it in a browser."""

import io
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance
from sklearn.neighbors import NearestNeighbors

import fuzzydist
from fuzzydist.report.page import render, samples, thumbnails
from fuzzydist.report.page.similar import GREY_SIDE, near_copies, nearest
from tests.support.collections import CHEAP, picture, put, remove, rows
from tests.support.commands import command
from tests.support.deployment import program
from tests.support.review import report

BROWSER_GLOBALS = "document,location,history,localStorage,addEventListener,scrollTo,matchMedia,getComputedStyle"
BROWSER_GLOBALS += ",setTimeout,Event,CustomEvent,Blob,URL,TextEncoder,fetch,innerHeight,queueMicrotask"


def test_counts_are_the_tables_and_figures_are_those_of_evaluate(reviewed, out):
    summary, data = report(out)
    stored, evaluation = rows(out / "results"), fuzzydist.evaluate(out / "results")
    good = [row for row in stored.values() if not row["error"]]
    assert {each["name"]: each["tags"] for each in data["classes"]} == Counter(n for r in good for n in r["labels"])
    assert (summary.rows, summary.failed, summary.notes) == (46, 1, [])
    assert summary.unknown == sum(row["label"] is None for row in good)
    assert summary.unknown + summary.doubtful >= 8  # the grey ones
    assert len(data["figures"]) == 3
    for entry in data["figures"]:
        expected = evaluation.classes[entry["name"]]
        assert entry["label"] == pytest.approx([expected["label_precision"], expected["label_recall"]], abs=5e-4)
        assert entry["labels"] == pytest.approx([expected["tag_precision"], expected["tag_recall"]], abs=5e-4)
    cells = {(true, label): count for true, row in evaluation.confusion.items() for label, count in row.items()}
    assert {(cell["names"][0], cell["names"][1] or "(unknown)"): cell["count"] for cell in data["cells"]} == cells
    suspect = data["cards"][data["suspects"]["images"][0]]
    assert suspect["uri"] == f"{reviewed}/train/green/stray.png"
    assert suspect["suspicion"] == {"likely": "red", "doubted": "green"}
    for card in data["cards"]:
        for entry in card["classes"] if card["uri"] in stored else ():
            score = stored[card["uri"]]["scores"][entry["name"]]
            assert sum(value for _, value in entry["parts"]) == pytest.approx(score, abs=0.02)


def test_a_label_file_is_the_truth(reviewed, out):
    file = put(out / "truth.csv", f"path,label\n{reviewed}/input/red/100.png,green\n{reviewed}/input/red/101.png,\n")
    assert sorted(str(cell["names"]) for cell in report(out, labels=file)[1]["cells"]) == [
        "['green', 'red']",
        "[None, 'red']",
    ]


def test_a_truth_in_another_letter_case_is_refused_as_by_evaluate(reviewed, out):
    file = put(out / "truth.csv", f"path,label\n{reviewed}/input/red/100.png,Red\n")
    for verb, arguments in ((fuzzydist.evaluate, ()), (fuzzydist.report, (out / "page.html",))):
        with pytest.raises(fuzzydist.FuzzydistError, match="'Red' and 'red' differ only in letter case"):
            verb(out / "results", *arguments, labels=file)


def test_folders_in_another_letter_case_give_a_note_and_no_figures(out, tmp_path):
    put(tmp_path / "mixed/Red/1.png", picture("red", 200))
    put(tmp_path / "mixed/green/1.png", picture("green", 200))
    fuzzydist.classify(out / "model", tmp_path / "mixed", out / "mixed")
    summary, data = report(out, table="mixed")
    assert (data["withTruth"], data["figures"]) == (0, [])
    assert "'Red' and 'red' differ" in summary.notes[0]


@pytest.mark.parametrize("index", [True, False])
def test_only_the_images_shown_are_read_and_each_once(out, monkeypatch, index):
    read, original = [], thumbnails.read_image
    monkeypatch.setattr(thumbnails, "read_image", lambda uri: read.append(uri) or original(uri))
    if not index:
        shutil.rmtree(out / "index")
    summary, data = report(out, images=20)
    assert summary.shown == len(data["examples"]) == 20
    assert sorted(read) == sorted({image["uri"] for image in (*data["cards"], *data["examples"])})
    assert all("parts" in card["classes"][0] for card in data["cards"])


def test_the_similar_examples_are_the_nearest_by_their_vectors(out):
    _, data = report(out)
    examples = {uri: row["vector"] for uri, row in rows(out / "train-index").items() if row["vector"]}
    vectors = examples | {uri: row["vector"] for uri, row in rows(out / "index").items()}
    for card in data["cards"]:
        others = (uri for uri in examples if uri != card["uri"])
        distances = {uri: np.linalg.norm(np.subtract(examples[uri], vectors[card["uri"]])) for uri in others}
        shown = [distances[data["examples"][place]["uri"]] for place in card["similar"]]
        assert shown == pytest.approx(sorted(distances.values())[:3], rel=0.02)


def test_rows_of_an_older_model_and_a_lost_input_get_a_note(reviewed, out):
    fuzzydist.train(out / "train-index", out / "model", threshold={"red": 0.99})
    fuzzydist.classify(out / "model", put(out / "new/1.png", picture("red", 200))[: -len("/1.png")], out / "results")
    shutil.rmtree(out / "new")
    summary, data = report(out, images=20)
    assert [each["threshold"] for each in data["classes"]] == [0.25, 0.25, 0.99]
    assert "new is no longer there" in summary.notes[-2]
    assert summary.notes[-1].startswith("45 of the 46 images were not scored by model")


def test_what_was_passed_over_is_that_of_the_latest_listing(in_process, tmp_path):
    put(tmp_path / "photos/a.png", picture("red", 0))
    files = [put(tmp_path / f"photos/{name}", "text") for name in ("a.mts", "b.mts", "a.doc")]
    for removed, expected in (([], [[[".mts", 2], [".doc", 1]]]), (files[:2], [[[".doc", 1]]]), (files[2:], [])):
        for file in removed:
            remove(file)
        fuzzydist.index(tmp_path / "photos", tmp_path / "index", **CHEAP)
        assert [each["kinds"] for each in report(tmp_path, table="index")[1]["passedOver"]] == expected


def test_the_command_writes_a_page_or_one_line_of_error(out):
    done = command("report", out / "results", "--out", out / "page.html", "--json")
    assert json.loads(done.stdout)["bytes"] == (out / "page.html").stat().st_size
    for table, name, options, cause in (
        ("results", "a.txt", {}, "End the name in .html"),
        ("index", "a.html", {"model": out / "model"}, "is an index, but"),
        ("model", "a.html", {}, "is not an index or a result table"),
    ):
        with pytest.raises(fuzzydist.FuzzydistError, match=cause):
            fuzzydist.report(out / table, out / name, **options)
        assert not (out / name).exists()


def test_samples_stay_bounded_and_keep_the_least_of_each_bucket():
    kept = samples.BucketSamples(depth=100, capacity=50)
    for part in np.array_split(np.random.default_rng(0).permutation(1000), 30):
        kept.add(part % 10, part.astype(float), part)
    assert kept.rows() == {bucket: list(range(bucket, 50, 10)) for bucket in range(10)}
    assert kept.counts == dict.fromkeys(range(10), 100)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), images=st.integers(1, 600), examples=st.integers(2, 40))
def test_nearest_agrees_with_scikit_learn(seed, images, examples):
    vectors, known = np.split(np.random.default_rng(seed).normal(size=(images + examples, 8)), [images])
    known = (known - known.mean(axis=0)) / known.std(axis=0)  # or a wide column would be scaled down
    expected, _ = NearestNeighbors(n_neighbors=min(3, examples)).fit(known).kneighbors(vectors)
    found = np.linalg.norm(vectors[:, None] - known[nearest(vectors, known, 3)], axis=2)
    assert found == pytest.approx(expected, abs=0.01)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), originals=st.lists(st.integers(0, 19), max_size=30))
def test_copies_need_both_close_vectors_and_the_same_outlines(seed, originals):
    random, sources = np.random.default_rng(seed), np.array([*range(20), *originals])
    vectors, greys = random.normal(size=(20, 64)), random.normal(size=(20, GREY_SIDE, GREY_SIDE))
    vectors[1], greys[3] = vectors[0], greys[2]
    vectors, greys = (each[sources] + random.normal(0, 0.05, each[sources].shape) for each in (vectors, greys))
    assert near_copies(vectors, greys).tolist() == sources.tolist()


def test_a_brighter_jpeg_is_a_near_copy(in_process, tmp_path):
    for colour in ("red", "green", "blue"):
        for seed in range(8):
            put(tmp_path / f"photos/{colour}-{seed}.png", picture(colour, seed))
    original = Image.open(io.BytesIO(picture("red", 3)))
    ImageEnhance.Brightness(original).enhance(1.03).save(tmp_path / "photos/copy.jpg", quality=95, subsampling=0)
    fuzzydist.index(tmp_path / "photos", tmp_path / "index", **CHEAP)
    cards = report(tmp_path, table="index")[1]["cards"]
    names = {card["id"]: Path(card["uri"]).name for card in cards}
    pairs = [{names[card["id"]], names[card["copyOf"]]} for card in cards if "copyOf" in card]
    assert pairs == [{"red-3.png", "copy.jpg"}]


@pytest.mark.parametrize("kind", ["review", "audit"])
def test_a_pages_scripts_use_only_names_that_they_define(kind):
    rules = ["no-undef", "no-redeclare", "no-shadow", "eqeqeq", "prefer-const"]
    rules += ["no-unused-vars"] if kind == "review" else []  # the audit uses only some of the shared helpers
    flags = [f"--global={BROWSER_GLOBALS}", *(f"--rule={rule}: error" for rule in rules)]
    line = [program("eslint"), "--no-config-lookup", "--stdin", *flags]
    done = subprocess.run(line, input=render.page_script(kind), text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_scripts_and_styles_are_formatted():
    pattern = f"{Path(render.__file__).parent}/assets/**/*.{{js,css}}"
    done = subprocess.run([program("prettier"), "--check", pattern], text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
