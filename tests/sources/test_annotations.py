"""COCO, YOLO and Pascal VOC, in the layouts in which they come."""

import json

import pytest

from fuzzydist import FuzzydistError
from fuzzydist.sources.labels.files import read_label_file
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.storage.location import resolve
from tests.support.collections import put
from tests.support.listings import labels_of, listed, opened

NAMES = ["sea", "007", "no"]
OBJECTS = {"a": ["sea", "007", "sea"], "b.1": ["no"], "c": []}
EXPECTED = {"a.jpg": ["007", "sea"], "b.1.jpg": ["no"], "c.jpg": None}


def photos(folder):
    return {f"{folder}/{stem}.jpg": "image" for stem in OBJECTS}


def coco(**changes):
    document = {
        "images": [{"id": number, "file_name": f"{stem}.jpg"} for number, stem in enumerate(OBJECTS)],
        "categories": [{"id": 10 + number, "name": name} for number, name in enumerate(NAMES)],
        "annotations": [
            {"image_id": number, "category_id": 10 + NAMES.index(name), "bbox": [0, 0, 1, 1]}
            for number, names in enumerate(OBJECTS.values())
            for name in names
        ],
    }
    return json.dumps(document | changes)


def yolo(folder, line="{} 0.5 0.5 0.1 1e-1\n"):
    files = {stem: "".join(line.format(NAMES.index(name)) for name in names) for stem, names in OBJECTS.items()}
    return {f"{folder}/{stem}.txt": text for stem, text in files.items() if text}


def voc(folder):
    hard = "<object><name>hard</name><difficult>1</difficult></object>"
    objects = {
        stem: "".join(f"<object><part><name>hand</name></part><name>\n{name} </name></object>{hard}" for name in names)
        for stem, names in OBJECTS.items()
    }
    return {
        f"{folder}/{stem}.xml": f"<annotation><filename>C:\\old\\x.jpg</filename>{text}</annotation>"
        for stem, text in objects.items()
    }


YAML = "path: /elsewhere\ntrain: images/train\nnames:\n  0: sea\n  1: 007\n  2: no\n"
ULTRALYTICS = photos("images/train") | yolo("labels/train") | {"data.yaml": YAML}
ROBOFLOW = (
    photos("train/images") | yolo("train/labels") | {"data.yaml": "train: ../train/images\nnames: [sea, 007, no]"}
)
VOC = photos("JPEGImages") | voc("Annotations") | {"SegmentationClass/a.png": "mask"}
LAYOUTS = {
    "COCO beside its images": (photos(".") | {"x.json": coco()}, "x.json"),
    "COCO with a byte-order mark": (photos("data") | {"labels.json": "\ufeff" + coco()}, "labels.json"),
    "COCO 2017": (
        photos("val2017") | photos("images") | {"annotations/instances_val2017.json": coco()},
        "annotations/instances_val2017.json",
    ),
    "COCO beside any folder": (photos("shots") | {"x.json": coco()}, "x.json"),
    "COCO from Roboflow": (photos("train") | {"train/_annotations.coco.json": coco()}, "train"),
    "YOLO's data.yaml": (ULTRALYTICS, "data.yaml"),
    "YOLO's folder": (ULTRALYTICS, ""),
    "YOLO's images": (ULTRALYTICS, "images/train"),
    "YOLO's labels": (ULTRALYTICS, "labels"),
    "YOLO from Roboflow": (ROBOFLOW, "data.yaml"),
    "a split of that": (ROBOFLOW, "train"),
    "YOLO with a list": (
        ULTRALYTICS
        | {
            "data.yaml": YAML.replace("images/train", "list.txt"),
            "list.txt": "\n".join(f"./{name}" for name in photos("images/train")),
        },
        "data.yaml",
    ),
    "YOLO from labelImg on Windows": (
        photos("x")
        | yolo("x", "{} 0.1 0.1 0.2 0.2 0.3 0.3\r\n")
        | {"x/classes.txt": "\ufeffsea\r\n007\r\nno\r\n", "x/c.txt": ""},
        "x",
    ),
    "YOLO with capitals": (
        photos("Images")
        | {name.replace(".txt", ".TXT"): text for name, text in yolo("Labels").items()}
        | {"classes.txt": "\n".join(NAMES)},
        "",
    ),
    "YOLO from CVAT": (
        ULTRALYTICS
        | {
            "data.yaml": YAML.replace("images/train", "train.txt"),
            "train.txt": "\n".join(f"data/{name}" for name in photos("images/train")),
        },
        "data.yaml",
    ),
    "Roboflow's YOLO beside another train": (ROBOFLOW | {"../train/images/other.jpg": "image"}, "data.yaml"),
    "VOC by split": (photos("images/train") | voc("annotations/train"), "annotations/train"),
    "the folder above that": (photos("images/train") | voc("annotations/train"), ""),
    "VOC's folder": (VOC, ""),
    "VOC's annotations": (VOC, "Annotations"),
    "VOC's image set": (VOC | {"ImageSets/Main/train.txt": "a\nb.1 -1\nc\n"}, "ImageSets/Main/train.txt"),
    "VOC from labelImg": (photos("x") | voc("x"), "x"),
}


def write(folder, files):
    for name, content in files.items():
        put(resolve(str(folder), name), content)


def by_name(labels):
    return {uri.rpartition("/")[2]: each for uri, each in labels.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_objects_classes(place, layout, caplog):
    files, named = LAYOUTS[layout]
    write(f"{place}/set", files)
    location = f"{place}/set/{named}".rstrip("/")
    rows = listed(opened(location))
    assert [row["error"] for row in rows] == [None] * 3
    assert by_name(labels_of(location)) == EXPECTED
    stated = {each.path: sorted(each.labels) for each in read_label_file(location)}
    assert stated == {row["uri"]: row["source_labels"] for row in rows}
    assert not caplog.text


def test_images_that_nobody_annotated_have_no_labels(tmp_path):
    only_difficult = "<annotation><object><name>sea</name><difficult>1</difficult></object></annotation>"
    write(tmp_path / "voc", VOC | {"JPEGImages/new.jpg": "image", "Annotations/a.xml": only_difficult})
    assert by_name(labels_of(tmp_path / "voc")) == EXPECTED | {"a.jpg": [], "new.jpg": []}
    write(tmp_path / "yolo", ULTRALYTICS | {"images/test/new.jpg": "image"})
    assert by_name(labels_of(tmp_path / "yolo")) == EXPECTED | {"new.jpg": []}
    assert by_name(labels_of(tmp_path / "yolo", include="train")) == EXPECTED
    write(tmp_path / "coco", photos(".") | {"test.json": coco(annotations=[])})
    assert by_name(labels_of(tmp_path / "coco/test.json")) == {name: [] for name in EXPECTED}


def test_captions_and_other_xml_leave_a_folder_as_it_is(tmp_path):
    files = {"images/1.jpg": "image", "labels/1.txt": "a sign that says 1 2 3 4 5", "labels/2.jpg": "image"}
    write(tmp_path, files | {"sitemap.xml": "<urlset/>", "README.txt": "hello"})
    assert labels_of(tmp_path) == {"images/1.jpg": ["images"], "labels/2.jpg": ["labels"]}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (ULTRALYTICS | {"labels/train/a.txt": "0 1 1 1 1\nsea 1 1 1 1\n"}, "a.txt, line 2: expected the number"),
        (ULTRALYTICS | {"labels/train/a.txt": "3 1 1 1 1\n"}, "the class 3 has no name"),
        (ULTRALYTICS | {"data.yaml": YAML.replace("sea", "")}, "the class 0 has no name"),
        (VOC | {"Annotations/a.xml": "<annotation><object>"}, "a.xml is not valid XML"),
        (VOC | {"Annotations/a.xml": "<annotation><object/></annotation>"}, "each <object> has a <name>"),
    ],
)
def test_a_bad_file_is_named_and_is_not_taken_for_none_of_these(tmp_path, caplog, files, cause):
    write(tmp_path, files)
    assert by_name(labels_of(tmp_path)) == EXPECTED | {"a.jpg": []}
    assert cause in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x.json": coco()}, "such as a.jpg, are neither in its folder"),
        ({"x.json": coco()} | photos("one") | photos("two"), "are in both"),
        ({"x.json": coco()[:-9]}, "not valid JSON"),
        ({"x.json": "[" * 200_000}, "nested too deeply"),
        ({"x.json": '[{"image_id": 1}]'}, "another structure"),
        ({"x.json": '{"shapes": []}'}, "it lacks 'images'"),
        ({"x.json": coco(categories=[])}, "but no name for it"),
        ({"x.json": coco().replace('"sea"', "null")}, "category 10, but no name for it"),
        ({"x.yaml": "names:\n\t0: sea"}, "not valid YAML.*line 2"),
        ({"x.json": coco(annotations=[{"image_id": 9, "category_id": 10}])}, "has the id of one of its images"),
        ({"x.json": coco().replace("sea", "\\ud83d")}, "not valid text"),
        ({"x.yaml": 'names: [a]\ntrain: "a\\0"'}, "NUL byte"),
        ({"x.yaml": "input: photos"}, "no list of `names`"),
        ({"x.yaml": "names: " + "[" * 200_000}, "nested too deeply"),
    ],
)
def test_a_file_that_is_not_understood_is_refused(tmp_path, files, message):
    write(tmp_path / "set", files)
    with pytest.raises(FuzzydistError, match=message):
        labels_of(tmp_path / "set" / next(iter(files)))


@pytest.mark.parametrize(
    ("others", "named"),
    [
        ({"demo.jpg": "image", "demo.xml": voc(".")["./a.xml"]}, ""),
        ({"demo.jpg": "image", "demo.txt": "0 1 1 1 1"}, ""),
        ({"times.txt": "2024 01 05 12 30"}, ""),
        (voc("annotations"), ""),
        ({"labels/sea/1.txt": "0 1 1 1 1"}, "images"),
    ],
)
def test_class_folders_keep_their_labels_whatever_lies_beside_them(tmp_path, others, named):
    write(tmp_path / named, {"sea/1.jpg": "image", "town/2019/2.jpg": "image"})
    write(tmp_path, others)
    found = labels_of(tmp_path / named)
    assert {uri: labels for uri, labels in found.items() if labels} == {
        "sea/1.jpg": ["sea"],
        "town/2019/2.jpg": ["town"],
    }


def test_a_label_depth_asks_for_the_folders_labels(tmp_path):
    write(tmp_path, ULTRALYTICS)
    assert by_name(labels_of(tmp_path, label_depth=2)) == {name: ["train"] for name in EXPECTED}


def test_a_few_annotations_are_found_among_many_images(tmp_path):
    write(tmp_path, {f"{number}.jpg": "image" for number in range(3000)} | photos(".") | voc("."))
    assert labels_of(tmp_path).items() >= EXPECTED.items()


def test_a_leftover_xml_file_does_not_label_another_files_image(tmp_path):
    leftover = "<annotation><filename>a.jpg</filename><object><name>old</name></object></annotation>"
    write(tmp_path, photos(".") | voc(".") | {"gone.xml": leftover})
    assert labels_of(tmp_path)["a.jpg"] == EXPECTED["a.jpg"]


def test_a_label_file_that_labels_nothing_is_refused(tmp_path):
    write(tmp_path, photos("images/train") | {"data.yaml": YAML})
    with pytest.raises(FuzzydistError, match="gives no image a label"):
        TruthFiles([str(tmp_path / "data.yaml")])
