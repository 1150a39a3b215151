"""`inspect` finds what has been planted, and nothing else."""

import csv
import io
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance

import fuzzydist
from fuzzydist.inspection import labels, neighbours
from fuzzydist.inspection.copies import grouped
from fuzzydist.inspection.overlay import COPY_SHIFT, LEAK_SHIFT, match, miniature
from tests.support.collections import CHEAP, picture, put
from tests.support.commands import command_line
from tests.support.vectors import CENTRES, points, vector_index

pytestmark = pytest.mark.usefixtures("in_process")


def photo(colour, seed):
    return Image.open(io.BytesIO(picture(colour, seed))).resize((200, 160), Image.Resampling.BICUBIC)


def jpeg(image, quality=92):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


COPIES = {
    "recompressed": lambda image: jpeg(image, 30),
    "smaller": lambda image: jpeg(image.reduce(2)),
    "brighter": lambda image: jpeg(ImageEnhance.Brightness(image).enhance(1.25)),
    "cropped": lambda image: jpeg(image.crop((10, 8, 190, 152))),
}


def issues(summary, kind):
    """Return the `duplicate_of`, or else the `suggested`, of each image with this issue, by their short names."""

    def short(text):
        return text and text.rpartition("/")[2].rpartition("#")[2]

    found = [row for row in summary.to_arrow().to_pylist() if row["issue"] == kind]
    assert summary.issues[kind] == len(found)
    assert all(0 < row["score"] <= 1 for row in found)
    return {short(row["path"]): short(row["duplicate_of"] or row["suggested"]) for row in found}


@pytest.fixture(scope="module")
def planted(in_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted").resolve()
    for colour in ("red", "green"):
        for seed in range(8):
            put(folder / f"train/{colour}/{colour}{seed}.jpg", jpeg(photo(colour, seed)))
    for seed, (name, change) in enumerate(COPIES.items()):
        put(folder / f"train/red/{name}.jpg", change(photo("red", seed)))
    put(folder / "train/green/identical.jpg", jpeg(photo("red", 5)))
    put(folder / "train/green/torn.jpg", "no picture")
    put(folder / "test/leaked.jpg", COPIES["smaller"](photo("green", 1)))
    put(folder / "test/same.jpg", jpeg(photo("green", 2)))
    put(folder / "test/fresh.jpg", jpeg(photo("green", 50)))
    for name in ("train", "test"):
        fuzzydist.index(folder / name, folder / f"{name}-index", **CHEAP)
    return folder


def test_copies_conflicts_and_leaks_are_listed_and_nothing_changes(planted, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in planted.rglob("*")}
    summary = fuzzydist.inspect([planted / "train-index", planted / "test-index"], out=tmp_path / "issues.csv")
    copies = {f"{name}.jpg": f"red{seed}.jpg" for seed, name in enumerate(COPIES)} | {"identical.jpg": "red5.jpg"}
    assert issues(summary, "duplicate") == copies
    assert issues(summary, "conflict") == {"identical.jpg": "red5.jpg", "red5.jpg": "identical.jpg"}
    assert issues(summary, "wrong_label") == {"identical.jpg": "red"}
    assert issues(summary, "leak") == {"leaked.jpg": "green1.jpg", "same.jpg": "green2.jpg"}
    assert summary.notes == ["1 images have an error, and are left out. `fuzzydist status` shows why."]
    with (tmp_path / "issues.csv").open(encoding="utf-8-sig") as file:
        header, *lines = csv.reader(file)
    assert (header, len(lines)) == (["path", "issue", "suggested", "score", "duplicate_of"], len(summary.rows))
    assert before == {path: path.stat().st_mtime_ns for path in planted.rglob("*")}


def test_on_ray_it_finds_the_same(ray, planted):
    here, there = (fuzzydist.inspect(planted / "train-index", workers=workers) for workers in (None, 2))
    assert there.rows == here.rows


def test_a_copy_of_an_image_that_has_been_deleted_is_no_duplicate(in_process, place):
    first, _ = (put(f"{place}/photos/{n}.jpg", jpeg(photo("red", 0), 90 - 30 * n)) for n in range(2))
    fuzzydist.index(f"{place}/photos", f"{place}/index", **CHEAP)
    assert issues(fuzzydist.inspect(f"{place}/index"), "duplicate") == {"1.jpg": "0.jpg"}
    put(first, jpeg(photo("blue", 0)))
    summary = fuzzydist.inspect(f"{place}/index")
    assert not issues(summary, "duplicate")
    assert f"such as {first}" in summary.notes[0]


def test_deleting_the_duplicates_leaves_a_file_of_every_picture_and_its_metadata(in_process, tmp_path):
    linked, in_linked_folder, stripped, deleted = (jpeg(photo("red", seed)) for seed in range(4))
    os.symlink(put(tmp_path / "photos/originals/linked.jpg", linked), tmp_path / "photos/a.jpg")
    put(tmp_path / "photos/2020/b.jpg", in_linked_folder)
    os.symlink(tmp_path / "photos/2020", tmp_path / "photos/x")
    put(tmp_path / "photos/c.jpg", stripped)
    photo("red", 2).save(tmp_path / "photos/with-caption.jpg", quality=92, comment="Anna")
    put(tmp_path / "photos/d.jpg", deleted)
    put(tmp_path / "photos/last.jpg", deleted)
    fuzzydist.index(tmp_path / "photos", tmp_path / "index", **CHEAP)
    os.remove(tmp_path / "photos/d.jpg")
    assert issues(fuzzydist.inspect(tmp_path / "index"), "duplicate") == {
        "c.jpg": "with-caption.jpg",
        "d.jpg": "last.jpg",
    }


def test_what_only_resembles_a_picture_does_not_match_it():
    original, with_animal = photo("grey", 1), photo("grey", 1)
    ImageDraw.Draw(with_animal).ellipse((90, 70, 110, 86), "black", "white", 3)
    tinted = Image.merge(
        "RGB", [band.point(lambda value, n=n: value * (1.2 - 0.3 * n)) for n, band in enumerate(original.split())]
    )
    other_crop = original.crop((30, 0, 200, 160))
    first, *others = (miniature(jpeg(each)) for each in (original, photo("grey", 2), with_animal, tinted, other_crop))
    assert [match(first, other, COPY_SHIFT) for other in others] == [0] * 4
    assert match(first, others[-1], LEAK_SHIFT) > 0.9
    pale = Image.blend(original, tinted, 0.3)
    assert not match(miniature(jpeg(pale)), miniature(jpeg(pale.convert("L"))), COPY_SHIFT)
    black, white = (miniature(jpeg(Image.new("RGB", (50, 50), colour))) for colour in ("black", "white"))
    assert (match(black, black, COPY_SHIFT), match(black, white, COPY_SHIFT), match(black, first, COPY_SHIFT)) == (
        1,
        0,
        0,
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 40), min_size=2, max_size=40), st.randoms())
def test_each_copy_matches_its_original_which_is_better_and_no_copy(places, random):
    """Images lie on a line, and match within 3. Each is a candidate only with the next one along it."""
    places, ranked = np.array(places), np.array(random.sample(range(len(places)), len(places)))
    order, ranks = np.argsort(places), np.argsort(ranked)
    candidates = np.column_stack([order[:-1], order[1:]])
    found = grouped(len(places), candidates, lambda pairs: 1.0 * (np.ptp(places[pairs], axis=1) <= 3), lambda: ranked)
    copies = np.flatnonzero(found.originals >= 0)
    originals = found.originals[copies]
    assert (abs(places[copies] - places[originals]) <= 3).all()
    assert (found.originals[originals] == -1).all()
    assert (ranks[originals] < ranks[copies]).all()
    apart = places * 4  # now only equal ones match, so every group must be whole
    found = grouped(len(places), candidates, lambda pairs: 1.0 * (np.ptp(apart[pairs], axis=1) <= 3), lambda: ranked)
    assert (found.originals < 0).sum() == len(set(places))


def animals(count=60):
    return {
        f"{kind}-{n}": ([kind], vector)
        for kind in ("cat", "dog", "crab")
        for n, vector in enumerate(points(kind, range(count)))
    }


@pytest.mark.parametrize("is_large", [False, True])
def test_vectors_show_wrong_labels_copies_and_outliers_however_they_are_stored(tmp_path, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(neighbours, "MOST_EXACT", 10)
        monkeypatch.setattr(neighbours, "CELL_IMAGES", 15)
        monkeypatch.setattr(labels, "BLOCK_IMAGES", 50)
    images = animals()
    for name, label in (("cat-1", "dog"), ("dog-2", "crab"), ("crab-3", "cat")):
        images[name] = [label], images[name][1]
    images["cat-4 again"] = ["cat"], images["cat-4"][1] + 0.01
    images |= {f"dog-5 copy {n}": ([], images["dog-5"][1] + n * 1e-3) for n in range(1, 30)}
    images |= {"far": ([], -3 * CENTRES["cat"]), "only one": (["fox"], points("fox", [0])[0])}
    summary = fuzzydist.inspect(vector_index(tmp_path / "index", images))
    assert issues(summary, "wrong_label") == {"cat-1": "cat", "dog-2": "dog", "crab-3": "crab"}
    assert issues(summary, "duplicate") == {"cat-4 again": "cat-4"} | {f"dog-5 copy {n}": "dog-5" for n in range(1, 30)}
    assert next(iter(issues(summary, "outlier"))) == "far"
    assert (summary.issues["conflict"], summary.issues["outlier"] < 5) == (0, True)
    reordered = vector_index(tmp_path / "other", dict(reversed(images.items())), shards=7)
    assert issues(fuzzydist.inspect(reordered), "duplicate") == issues(summary, "duplicate")


def test_labels_come_from_files_and_folders_that_are_no_classes_give_a_note(tmp_path):
    images = animals(20)
    by_year = vector_index(
        tmp_path / "index", {key: ([str(2020 + n % 4)], each[1]) for n, (key, each) in enumerate(images.items())}
    )
    summary = fuzzydist.inspect(by_year)
    assert not summary.issues["wrong_label"]
    assert "--no-source-labels" in summary.notes[0]
    assert not fuzzydist.inspect(by_year, source_labels=False).notes
    said = (
        {key: each[0][0] for key, each in images.items()} | {"cat-0": "dog"} | {f"crab-{n}": "" for n in range(1, 20)}
    )
    file = put(
        tmp_path / "labels.csv", "path,label\n" + "".join(f"/v.csv#{key},{label}\n" for key, label in said.items())
    )
    assert issues(fuzzydist.inspect(by_year, labels=file), "wrong_label") == {"cat-0": "cat"}
    said["crab-0"] = "cat"
    put(file, "path,label\n" + "".join(f"/v.csv#{key},{label}\n" for key, label in said.items()))
    assert issues(fuzzydist.inspect(by_year, labels=file), "wrong_label") == {"cat-0": "cat", "crab-0": None}


def test_a_shared_group_is_a_leak(tmp_path):
    train = vector_index(tmp_path / "train", animals(5), groups={"cat-1": "visit", "dog-1": "other"})
    new = {f"new-{n}": (["cat"], vector) for n, vector in enumerate(points("cat", [50, 51, 52]))}
    test = vector_index(tmp_path / "test", new, groups={"new-0": "visit", "new-1": "third"})
    assert issues(fuzzydist.inspect([train, test]), "leak") == {"new-0": "cat-1"}


@pytest.mark.parametrize(
    "vectors", [[[1, 2]], [[1, 2]] * 3, [[0], [1]], np.random.default_rng(0).random((300, 2))], ids=len
)
def test_a_tiny_or_flat_index_has_only_its_true_copies(tmp_path, vectors):
    index = vector_index(tmp_path / "index", {str(n): (["a"], vector) for n, vector in enumerate(vectors)})
    summary = fuzzydist.inspect(index, out=tmp_path / "page.html")
    assert summary.issues["duplicate"] == len(vectors) - len(np.unique(vectors, axis=0))


def test_what_cannot_be_inspected_is_refused(planted, tmp_path):
    vectors = vector_index(tmp_path / "vectors", animals(2))
    with command_line(planted) as run:
        for arguments, status, message in (
            ("train-index --out issues.txt", 2, "Cannot tell the format"),
            ("train-index --out train-index/issues.csv", 2, "lies inside the table"),
            ("train-index train-index", 2, "each of them once"),
            ("train", 1, "is not an index"),
            (f"train-index {vectors}", 1, "was built with vectors of length 48"),
        ):
            assert message in run(f"fuzzydist inspect {arguments}", status)
        assert '"duplicate": 5' in run("fuzzydist inspect train-index --json")
