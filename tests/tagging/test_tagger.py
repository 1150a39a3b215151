"""A tagger gives what `classify` gives, whatever form an image has."""

import io
import pickle
import shutil
import subprocess
import sys
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import ExifTags, Image

import fuzzydist
from fuzzydist.storage.location import storage
from fuzzydist.tagging import tagger as module
from tests.support.collections import collection, picture, put, rows
from tests.support.networks import PLAIN_COLOURS, onnx_file
from tests.support.vectors import points, vector_file


def loaded(path):
    return Image.open(path).convert("RGB")


FILES = {
    "text": str,
    "path": Path,
    "bytes": lambda path: Path(path).read_bytes(),
    "memory view": lambda path: memoryview(Path(path).read_bytes()),
    "open file": lambda path: io.BytesIO(Path(path).read_bytes()),
    "opened image": Image.open,
    "Hugging Face's": lambda path: {"bytes": Path(path).read_bytes(), "path": "elsewhere.png"},
}
PIXELS = {"loaded image": loaded, "array": lambda path: np.asarray(loaded(path))}


def assert_as_in(row, found, leaving=("uri",)):
    expected = {name: row[name] for name in found.to_dict() if name not in leaving}
    expected |= {name: pytest.approx(row[name], abs=1e-5) for name in ("scores", "confidences") if row[name]}
    assert {name: getattr(found, name) for name in expected} == expected


@pytest.mark.parametrize("form", FILES)
def test_a_file_in_any_form_gets_its_row(job, form):
    results = rows(job / "out/results")
    found = fuzzydist.load(job / "out/model").predict(map(FILES[form], results))
    for row, each in zip(results.values(), found, strict=True):
        assert_as_in(row, each, () if form in ("text", "path") else ("uri",))
    assert sorted(each.tagged_by or each.error_kind for each in found) == ["damaged", *["model"] * 6, "person"]


@pytest.mark.parametrize("descriptor", ["dinov2", "sift", "onnx"])
def test_every_descriptor_gives_its_rows_for_files_and_for_pixels(in_process, tmp_path, descriptor):
    options = {"descriptor": descriptor, "size": 56}
    if descriptor == "onnx":
        options = {"descriptor": onnx_file(tmp_path / "net.onnx"), "crop": 0.5, **PLAIN_COLOURS}
    examples, photos = (
        collection(tmp_path / "examples", 4, ["red", "blue"]),
        collection(tmp_path / "photos", 1, first=9),
    )
    exif, turned = Image.Exif(), Image.open(io.BytesIO(picture("red", 50))).resize((60, 40))
    exif[ExifTags.Base.Orientation] = 6
    turned.save(f"{photos}/turned.png", exif=exif)
    turned.resize((900, 600)).save(large := f"{photos}/large.jpg", exif=exif)
    fuzzydist.run(train=examples, input=photos, out=tmp_path / "out", **options)
    tagger = fuzzydist.load(tmp_path / "out/model")
    for uri, row in rows(tmp_path / "out/results").items():
        assert_as_in(row, tagger.predict(Image.open(uri)))
        for form, convert in PIXELS.items():
            if uri != large and (form, Path(uri).name) != ("array", "turned.png"):  # an array has no EXIF
                assert_as_in(row, tagger.predict(convert(uri)), ("uri", "digest"))


def test_a_model_of_vectors_takes_vectors(in_process, tmp_path):
    examples = vector_file(tmp_path / "examples.csv", {"cat": 12, "dog": 12})
    fuzzydist.run(
        train=examples, input=vector_file(tmp_path / "new.csv", {"cat": 2}, 50), out=tmp_path, descriptor="vectors"
    )
    tagger, vectors, results = fuzzydist.load(tmp_path / "model"), points("cat", [50, 51]), rows(tmp_path / "results")
    for found in (tagger.predict(vectors), tagger.predict(vectors.tolist()), [*map(tagger.predict, vectors.tolist())]):
        for key, each in zip(sorted(results), found, strict=True):
            assert_as_in(results[key], each)
    bad = tagger.predict([vectors[0][:5], vectors[0] * np.nan, picture("red", 0), "a.png", None])
    assert [each.error_kind for each in bad] == ["bad_vector"] * 5
    assert tagger(pa.table({"embedding": vectors.tolist()}))["label"].to_pylist() == ["cat", "cat"]
    assert tagger.explain(vectors[0]).label == "cat"


def test_one_bad_image_is_one_error(job):
    with Image.open(job / "photos/red/100.png") as closed:
        pass
    red = np.asarray(loaded(job / "photos/red/100.png"))
    bad = [
        (b"", "empty"),
        (None, "empty"),
        (np.zeros((0, 4, 3), np.uint8), "empty"),
        (b"text", "not_image"),
        (7, "not_image"),
        (io.StringIO("text"), "not_image"),
        (red / 255, "not_image"),
        (red.transpose(2, 0, 1), "not_image"),
        (closed, "missing"),
        (job / "photos/none.png", "missing"),
        (job / "photos", "missing"),
        ("https://example.invalid/a.png", "bad_name"),
        ("a\0.png", "bad_name"),
    ]
    found = fuzzydist.load(job / "out/model").predict([each for image, _ in bad for each in (image, red)] * 2)
    assert [each.error_kind for each in found[::2]] == [kind for _, kind in bad] * 2
    assert all(each.error and each.labels is None for each in found[::2])
    assert {(each.label, each.error) for each in found[1::2]} == {("red", None)}
    assert found.to_arrow().schema == fuzzydist.Tagger.schema


def test_an_image_that_was_changed_after_opening_is_tagged_as_it_is_now(job):
    tagger, image = fuzzydist.load(job / "out/model"), Image.open(job / "photos/red/100.png")
    assert tagger.predict(image).label == tagger.predict({"bytes": picture("red", 100), "path": None}).label == "red"
    image.paste(loaded(job / "photos/blue/100.png"))
    assert tagger.predict(image).label == "blue"
    large = image.resize((1500, 1500))
    tagger.explain(large)
    assert large.size == (1500, 1500)
    stack = np.stack([loaded(job / f"photos/{colour}/100.png") for colour in ("red", "blue")])
    assert [each.label for each in tagger.predict(stack)] == ["red", "blue"]


def test_a_version_on_s3_tags_images_there_and_members_of_archives(job, bucket, tmp_path):
    for file in filter(Path.is_file, (job / "out/model").rglob("*")):
        storage(bucket).write(f"{bucket}/model/{file.relative_to(job / 'out/model')}", file)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("b.png", picture("blue", 100))
    version = fuzzydist.load(job / "out/model").id
    images = [put(f"{bucket}/a.png", picture("red", 100)), f"{tmp_path}/a.zip#b.png"]
    found = fuzzydist.load(f"{bucket}/model@{version}").predict(images)
    assert [(each.uri, each.label, each.model) for each in found] == [
        (images[0], "red", version),
        (images[1], "blue", version),
    ]


def test_a_pickle_needs_neither_ray_nor_the_models_folder(job, tmp_path):
    shutil.copytree(job / "out/model", tmp_path / "model")
    (tmp_path / "pickle").write_bytes(pickle.dumps(fuzzydist.load(tmp_path / "model")))
    shutil.rmtree(tmp_path / "model")
    program = """
import pickle, sys, fuzzydist
found = pickle.load(open(sys.argv[1], "rb")).predict(sys.argv[2])
fuzzydist.load(sys.argv[3]).explain(sys.argv[2])
print(found.labels, found.tagged_by, "ray" in sys.modules)
"""
    arguments = [tmp_path / "pickle", job / "photos/red/told.png", job / "out/model"]
    assert subprocess.check_output([sys.executable, "-c", program, *arguments], text=True) == "['green'] person False\n"


def test_a_worker_loads_once_however_often_it_unpickles(job):
    data = pickle.dumps(fuzzydist.load(job / "out/model"))
    loads = module._extractor.cache_info().misses
    assert pickle.loads(data) is pickle.loads(data)
    assert pickle.loads(data).predict(picture("red", 100)).label == "red"
    assert module._extractor.cache_info().misses == loads


def test_threads_share_a_tagger_and_leave_the_programs_warnings_alone(job):
    tagger, images = fuzzydist.load(job / "out/model"), list(rows(job / "out/results")) * 30
    expected, filters = [*map(tagger.predict, images)], list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(tagger.predict, images)) == expected
    assert warnings.filters == filters


def test_a_batch_keeps_its_own_columns(job):
    tagger, batch = fuzzydist.load(job / "out/model"), pa.table({"photo": [picture("red", 100), None], "label": [1, 2]})
    with pytest.raises(fuzzydist.UsageError, match="no column bytes or image or path or uri, but photo, label"):
        tagger(batch)
    with pytest.raises(fuzzydist.UsageError, match="a column 'label' already"):
        tagger(batch, "photo")
    tagged = tagger(batch, "photo", "p_")
    assert tagged.select(["label", "p_label", "p_error_kind"]).to_pydict() == {
        "label": [1, 2],
        "p_label": ["red", None],
        "p_error_kind": [None, "empty"],
    }
    assert tagger(batch.slice(0, 0), "photo", "p_").schema == tagged.schema
    assert tagger(batch["photo"].slice(0, 0)).type == tagger(batch["photo"]).type == pa.struct(tagger.schema)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.stack([loaded(job / "photos/blue/100.png")]))
    assert tagger(pa.table({"image": tensors}))["label"].to_pylist() == ["blue"]
    with pytest.raises(fuzzydist.UsageError, match="found Table"):
        tagger.predict(batch)


def test_the_verbs_take_an_image_in_memory_or_say_what_does(job, tmp_path):
    path = job / "photos/red/told.png"
    from_file, from_bytes = (fuzzydist.explain(job / "out/model", each) for each in (path, path.read_bytes()))
    assert from_bytes.to_dict() == from_file.to_dict() | {"uri": None}
    with pytest.raises(fuzzydist.FuzzydistError, match="This image cannot be used: not an image"):
        fuzzydist.explain(job / "out/model", b"text")
    for images in (path.read_bytes(), [loaded(path)], np.zeros((4, 4, 3), np.uint8)):
        with pytest.raises(fuzzydist.UsageError, match=r"fuzzydist\.load"):
            fuzzydist.classify(job / "out/model", images, tmp_path / "results")


def test_a_notebook_shows_a_picture_and_tables_in_which_names_stay_text(job, tmp_path):
    tagger, image = fuzzydist.load(job / "out/model"), put(tmp_path / "<img onerror=x>$a$.png", picture("red", 100))
    why = tagger.explain(image, top=1)
    assert Image.open(io.BytesIO(why._repr_png_())).width > 1000
    assert why._repr_html_().startswith('<img src="data:image/png;base64,')
    for shown in (why, tagger.predict(image), tagger.predict([image])):
        assert "&lt;img onerror=x&gt;<span>$</span>a" in shown._repr_html_()
        assert "<img onerror" not in shown._repr_html_()
    classes = fuzzydist.status(job / "out/model")._repr_html_()
    assert "<th>examples</th>" in classes
    assert "<tr><td>blue</td><td>8</td>" in classes
