"""The columns of manifests, label files and tables of vectors, as other programs write them."""

import csv
import io
import unicodedata

import numpy as np
import pytest

from fuzzydist import FuzzydistError
from fuzzydist.sources import sheets
from fuzzydist.sources.labels.truth import TruthFiles
from tests.support.collections import put
from tests.support.listings import labels_of, listed, opened


def csv_of(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def read_both_ways(folder, content, names=("1.jpg",)):
    """Return the labels by path, which are the same for a manifest and for a label file."""
    for name in names:
        put(folder / name, "image")
    file = put(folder / "list.csv", content)
    found, files = labels_of(file, folder), TruthFiles([file])
    assert {name: sorted(files.about(f"{folder}/{name}").labels) for name in found} == found
    return found


@pytest.mark.parametrize(
    "content",
    [
        *(f"{name},label\n1.jpg,sea\n" for name in ("file_name", "Filename", "File Name", "image", "image_path")),
        "image,path,label\n7,1.jpg,sea\n",
        "Image\npath,label\n1.jpg,sea\n",
        "Image\nfile_name,labels\n1.jpg,sea\n",
    ],
)
def test_the_usual_names_of_the_path_column(tmp_path, content):
    assert read_both_ways(tmp_path, content) == {"1.jpg": ["sea"]}


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ('["sea", "old town"]', ["old town", "sea"]),
        ('["caf\\u00e9"]', ["café"]),
        ("['sea', \"it's\"]", ["it's", "sea"]),
        ("['sea'\n 'town']", ["sea", "town"]),
        ("[3, 12]", ["12", "3"]),
        ("[]", []),
        ("[old] town", ["[old] town"]),
        (sheets.guarded("[2019]"), ["[2019]"]),
    ],
)
def test_a_list_of_labels_in_one_cell(tmp_path, cell, labels, caplog):
    assert read_both_ways(tmp_path, csv_of(["path", "label"], ["1.jpg", cell])) == {"1.jpg": labels}
    assert not caplog.text


@pytest.mark.parametrize(
    ("labels", "suspect"),
    [
        (["sea", "town", "sea town"], "sea town"),
        (["sea;hill", "sea;town"], "sea;hill"),
        (["sea", "[sea, town]"], "[sea, town]"),
        (["clear farm", "clear river", "haze farm", "haze river", "clear farm river"], "clear farm"),
        (["golden retriever", "labrador retriever", "retriever", "tench, Tinca tinca", "AC/DC"], None),
    ],
)
def test_a_cell_that_only_looks_like_several_labels_gets_a_warning(tmp_path, caplog, labels, suspect):
    names = [f"{number}.jpg" for number in range(len(labels))]
    found = read_both_ways(tmp_path, csv_of(["path", "label"], *zip(names, labels, strict=True)), names)
    assert list(found.values()) == [[label] for label in labels]
    assert f"{suspect!r}, which looks like several" in caplog.text if suspect else not caplog.text


def test_columns_of_0_and_1(tmp_path, caplog):
    for number in range(3):
        put(tmp_path / f"{number}.jpg", "image")
    file = put(tmp_path / "list.csv", "image,sea,town\n0.jpg,1,TRUE\n1.jpg,0,0.0\n")
    assert labels_of(file, tmp_path) == {"0.jpg": [], "1.jpg": []}
    assert "add --label-columns sea,town" in caplog.text
    put(file, "image,sea,town\n0.jpg,1,TRUE\n1.jpg,0,0.0\n2.jpg,,\n")
    assert labels_of(file, tmp_path, label_columns="sea,town") == {"0.jpg": ["sea", "town"], "1.jpg": None, "2.jpg": []}
    with pytest.raises(FuzzydistError, match="has no column 'hill'"):
        labels_of(file, label_columns="sea,hill")


@pytest.mark.parametrize("folder_form", ["NFC", "NFD"])
@pytest.mark.parametrize("name_form", ["NFC", "NFD"])
def test_names_match_however_their_accents_are_composed(tmp_path, folder_form, name_form):
    stored = f"{unicodedata.normalize(folder_form, 'été')}/{unicodedata.normalize(name_form, 'が.jpg')}"
    typed = [(unicodedata.normalize(form, stored), form) for form in ("NFC", "NFD")]
    assert read_both_ways(tmp_path, csv_of(["path", "label"], *typed), [stored]) == {stored: ["NFC", "NFD"]}


def test_a_line_without_end_is_refused_at_the_limit(tmp_path):
    with (tmp_path / "list.csv").open("wb") as file:
        file.write(b"path,label\n")
        file.truncate(3_000_000_000)
    with pytest.raises(FuzzydistError, match="line 2 has more than 4,000,000 characters"):
        labels_of(tmp_path / "list.csv")


def vectors_of(file):
    return [row["vector"] for row in listed(opened(file, vectors=True))]


@pytest.mark.parametrize("names", [["Unnamed: 0"], ["", "Unnamed: 0.1", "Unnamed: 0"], ["level_0", "index"], ["...1"]])
def test_row_numbers_are_no_features(tmp_path, names):
    rows = [[number] * len(names) + [number / 2, 7] for number in (0, 1, 5)]
    assert vectors_of(put(tmp_path / "v.csv", csv_of([*names, "x", "y"], *rows))) == [[0, 7], [0.5, 7], [2.5, 7]]


def test_a_real_feature_stays_and_a_counting_one_gets_a_warning(tmp_path, caplog):
    file = put(tmp_path / "v.csv", csv_of(["index", "n"], *([1.33, number] for number in range(30))))
    assert vectors_of(file)[2] == pytest.approx([1.33, 2])
    assert "The column 'n'" in caplog.text


def test_long_vectors_in_csv(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(2, 8192))
    as_lists = csv_of(["id", "embedding"], *((number, vector.tolist()) for number, vector in enumerate(vectors)))
    for content in (as_lists, csv_of(range(8192), *vectors.tolist())):
        np.testing.assert_allclose(vectors_of(put(tmp_path / "v.csv", content)), vectors, rtol=1e-6)
    with pytest.raises(FuzzydistError, match="cut short with"):
        vectors_of(put(tmp_path / "v.csv", csv_of(["id", "embedding"], [1, vectors[0]])))
