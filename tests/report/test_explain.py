import io
import json
import logging
import os
import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image

import fuzzydist
from benchmarks.training import train
from fuzzydist import FuzzydistError, UsageError
from fuzzydist.descriptors.decode import decode
from fuzzydist.descriptors.dinov2 import Dinov2Extractor
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.fuzzy.features import Features
from fuzzydist.fuzzy.fqrc.relative import Ordering
from fuzzydist.models.entries import TrainedClass
from fuzzydist.models.files import write_arrays
from fuzzydist.models.model import Model
from fuzzydist.options import MethodOptions, RankingOptions
from fuzzydist.report.figures.explanation import badge_corners
from fuzzydist.report.figures.sketches import sketch
from fuzzydist.storage.location import storage
from fuzzydist.tables.features import as_features
from tests.support.collections import put, rows
from tests.support.commands import command

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "error::RuntimeWarning", "error::matplotlib.MatplotlibDeprecationWarning"
)

SCENES = ("city", "coast", "mountain")
EXAMPLES = 8


def sketch_jpeg(scene, seed):
    data = io.BytesIO()
    sketch(scene, seed).save(data, "JPEG")
    return data.getvalue()


@pytest.fixture(scope="module")
def job(in_process, tmp_path_factory):
    """The output of a real run, whose examples are members of a tar."""
    folder = tmp_path_factory.mktemp("explained")
    with tarfile.open(folder / "examples.tar", "w") as tar:
        for scene in SCENES:
            for seed in range(EXAMPLES):
                tar.add(put(folder / "example.jpg", sketch_jpeg(scene, seed)), f"{scene}/{seed}.jpg")
    for scene in ("mountain", "coast+mountain", "chequers"):
        put(folder / "new" / f"{scene}.jpg", sketch_jpeg(scene, 99))
    labels = [f"examples.tar#{scene}/{seed}.jpg,{scene}\n" for scene in SCENES for seed in range(EXAMPLES)]
    put(folder / "labels.csv", "path,label\n" + "".join(labels))
    fuzzydist.run(
        train=folder / "examples.tar",
        input=folder / "new",
        out=folder / "out",
        labels=folder / "labels.csv",
        size=112,
        workers=1,
    )
    return folder


def quick_model(location, options, descriptor="orb", names=SCENES, ordering=None, cut=0.0):
    """Save a model that is trained in this process. No index has its examples."""
    recipe = new_recipe(descriptor, 64)
    extract = recipe.extractor(None)
    pictures = [decode(sketch_jpeg(scene, seed), 64) for scene in SCENES for seed in range(EXAMPLES)]
    features = Features.concatenate([as_features(extract(picture), recipe) for picture in pictures])
    scorer = train(features, np.repeat(np.eye(3, dtype=bool), EXAMPLES, axis=0), options, ordering)
    digests = {"examples.digests": np.arange(len(pictures), dtype=np.uint8).repeat(16).reshape(-1, 16)}
    files = [write_arrays(str(location), "classes", arrays | digests) for arrays in scorer.classes]
    classes = {name: TrainedClass(file, "", [], 8, 1, 1, None, False) for name, file in zip(names, files, strict=True)}
    shared = write_arrays(str(location), "shared", scorer.shared)
    model = Model(str(location), recipe, options, RankingOptions(cut), None, shared, classes, [], [], None)
    return model.save(Model.find(str(location)))


def sum_of_parts(explained):
    return explained["constant"] + sum(part["contribution"] for part in explained["rules"] + explained["attributes"])


def size(uri):
    return Image.open(io.BytesIO(storage(str(uri)).read(str(uri))), formats=["PNG"]).size


def test_contributions_add_up_to_the_stored_score(job):
    for uri, row in rows(job / "out/results").items():
        why = fuzzydist.explain(job / "out/model", uri)
        for key in ("label", "labels", "possible", "ranking", "model"):
            assert getattr(why, key) == row[key]
        assert {explained["name"]: sum_of_parts(explained) for explained in why.classes} == pytest.approx(
            row["scores"], abs=1e-5
        )
        sums = why.to_arrow().group_by("class").aggregate([("contribution", "sum")]).to_pydict()
        assert dict(zip(*sums.values(), strict=True)) == pytest.approx(row["scores"], abs=1e-5)


def test_the_network_runs_once(job, tmp_path, monkeypatch):
    calls, tokens = [], Dinov2Extractor.tokens
    monkeypatch.setattr(Dinov2Extractor, "tokens", lambda *arguments: calls.append(1) or tokens(*arguments))
    why = fuzzydist.explain(job / "out/model", job / "new/mountain.jpg", tmp_path / "why.png")
    assert why.classes[0]["point"]  # the heat map's strongest
    assert len(calls) == 1


def test_the_evidence_lies_on_the_thing_and_not_beside_it(job, tmp_path):
    both = Image.new("RGB", (512, 256))
    both.paste(sketch("city", 50), (0, 0))
    both.paste(sketch("mountain", 50), (256, 0))
    both.save(tmp_path / "both.png")
    why = fuzzydist.explain(job / "out/model", tmp_path / "both.png", class_="city,mountain")
    classes = {explained["name"]: explained for explained in why.classes}
    assert classes.keys() == {"city", "mountain"}
    assert classes["city"]["point"][0] < 0.5 < classes["mountain"]["point"][0]
    half_a_patch = 7 / 112
    assert classes["city"]["regions"][0]["box"][2] < 0.5 + half_a_patch
    assert classes["mountain"]["regions"][0]["box"][0] > 0.5 - half_a_patch


def test_boxes_that_share_a_corner_each_show_their_number():
    boxes = [(10, 10, 50, 50), (10, 10, 90, 20), (15, 20, 30, 30), (10, 60, 30, 30)]
    assert badge_corners(boxes) == [(10, 10), (28, 10), (46, 20), (10, 60)]


def test_an_unknown_image_has_a_true_sentence_for_every_class(job, tmp_path):
    why = fuzzydist.explain(job / "out/model", job / "new/chequers.jpg", tmp_path / "why.png")
    assert why.label is None
    assert "none of these" in str(why)
    assert why.ruled_out.keys() == set(SCENES)
    for explained in why.classes:
        name, value, edge = re.search(
            r"\((\w+) is (\S+), and must be above (\S+)\)\.$", explained["ruled_out"]
        ).groups()
        (attribute,) = (each for each in explained["attributes"] if each["name"] == name)
        assert attribute["membership"] == 0
        assert (attribute["value"], attribute["trapezoid"][0]) == pytest.approx((float(value), float(edge)), abs=0.005)


def test_patches_come_from_the_class_and_are_left_out_when_out_of_reach(job, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fuzzydist"), "propagate", True)
    member = f"{job}/examples.tar#mountain/0.jpg"
    why = fuzzydist.explain(job / "out/model", member, tmp_path / "with.png", top=1)
    assert not caplog.records
    examples = {row["digest"]: uri for uri, row in rows(job / "out/train-index").items()}
    sources = [examples[patch["digest"]] for rule in why.classes[0]["strong_rules"] for patch in rule["patches"]]
    assert sources
    assert all("#mountain/" in uri for uri in sources)

    shutil.copytree(job / "out/model", tmp_path / "model")
    moved = Model.open(tmp_path / "model")
    replace(moved, indexes=[str(tmp_path / "gone")]).save(moved)
    assert fuzzydist.explain(tmp_path / "model", member, tmp_path / "without.png", top=1).classes == why.classes
    assert "out of reach" in caplog.text
    assert size(tmp_path / "with.png") == size(tmp_path / "without.png")
    assert (tmp_path / "with.png").read_bytes() != (tmp_path / "without.png").read_bytes()


OPENNESS = Ordering(("open $sky$",), np.array([[1.0, 3.0, 2.0]]))


@pytest.mark.parametrize(
    ("options", "descriptor", "ordering", "attributes"),
    [
        (MethodOptions(), "sift", OPENNESS, ["likeness", "typicality", "open $sky$"]),
        (MethodOptions("rules"), "orb", None, ["votes"]),
        (MethodOptions("fqrc"), "orb", None, ["likeness", "typicality"]),
        (MethodOptions("rules", paper=True), "sift", None, []),
        (MethodOptions("fqrc", paper=True), "orb", OPENNESS, ["open $sky$"]),
        (MethodOptions("fqrc", paper=True), "orb", None, ["feature 1", "feature 2", "feature 3"]),
        (MethodOptions("fqrc", paper=True, sum_memberships=True), "orb", OPENNESS, ["open $sky$"]),
    ],
    ids=["merged", "rules", "fqrc", "paper-rules", "paper-relative", "paper-fqrc", "paper-summed"],
)
def test_every_method_is_explained(tmp_path, options, descriptor, ordering, attributes):
    quick_model(tmp_path / "model", options, descriptor, ordering=ordering)
    seen = put(tmp_path / "seen.jpg", sketch_jpeg("mountain", 0))
    Image.new("RGB", (300, 2)).save(tmp_path / "blank.png")  # it has no keypoints
    for image in (tmp_path / "blank.png", seen):
        why = fuzzydist.explain(tmp_path / "model", image, tmp_path / "why.png", top=1)
        (explained,) = json.loads(json.dumps(why.to_dict(), allow_nan=False))["classes"]
        assert sum_of_parts(explained) == pytest.approx(why.scores[explained["name"]], abs=1e-5)
        assert [each["name"] for each in explained["attributes"]][:3] == attributes
        assert why.ruled_out.keys() == set(SCENES) - set(why.possible)
        assert "α-cut" not in str(why)
        assert bool(explained["regions"]) == (image == seen and options.method != "fqrc")
        assert size(tmp_path / "why.png") > (1000, 0)


def test_the_alpha_cut_is_named_where_it_is_the_cause(tmp_path):
    quick_model(tmp_path / "model", MethodOptions("fqrc", paper=True, sum_memberships=True), cut=0.99)
    why = fuzzydist.explain(tmp_path / "model", put(tmp_path / "a.jpg", sketch_jpeg("coast", 0)))
    assert why.ruled_out["coast"] == "coast is ruled out: its confidence is below the model's α-cut of 0.99."


def test_odd_names_stay_text_whatever_the_settings(tmp_path, caplog):
    names = sorted([r"$\nonsense{ <b>&amp; 100%$", "猫 قطة बिल्ली 🐈", "long\tname " * 30])
    quick_model(tmp_path / "model", MethodOptions("fqrc"), names=names)
    image = put(tmp_path / "$x^$ 写真.jpg", sketch_jpeg("coast", 0))
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight"}):
        why = fuzzydist.explain(tmp_path / "model", image, tmp_path / "why.png")
        assert matplotlib.rcParams["text.usetex"]
    assert sorted(explained["name"] for explained in why.classes) == names
    assert not [record for record in caplog.records if record.name.startswith("matplotlib")]
    pixels = np.asarray(Image.open(tmp_path / "why.png").convert("L"))
    assert (pixels[:, -20:] == 255).all(), "text runs into the margin"


def test_an_earlier_version_is_explained_from_s3_to_s3(bucket):
    first = quick_model(f"{bucket}/model", MethodOptions("rules"))
    quick_model(f"{bucket}/model", MethodOptions("fqrc"))
    image = put(f"{bucket}/a.jpg", sketch_jpeg("coast", 0))
    why = fuzzydist.explain(f"{bucket}/model@{first.id}", image, f"{bucket}/why.png", top=1)
    assert why.model == first.id
    assert why.classes[0]["rules"]
    assert size(f"{bucket}/why.png") > (1000, 0)


def test_the_command_prints_json_and_needs_no_ray(tmp_path):
    quick_model(tmp_path / "model", MethodOptions())
    put(tmp_path / "path" / "ray.py", "raise ImportError('explain must not need Ray')")
    path = os.pathsep.join([str(tmp_path / "path"), str(Path(fuzzydist.__file__).parents[1])])
    image = put(tmp_path / "a.jpg", sketch_jpeg("coast", 0))
    done = command("explain", tmp_path / "model", image, "--class", "city", "--json", env={"PYTHONPATH": path})
    (explained,) = json.loads(done.stdout)["classes"]
    assert (explained["name"], sum_of_parts(explained)) == ("city", pytest.approx(explained["score"]))


def test_bad_input_is_refused_and_nothing_is_written(tmp_path):
    quick_model(tmp_path / "model", MethodOptions("fqrc"))
    good = {"image": put(tmp_path / "a.png", sketch_jpeg("coast", 0)), "out": tmp_path / "why.png"}
    for arguments, error, message in [
        ({"image": tmp_path / "missing.jpg"}, FuzzydistError, "missing.jpg"),
        ({"image": tmp_path}, FuzzydistError, str(tmp_path)),
        ({"image": put(tmp_path / "b.jpg", "words")}, FuzzydistError, "b.jpg cannot be used: not an image"),
        ({"out": tmp_path / "why.pdf"}, UsageError, "End its name in .png"),
        ({"out": good["image"]}, UsageError, "would overwrite"),
        ({"class_": "cost"}, UsageError, "Did you mean 'coast'"),
        ({"top": 0}, UsageError, "--top must be at least 1"),
        ({"index": tmp_path}, UsageError, "--index is for models of vectors"),
    ]:
        with pytest.raises(error, match=re.escape(message)):
            fuzzydist.explain(tmp_path / "model", **good | arguments)
    assert not list(tmp_path.glob("why*"))
