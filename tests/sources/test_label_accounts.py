"""Labels that are easy to misread. Each input is read rightly, or its account has a fault that names the cause."""

import json
import struct
import zipfile
import zlib
from io import BytesIO
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest

import fuzzydist
from fuzzydist import FuzzydistError, UsageError
from fuzzydist.options import SourceOptions
from fuzzydist.sources.accounts.account import faults_of
from fuzzydist.sources.labels.files import read_label_file
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.reading import ImageReader
from fuzzydist.sources.registry import open_source
from tests.support.collections import CHEAP, picture, put, rows
from tests.support.listings import listed, opened, parquet_of, tar_of, zip_of

KINDS = ["red", "green", "blue"]
# An image's true class is the start of its name.
PHOTOS = [(number, kind, f"{kind}_{number}") for number, kind in enumerate(KINDS * 4)]
NAMES, LIST = "names: [red, green, blue]\n", "red\ngreen\nblue\n"


def each(files_of):
    return {name: content for photo in PHOTOS for name, content in files_of(*photo).items()}


def images(folder_of):
    return each(lambda n, kind, stem: {f"{folder_of(n)}/{stem}.png".lstrip("/"): picture(kind, n)})


def box(kind, order=KINDS):
    return f"{order.index(kind)} 0.5 0.5 0.8 0.8\n"


def yolo(folder_of, line=box, named=str):
    return each(lambda n, kind, stem: {f"{folder_of(n)}/{named(stem)}.txt": line(kind)})


def voc(folder_of, head=""):
    text = head + "<annotation><object><name>{}</name></object></annotation>"
    return each(lambda n, kind, stem: {f"{folder_of(n)}/{stem}.xml": text.format(kind)})


def coco(photos=PHOTOS, folder=""):
    return json.dumps(
        {
            "images": [{"id": n, "file_name": f"{folder}{stem}.png"} for n, _, stem in photos],
            "categories": [{"id": n, "name": kind} for n, kind in enumerate(KINDS)],
            "annotations": [{"image_id": n, "category_id": KINDS.index(kind)} for n, kind, _ in photos],
        }
    )


def table(header, row, photos=PHOTOS):
    return header + "".join(row(*photo) + "\n" for photo in photos)


def split(n):
    return ("train", "valid", "test")[n // 4]


def batch(n):
    return f"day{n % 2}"


def per_split(name, content_of):
    return {f"{split(at)}/{name}": content_of(PHOTOS[at : at + 4]) for at in (0, 4, 8)}


def flags(photos):
    header = "filename, red, green, blue, Unlabeled\n"
    return table(
        header, lambda n, kind, stem: f"{stem}.png, {', '.join(str(int(k == kind)) for k in KINDS)}, 0", photos
    )


FLAT, BATCHES, SPLITS = images(lambda n: "images"), images(batch), images(split)
YOLO = FLAT | yolo(lambda n: "labels") | {"classes.txt": LIST}
BY_SPLIT = images(lambda n: f"images/{split(n)}") | yolo(lambda n: f"labels/{split(n)}")
TWICE = images(lambda n: "images/a/images/b") | yolo(lambda n: "labels/a/images/b")
TWICE |= {
    "data.yaml": NAMES + "train: t.txt",
    "t.txt": table("", lambda n, _, stem: f"data/images/a/images/b/{stem}.png"),
}
NESTED = images(lambda n: f"JPEGImages/{batch(n)}/cam") | voc(lambda n: f"Annotations/{batch(n)}/cam")
NESTED |= {"ImageSets/Main/all.txt": table("", lambda n, _, stem: f"{batch(n)}/cam/{stem}")}
OWN_LISTS = BATCHES | {"day0/classes.txt": LIST, "day1/classes.txt": "blue\ngreen\nred\n"}
OWN_LISTS |= each(lambda n, kind, stem: {f"{batch(n)}/{stem}.txt": box(kind, KINDS[:: 1 - n % 2 * 2])})
CVAT = table("", lambda n, kind, stem: f'<image name="{stem}.png"><tag label="{kind}"/></image>')
DENIED = table("path,label,Confidence\n", lambda n, k, s: f"images/{s}.png,{k},1\nimages/{s}.png,{KINDS[n % 3 - 1]},0")
ROBOFLOW = {
    "COCO": SPLITS | per_split("_annotations.coco.json", coco),
    "YOLO": images(lambda n: f"{split(n)}/images")
    | yolo(lambda n: f"{split(n)}/labels")
    | {"data.yaml": NAMES + "train: ../train/images\nval: ../valid/images\ntest: ../test/images"},
    "Darknet": SPLITS | yolo(split) | per_split("_darknet.labels", lambda _: LIST),
    "VOC": SPLITS | voc(split),
    "folders": each(lambda n, kind, stem: {f"{split(n)}/{kind}/{stem}.png": picture(kind, n)}),
    "flags": SPLITS | per_split("_classes.csv", flags),
    "boxes": SPLITS
    | per_split(
        "_annotations.csv", lambda some: table("filename,class,xmin\n", lambda _, k, s: f"{s}.png,{k},1", some)
    ),
    "Create ML": SPLITS
    | per_split(
        "_annotations.createml.json",
        lambda some: json.dumps([{"image": f"{s}.png", "annotations": [{"label": k}]} for _, k, s in some]),
    ),
}
# The files, and then each name that stands for all of them.
READ_RIGHTLY = {
    "percent-encoded names": (
        each(lambda n, kind, stem: {f"images/{stem} é.png": "x"})
        | yolo(lambda n: "labels", named=lambda stem: quote(f"{stem} é"))
        | {"classes.txt": LIST},
        "",
    ),
    "names with the image's suffix": (FLAT | yolo(lambda n: "labels", named="{}.png".format) | {"obj.names": LIST}, ""),
    "other keys of splits": (
        BY_SPLIT | {"data.yaml": NAMES + "train: .\\images\\train\\\nvalidation: images/valid\nextra: images/test"},
        "data.yaml",
    ),
    "another machine's splits": (
        BY_SPLIT | {"data.yaml": NAMES + "train: [/content/x/images/train, 'D:\\x\\images\\valid']\ntest: images/test"},
        "data.yaml",
    ),
    "a list of images as it is typed": (
        YOLO | {"data.yaml": NAMES + "train: t.txt", "t.txt": table("", lambda n, _, s: f"C:\\x\\images\\{s}.PNG")},
        "data.yaml",
    ),
    "flags with exponents": (
        SPLITS | per_split("_classes.csv", lambda some: flags(some).replace(", 1", ", 1E+00")),
        "",
    ),
    "only nc": (YOLO | {"data.yaml": "nc: 3\ntrain: images"}, "data.yaml", ""),
    "classes for names": (FLAT | yolo(lambda n: "labels") | {"data.yaml": f"nc: 3\nclasses: {KINDS}"}, ""),
    "a list of classes in each batch": (OWN_LISTS, ""),
    "exponents": (YOLO | yolo(lambda n: "labels", lambda kind: f"{KINDS.index(kind):.18e}" + " 5.0e-01" * 4), ""),
    "images twice": (TWICE, "data.yaml", ""),
    "stale folders in COCO": (FLAT | {"r.json": coco(folder="..\\..\\tool\\7\\")}, "r.json", ""),
    "CVAT": (FLAT | {"a.xml": f"<annotations><version>1.1</version>{CVAT}</annotations>"}, "a.xml", ""),
    "nested VOC": (NESTED, "", "Annotations", "ImageSets/Main/all.txt"),
    "a declared encoding": (FLAT | voc(lambda n: "Annotations", '<?xml version="1.0" encoding="gb2312"?>'), ""),
    "VOC in batches": (BATCHES | voc(batch), ""),
    "LabelMe": (
        BATCHES | each(lambda n, k, s: {f"{batch(n)}/{s}.json": json.dumps({"flags": {}, "shapes": [{"label": k}]})}),
        "",
    ),
    "metadata.jsonl": (
        BATCHES
        | {"metadata.jsonl": table("", lambda n, k, s: json.dumps({"file_name": f"{batch(n)}/{s}.png", "label": k}))},
        "",
        "metadata.jsonl",
    ),
    "metadata.csv": (
        BATCHES | {"metadata.csv": table("file_name,class\n", lambda n, k, s: f"{batch(n)}/{s}.png,{k}")},
        "",
    ),
    "denied labels": (FLAT | {"labels.csv": DENIED}, "labels.csv", ""),
    "a percent-encoded manifest": (
        images(lambda n: "a b") | {"m.csv": table("path,label\n", lambda n, k, s: f"a%20b/{s}.png,{k}")},
        "m.csv",
    ),
} | {f"Roboflow's {name}": (files | {"README.roboflow.txt": "Exported"}, "") for name, files in ROBOFLOW.items()}


def write(folder, files):
    for name, content in files.items():
        put(f"{folder}/{name}", content)
    return str(folder)


def read(location, **options):
    """Return the labels by the images' names, and the faults."""
    source = opened(location, **options)
    found = {row["uri"].replace("#", "/").rpartition("/")[2]: row["source_labels"] for row in listed(source)}
    return found, " ".join(faults_of("it", source.account.lines()))


def assert_right(location, **options):
    found, faults = read(location, **options)
    assert (len(found), faults) == (len(PHOTOS), "")
    assert found == {name: [name.partition("_")[0]] for name in found}


@pytest.mark.parametrize("case", READ_RIGHTLY)
def test_each_image_gets_its_class(tmp_path, case, caplog):
    files, *names = READ_RIGHTLY[case]
    for location in (f"{write(tmp_path / 'set', files)}/{name}".rstrip("/") for name in names):
        assert_right(location)
        if "folders" not in case.split("'s "):
            said = {row.path.rpartition("/")[2]: sorted(row.labels) for row in read_label_file(location)}
            assert said == read(location)[0]
    for top in ("", "export/") if "" in names else ():
        assert_right(put(tmp_path / f"{len(top)}.zip", zip_of({top + name: data for name, data in files.items()})))
    assert not caplog.text


def test_a_zipped_export_on_s3(bucket):
    assert_right(put(f"{bucket}/export.zip", zip_of(ROBOFLOW["YOLO"])))


def renamed(files, old, new):
    return {name.replace(old, new): content for name, content in files.items()}


@pytest.mark.parametrize(
    ("files", "name", "cause"),
    [
        (renamed(YOLO, "labels/red", "labels/rot"), "", "Annotations without an image: 4 (labels/rot_0.txt"),
        (FLAT | renamed(voc(lambda n: "Annotations"), "red", "rot"), "", "without an image: 4"),
        (FLAT | {"r.json": coco().replace("red_", "rot_")}, "r.json", "without an image: 4 (rot_0.png in r.json"),
        (FLAT | {"r.json": coco().replace('"image_id": 1,', '"image_id": 77,')}, "r.json", "image_id 77"),
        (FLAT | {"m.csv": DENIED.replace("red_", "rot_")}, "m.csv", "Paths without an image: 4"),
        (BY_SPLIT | {"data.yaml": NAMES + "train: images/train\nval: images/v"}, "data.yaml", "val: images/v"),
        (YOLO | {"labels/red_0.txt": "1.5 0.1 0.1 0.1 0.1"}, "", "red_0.txt, line 1: expected the number"),
        (OWN_LISTS | {"data.yaml": NAMES}, "", "Remove the file that is wrong"),
        (FLAT | {"a.json": coco(), "b.json": coco().replace('"red"', '"x"')}, "", "contradict another: 4"),
        (BATCHES | {"metadata.csv": "file_name,species\nday0/red_0.png,red"}, "", "no column label, but has species"),
        (BATCHES | {"day0/red_0.xml": voc(batch)["day0/red_0.xml"]}, "", "most images have no annotation"),
        (BATCHES | renamed(voc(batch), "_", "-"), "", "without an image: 12"),
        (FLAT | {"m.csv": DENIED.replace("Confidence", "score")}, "m.csv", "rename the column to confidence"),
        (FLAT | {"m.csv": DENIED.replace(",0\n", ",0.1\n")}, "m.csv", "between 0 and 0.5"),
        (FLAT | {"m.csv": "path,label\nimages/red_0.png,1\nimages/red_3.png,-1"}, "m.csv", "it may be a class"),
        ({"a.zip": zip_of(ROBOFLOW["COCO"])}, "", "A zip can also be the source itself"),
        ({"a.tar": tar_of({"x/1.jpg": b"a", "y/1.cls": b"red"})}, "a.tar", "Sidecars without an image"),
        ({"a.tar": tar_of({"1.jpg": b"a", "1.cls": "é".encode("cp1252")})}, "a.tar", "--encoding"),
    ],
)
def test_what_is_ambiguous_is_listed_with_a_fault(tmp_path, files, name, cause):
    found, faults = read(f"{write(tmp_path, files)}/{name}".rstrip("/"))
    assert found
    assert cause in faults


def test_what_harms_no_label_is_only_accounted_for(tmp_path):
    source = opened(write(tmp_path, YOLO | {"labels/deleted.txt": box("red"), "labels/README.txt": "Hello"}))
    listed(source)
    assert {(line["what"], line["outcome"], line["count"], line["remedy"]) for line in source.account.lines()} == {
        ("annotation files", "used", 12, None),
        ("annotations", "used", 12, None),
        ("annotations", "without an image", 1, None),
        ("objects", "used", 13, None),
        ("lists of classes", "used", 1, None),
        ("other files", "that hold no annotations", 1, None),
    }
    put(tmp_path / "images/new.png", "x")
    assert "deleted.txt" in read(tmp_path)[1]
    assert not read(tmp_path, exclude="deleted.txt")[1]


def test_class_folders_that_the_annotations_agree_with_stay_classes(tmp_path):
    def folder(n):
        return KINDS[n % 3]

    assert_right(write(tmp_path / "a", images(folder) | yolo(folder, lambda _: box("red"))))
    assert_right(write(tmp_path / "b", images(folder) | dict(list(voc(folder).items())[:2])))


def test_minus_one_is_no_label(tmp_path):
    tar = tar_of({"x/1.jpg": b"a", "x/1.cls": b"-1", "2.jpg": b"b", "2.json": b'{"label": -100}'})
    files = {"a.tar": tar, "1.png": "x", "2.png": "y", "m.csv": "path,label\n1.png,-1\n2.png,2.000e+00\n"}
    assert read(f"{write(tmp_path, files)}/a.tar") == ({"1.jpg": [], "2.jpg": []}, "")
    assert read(tmp_path / "m.csv") == ({"1.png": [], "2.png": ["2"]}, "")
    assert [row.labels for row in read_label_file(f"{tmp_path}/m.csv")] == [{"2"}]


@pytest.mark.parametrize("name", ["embeddings", "clip"])
def test_a_column_of_lists_holds_the_vectors_whatever_its_name(tmp_path, name):
    columns = {"width": [640], "box": [[1, 2, 3, 4]], name: [[0.5] * 8]}
    [row] = listed(opened(put(tmp_path / "v.parquet", parquet_of(columns)), vectors=True))
    assert row["vector"] == [0.5] * 8
    with pytest.raises(FuzzydistError, match="several columns of vectors: a, b"):
        opened(put(tmp_path / "w.parquet", parquet_of({"a": columns[name], "b": columns[name]})), vectors=True)


def encoded_zip(members, encoding, *, with_unicode_path=False):
    """Write names without the UTF-8 flag, as Windows does."""

    class Info(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding), self.flag_bits

    with zipfile.ZipFile(sink := BytesIO(), "w") as archive:
        for name, content in members.items():
            info, field = Info(name), struct.pack("<BI", 1, zlib.crc32(name.encode(encoding))) + name.encode()
            info.extra = struct.pack("<HH", 0x7075, len(field)) + field if with_unicode_path else b""
            archive.writestr(info, content)
    return sink.getvalue()


# In Shift JIS, the second byte of 表 is that of a backslash.
@pytest.mark.parametrize(("encoding", "classes"), [("gbk", ["海岸", "森林"]), ("cp932", ["表面", "表示"])])
def test_a_zips_names_are_in_the_encoding_that_it_or_the_option_states(tmp_path, encoding, classes):
    members = {f"{name}/{number}表.jpg": name.encode() for number, name in enumerate(classes)}
    expected = {f"{number}表.jpg": [name] for number, name in enumerate(classes)}
    plain = put(tmp_path / "a.zip", encoded_zip(members, encoding))
    stated = put(tmp_path / "b.zip", encoded_zip(members, encoding, with_unicode_path=True))
    assert "--encoding" in read(plain)[1]
    assert read(plain, encoding=encoding) == read(stated) == read(stated, encoding="cp1252") == (expected, "")
    for source in (opened(plain), opened(plain, encoding=encoding), opened(stated)):
        found, reader = listed(source), ImageReader()
        assert list(reader.read_listed(found)) == [reader.read(row["uri"]) for row in found] == [*members.values()]


def test_text_is_in_the_encoding_that_it_or_the_option_states(tmp_path):
    write(tmp_path, YOLO | {"classes.txt": "红\n绿\n蓝".encode("gbk")})
    assert "--encoding" in read(tmp_path)[1]
    assert read(tmp_path, encoding="gbk")[0]["red_0.png"] == ["红"]
    for encoding in ("gbk", "utf-8-sig", "utf-16"):
        file = put(tmp_path / "m.csv", "path,label\nimages/red_0.png,红".encode(encoding))
        assert read(file, encoding="gbk") == ({"red_0.png": ["红"]}, "")
    with pytest.raises(UsageError, match="takes an encoding"):
        opened(tmp_path, encoding="zip")


def test_an_earlier_releases_cache_keeps_no_wrong_label(tmp_path):
    tar, cache = put(tmp_path / "a.tar", tar_of({"1.jpg": b"a", "1.cls": b"-1"})), MemberCache(f"{tmp_path}/cache")
    listed(open_source(tar, SourceOptions(), cache))
    [file] = (tmp_path / "cache").iterdir()
    entry = pq.read_table(file)
    notes = {b"members": entry.schema.metadata[b"members"]}
    for cached, expected in (("-1", []), ("kept", ["kept"])):
        earlier = entry.drop_columns(["source_labels", "is_garbled"]).append_column("source_labels", [[[cached]]])
        pq.write_table(earlier.replace_schema_metadata(notes), file)
        assert [row["source_labels"] for row in listed(open_source(tar, SourceOptions(), cache))] == [expected]


@pytest.mark.usefixtures("in_process")
def test_a_fault_stops_training_but_neither_indexing_nor_classifying(tmp_path):
    examples, out = write(tmp_path / "set", renamed(YOLO, "labels/red_0", "labels/typo")), tmp_path / "out"
    job = {"train": examples, "input": f"{examples}/images", "out": out, "background": False, **CHEAP}

    def refusal(verb, *arguments, **keywords):
        with pytest.raises(FuzzydistError, match=r"Nothing is trained.*labels/typo\.txt") as caught:
            verb(*arguments, **keywords)
        return caught.value.summary

    assert "11 used; 1 without an image" in str(refusal(fuzzydist.run, **job))
    assert any(
        line["remedy"] for line in refusal(fuzzydist.run, **job, dry_run=True).to_dict()["train_index"]["account"]
    )
    assert fuzzydist.index(examples, out / "train-index", **CHEAP).processed == 12
    refusal(fuzzydist.train, out / "train-index", out / "model")
    refusal(fuzzydist.train, out / "train-index", out / "model", labels=examples, source_labels=False)

    (tmp_path / "set/labels/typo.txt").rename(tmp_path / "set/labels/red_0.txt")
    done = fuzzydist.run(**job)
    assert done.train.trained == sorted(KINDS)
    assert "Annotations: 12 used" in str(done)

    write(examples, {"labels/typo.txt": box("red"), "images/new.png": picture("red", 99)})
    night = refusal(fuzzydist.run, **job)
    assert (night.train, night.classify.processed, night.classify.model) == (None, 1, done.train.model)


@pytest.mark.usefixtures("in_process")
def test_rows_with_garbled_keys_move_to_the_decoded_ones(tmp_path):
    archive = put(tmp_path / "a.zip", encoded_zip({f"海岸/{n}.png": picture("red", n) for n in range(12)}, "gbk"))
    fuzzydist.index(archive, tmp_path / "index", **CHEAP)
    garbled = rows(tmp_path / "index").keys()
    again = fuzzydist.index(archive, tmp_path / "index", encoding="gbk")
    found = rows(tmp_path / "index")
    assert (again.reused, again.moved, found[f"{archive}#海岸/0.png"]["source_labels"]) == (12, 12, ["海岸"])
    assert {uri for row in found.values() for uri in row["earlier_uris"]} == garbled


CLASSES = images(lambda n: KINDS[n % 3])


def about_classes(header, cell):
    return table(f"{header}\n", lambda n, kind, stem: f"{kind}/{stem}.png,{cell(n)}")


def about_batches(header, row=lambda n, kind, stem: f"{batch(n)}/{stem}.png,{kind}"):
    return table(f"{header}\n", row)


def voc_of(name_of):
    text = "<annotation><object><name>{}</name></object></annotation>"
    return each(lambda n, kind, stem: {f"{kind}/{stem}.xml": text.format(name_of(n))})


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": about_classes("file_name,photographer", lambda n: "AB"[n % 2])},
        {"metadata.csv": about_classes("file_name,breed", lambda n: "abc"[n % 3])},
        {"metadata.csv": about_classes("file_name,label", lambda n: n % 3)},
        {"metadata.json": json.dumps({"name": "Colours", "version": 2})},
        {"split.csv": about_classes("path,category", split)},
        {"labels.csv": about_classes("id,label", lambda n: KINDS[n % 3])},
        {"sizes.csv": about_classes("name,exposure", lambda n: n)},
        {"classes.txt": LIST},
        voc_of(lambda n: "animal"),
    ],
)
def test_class_folders_stay_classes_beside_files_with_no_other_labels(tmp_path, files):
    assert_right(write(tmp_path, CLASSES | files))


@pytest.mark.parametrize(
    "files",
    [
        CLASSES | voc_of(lambda n: ("warm", "cold", "cold")[n % 3]),
        CLASSES | {"metadata.csv": about_classes("file_name,label", lambda n: KINDS[n % 2])},
        BATCHES | {"metadata.csv": about_batches("image_id,label", lambda n, kind, stem: f"{stem},{kind}")},
        *(BATCHES | {"metadata.csv": about_batches(f"file_name,{name}")} for name in ("label_id", "texture")),
        *(BATCHES | {"a.csv": about_batches(header)} for header in ("id,label", "ImageID,LabelName", "file,breed")),
        BATCHES | {"labels.csv": flags(PHOTOS)},
        BATCHES | {"metadata.json": json.dumps({f"{stem}.png": kind for _, kind, stem in PHOTOS})},
        BATCHES
        | {"a.json": json.dumps([{"data": {"image": f"/up/{s}.png"}, "x": [{"choices": [k]}]} for _, k, s in PHOTOS])},
        BATCHES | {"classes.txt": LIST},
        images(lambda n: f"b{n // 2}") | {"b5/blue_11.txt": box("blue"), "b5/green_10.txt": box("green")},
        SPLITS | per_split("_annotations.txt", lambda some: table("", lambda n, k, s: f"{s}.png 1,2,3,4,{n}", some)),
        images(lambda n: f"{split(n)}/images") | yolo(lambda n: f"{split(n)}/labelTxt", "1 2 3 4 5 6 7 8 {} 0".format),
    ],
)
def test_folders_beside_other_labels_are_classes_only_when_asked(tmp_path, files):
    for location in (write(tmp_path / "set", files), put(tmp_path / "set.zip", zip_of(files))):
        assert "--label-depth 1" in read(location)[1]
        assert not read(location, label_depth=1)[1]


@pytest.mark.parametrize(
    ("files", "name", "cause"),
    [
        (renamed(YOLO, "labels/red", "labels/old/red"), "data.yaml", "have no other: 4 (labels/old/red_0.txt"),
        (renamed(YOLO, "red_0.txt", "red_0.xml"), "data.yaml", "have no other: 1 (labels/red_0.xml"),
        (renamed(YOLO, "red_0.txt", "red_0"), "", "have no other: 1 (labels/red_0)"),
        (FLAT | {"m.csv": DENIED.replace("Confidence", "verified")}, "m.csv", "with 0 under verified"),
    ],
)
def test_labels_that_are_left_out_are_a_fault(tmp_path, files, name, cause):
    write(tmp_path, files | {"data.yaml": NAMES + "train: images"})
    assert cause in read(f"{tmp_path}/{name}".rstrip("/"))[1]


def test_a_batch_without_a_list_of_classes_is_a_fault(tmp_path):
    write(tmp_path, renamed(OWN_LISTS, "day1/classes.txt", "notes.md"))
    assert "with no list of classes: 1 (day1)" in read(tmp_path)[1]
    assert not read(tmp_path, exclude="day1")[1]


def nested(cell_of):
    def row(n, kind, stem):
        return json.dumps({"file_name": f"images/{stem}.png", "objects": cell_of(kind, KINDS[n % 3 - 1])})

    return FLAT | {"metadata.jsonl": table("", row)}


WRAPPED = '<Annotation xmlns="urn:x"><objects><object><name>{}</name><part><name>x</name></part></object></objects>'
WRAPPED += "</Annotation>"


@pytest.mark.parametrize(
    ("files", "name"),
    [
        *(
            (FLAT | {"m.csv": DENIED.replace("Confidence", column)}, "m.csv")
            for column in ("confidence_score", "Confidence (%)", "Conf.")
        ),
        (FLAT | {"m.csv": DENIED.replace("Confidence", "is_present").replace(",0\n", ",f\n")}, "m.csv"),
        (nested(lambda yes, no: [{"label": yes, "confidence": 1}, {"label": no, "confidence": 0}]), ""),
        (nested(lambda yes, no: {"category": [yes, no], "confidence": [1, 0]}), ""),
        (FLAT | each(lambda n, kind, stem: {f"Annotations/{stem}.xml": WRAPPED.format(kind)}), ""),
        (
            BY_SPLIT | {"data.yaml": NAMES + "train: images/train\nval: {path: images/valid}\nrest: /x/images/test"},
            "data.yaml",
        ),
        (BATCHES | {"r.json": json.dumps({"info": "x" * 70_000} | json.loads(coco()))}, ""),
        (BATCHES | {"r.json": coco(folder="C:\\x\\export\\")}, "r.json"),
    ],
)
def test_other_ways_to_write_labels(tmp_path, files, name):
    assert_right(f"{write(tmp_path, files)}/{name}".rstrip("/"))


def test_a_lost_comma_among_the_names_shifts_no_class(tmp_path):
    write(tmp_path, YOLO | {"data.yaml": "nc: 4\nnames: [red green, blue, grey]\ntrain: images"})
    with pytest.raises(FuzzydistError, match="has 3 names, but its nc is 4"):
        read(tmp_path / "data.yaml")
