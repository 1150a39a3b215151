"""Keywords in sidecars, as ExifTool reads them."""

import io
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import fuzzydist
from fuzzydist.exports.keywords import update_keywords
from fuzzydist.sources.keywords.fields import FIELDS, SUBJECT, every_keyword
from fuzzydist.sources.keywords.packet import Packet
from fuzzydist.storage.disk import Disk
from fuzzydist.storage.location import storage
from tests.support.collections import picture, put
from tests.support.deployment import program
from tests.support.results import tagged_results

SUBJECTS, HIERARCHY, TAGS_LIST = "XMP-dc:Subject", "XMP-lr:HierarchicalSubject", "XMP-digiKam:TagsList"
_DOCUMENT = """{}<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="Another 1.0">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:dk="http://www.digikam.org/ns/1.0/"
    xmlns:edit="http://example.org/edit/" xmp:Rating="4" edit:Note="one&#10;two &amp; três" {}>
   <!-- a remark -->
   <dc:title><rdf:Alt><rdf:li xml:lang="x-default">Sea</rdf:li><rdf:li xml:lang="ja">海</rdf:li></rdf:Alt></dc:title>
   <edit:History><rdf:Seq><rdf:li edit:step="crop" edit:params="00ff"/></rdf:Seq></edit:History>
   {}
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>{}"""


def document(body="", attributes="", head="", tail=""):
    return _DOCUMENT.format(head, attributes, body, tail)


def listed(name, *items, array="Bag"):
    return f"<{name}><rdf:{array}>{''.join(f'<rdf:li>{item}</rdf:li>' for item in items)}</rdf:{array}></{name}>"


_FAMILY = listed("dc:subject", "Anna", "sea") + listed("lr:hierarchicalSubject", "People|Anna", "sea")
_WRAPPER = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>\n', "\n" + " " * 200 + '\n<?xpacket end="w"?>'
THEIRS = {
    "no keywords": document(head='<?xml version="1.0" encoding="UTF-8"?>\n').encode(),
    "flat": document(listed("dc:subject", "Anna", "sea")).encode(),
    "hierarchy": document(_FAMILY, "", *_WRAPPER).encode(),
    "digiKam": document(_FAMILY + listed("dk:TagsList", "People/Anna", "sea", array="Seq")).encode(),
    "plain text": document("<dc:subject>Anna</dc:subject>").encode(),
    "attribute": document(attributes='dc:subject="Anna"').encode(),
    "Windows": document(_FAMILY).replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": document(_FAMILY, "", *_WRAPPER).encode("utf-16"),
}


def exiftool(*arguments):
    return subprocess.run([program("exiftool"), *map(str, arguments)], check=True, capture_output=True).stdout


def read(*files):
    """Return each sidecar's fields by its name, without our record. A list of one is a list too."""
    found = {}
    for fields in json.loads(exiftool("-json", "-G1", "-struct", "-XMP:all", "-Warning", "-Error", *files)):
        name = Path(fields.pop("SourceFile")).name
        kept = {key: value for key, value in fields.items() if not key.startswith("XMP-fuzzydist")}
        found[name] = kept | ({SUBJECTS: [kept[SUBJECTS]]} if isinstance(kept.get(SUBJECTS), str) else {})
    return found


def image(uri):
    Image.open(io.BytesIO(picture("red", 0))).save(data := io.BytesIO(), "JPEG")
    return put(uri, data.getvalue())


def export(folder, tags, **options):
    return fuzzydist.export(tagged_results(folder, tags), xmp=True, **options)


def counted(summary):
    return {what: count for what, count in summary.sidecars.items() if count}


def keywords(uri):
    return Packet(storage(str(uri)).read(str(uri))).items(SUBJECT)


def test_three_exports_change_our_keywords_and_nothing_else(tmp_path):
    images = [image(tmp_path / f"{name}.jpg") for name in THEIRS]
    sidecars = [put(f"{path}.xmp", data) for path, data in zip(images, THEIRS.values(), strict=True)]
    before, pixels = read(*sidecars), Path(images[0]).read_bytes()
    for tags in (["coast", "sea"], ["forêt & <b>", "sea"], ["city"]):
        assert counted(export(tmp_path, dict.fromkeys(images, tags))) == {"written": len(THEIRS)}
        for name, found in read(*sidecars).items():
            own = before[name].get(SUBJECTS, [])
            ours = sorted(set(tags) - set(own))
            lists = {SUBJECTS: own, HIERARCHY: own} | {
                key: before[name][key] for key in before[name].keys() & {HIERARCHY, TAGS_LIST}
            }
            assert {key: sorted(found[key]) for key in lists} == {key: sorted(lists[key] + ours) for key in lists}, name
            assert found | lists == before[name] | lists
    export(tmp_path, dict.fromkeys(images, ()))
    assert read(*sidecars) == before
    assert all(b"a remark" in (data := Path(each).read_bytes()) and b"fuzzydist" not in data for each in sidecars)
    assert {Path(each).read_bytes() for each in images} == {pixels}
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_file()) == sorted(
        Path(each).name for each in images + sidecars
    )


def test_only_what_has_changed_is_rewritten_on_disk_and_s3(place, tmp_path):
    a, b, c, d = (image(f"{place}/photos/{name}.jpg") for name in ("a", "b #1", "deep/c", "d"))
    store, gone = storage(place), f"{place}/elsewhere/gone.jpg"
    first = export(
        tmp_path, {a: ["coast"], b: ["coast"], c: ["city"], d: [], gone: ["city"], f"{place}/x.zip#a/b.jpg": []}
    )
    assert counted(first) == {"written": 3, "no_file": 2}
    assert not store.stat(f"{d}.xmp")
    assert not store.stat(f"{gone}.xmp")
    unchanged = store.stat(f"{a}.xmp")
    assert counted(export(tmp_path, {a: ["coast"], b: ["city"], c: [], d: []})) == {
        "written": 1,
        "deleted": 1,
        "unchanged": 1,
    }
    assert (store.stat(f"{a}.xmp"), keywords(f"{b}.xmp"), store.stat(f"{c}.xmp")) == (unchanged, ["city"], None)
    export(tmp_path, {a: None, b: ["city"]})
    assert keywords(f"{a}.xmp") == ["coast"], "an image with an error keeps its keywords"
    with pytest.raises(fuzzydist.FuzzydistError, match="is a file within reach"):
        export(tmp_path, {gone: ["city"]})


def test_a_new_sidecar_hides_no_keyword_that_is_inside_the_image(tmp_path):
    iptc, xmp = image(tmp_path / "iptc.jpg"), image(tmp_path / "xmp.jpg")
    exiftool(
        *("-IPTC:Keywords=Zoë", f"-{SUBJECTS}=sea", iptc, "-execute"),
        *(f"-{TAGS_LIST}=People/Anna", f"-{SUBJECTS}=Anna", xmp, "-common_args", "-overwrite_original"),
    )
    export(tmp_path, dict.fromkeys((iptc, xmp), ("coast", "sea")))
    found = read(f"{iptc}.xmp", f"{xmp}.xmp")
    assert found["iptc.jpg.xmp"][HIERARCHY] == ["sea", "Zoë", "coast"]
    assert found["xmp.jpg.xmp"][TAGS_LIST] == ["People/Anna", "coast", "sea"]
    assert found["xmp.jpg.xmp"][HIERARCHY] == ["People|Anna", "coast", "sea"]
    assert counted(export(tmp_path, dict.fromkeys((iptc, xmp), ()))) == {"deleted": 2}


def test_the_copies_of_an_images_keywords_follow_the_image(tmp_path):
    def keywords_inside(*words):
        Image.new("RGB", (8, 8)).save(a, xmp=document(listed("dc:subject", *words)).encode())
        os.utime(a, (time.time() + 5,) * 2)

    a = tmp_path / "a.jpg"
    keywords_inside("old")
    export(tmp_path, {a: ["coast"]})
    keywords_inside("Anna")
    assert counted(export(tmp_path, {a: ["coast"]})) == {"written": 1}
    assert counted(export(tmp_path, {a: ["coast"]})) == {"unchanged": 1}
    assert sorted(keywords(f"{a}.xmp")) == ["Anna", "coast"]
    keywords_inside("Anna", "coast")
    export(tmp_path, {a: ["city"]})
    assert keywords(f"{a}.xmp") == ["Anna", "coast", "city"]
    assert counted(export(tmp_path, {a: []})) == {"deleted": 1}


def test_what_a_person_does_to_our_keywords_stands(tmp_path):
    a = image(tmp_path / "a.jpg")
    export(tmp_path, {a: ["AC/DC|x", "city", "coast", "forest"]})
    exiftool(
        *(f"-{SUBJECTS}-=city", f"-{HIERARCHY}-=city", f"-{HIERARCHY}-=coast", f"-{HIERARCHY}+=Places|coast"),
        *(f"-{TAGS_LIST}=forest", "-XMP:Rating=5", "-overwrite_original", f"{a}.xmp"),
    )
    assert counted(export(tmp_path, {a: ["AC/DC|x", "city", "coast", "forest"]})) == {"unchanged": 1}
    assert read(f"{a}.xmp")["a.jpg.xmp"][HIERARCHY][0] == "AC/DC\N{FULLWIDTH VERTICAL LINE}x"
    export(tmp_path, {a: []})
    found = read(f"{a}.xmp")["a.jpg.xmp"]
    assert found.pop("XMP-x:XMPToolkit")
    assert found == {SUBJECTS: ["coast"], HIERARCHY: ["Places|coast"], "XMP-xmp:Rating": 5}


def test_with_classes_the_other_keywords_stay(tmp_path):
    a, b = image(tmp_path / "a.jpg"), image(tmp_path / "b.jpg")
    export(tmp_path, {a: ["coast", "dog"]})
    export(tmp_path, {a: ["cat", "city"], b: ["dog"]}, class_="cat,dog")
    assert keywords(f"{a}.xmp") == ["coast", "cat"]


def test_which_name_a_sidecar_has(tmp_path, caplog):
    names = ["new.jpg", "old.jpg", "twin.jpg", "twin.png", "x.jpg", "x.jpg.png", "bare"]
    tags = {image(tmp_path / "photos" / name): ["all", name] for name in names}
    put(tmp_path / "photos/old.XMP", THEIRS["no keywords"])

    def found():
        return {each.name: keywords(each) for each in (tmp_path / "photos").iterdir() if each.name not in names}

    export(tmp_path, tags, xmp_name="NAME.xmp")
    expected = {
        "new.xmp": "new.jpg",
        "old.XMP": "old.jpg",
        "x.xmp": "x.jpg",
        "x.jpg.png.xmp": "x.jpg.png",
        "bare.xmp": "bare",
    }
    expected = {name: ["all", tag] for name, tag in expected.items()} | {"twin.xmp": ["all"]}
    assert found() == expected
    assert "twin.xmp serves 2 images" in caplog.text
    assert counted(export(tmp_path, tags)) == {"unchanged": 6, "left_alone": 2}
    shutil.copy(tmp_path / "photos/twin.xmp", tmp_path / "photos/twin.jpg.xmp")
    export(tmp_path, tags)
    assert found() == expected | {"twin.jpg.xmp": ["all", "twin.jpg"]}


@pytest.mark.parametrize(
    "data",
    [
        b"",
        THEIRS["flat"][:-30],
        b"<html/>",
        document().encode("latin-1", "ignore"),
        ('<!DOCTYPE x [<!ENTITY e SYSTEM "secret.txt">]>' + document(listed("dc:subject", "&e;"))).encode(),
    ],
    ids=["empty", "cut off", "other XML", "undeclared encoding", "entity"],
)
def test_a_sidecar_that_cannot_be_parsed_is_named_and_left_alone(tmp_path, caplog, data):
    a, b = image(tmp_path / "a.jpg"), image(tmp_path / "b.jpg")
    put(f"{a}.xmp", data)
    done = export(tmp_path, {a: ["coast"], b: ["coast"]})
    assert counted(done) == {"written": 1, "left_alone": 1}
    assert done.problems[0].startswith(f"{a}.xmp is left alone: it is ")
    assert done.problems[0] in caplog.text
    assert Path(f"{a}.xmp").read_bytes() == data


def test_a_sidecar_keeps_its_permissions_its_link_and_another_programs_edit(tmp_path, monkeypatch):
    a, kept = image(tmp_path / "a.jpg"), Path(put(tmp_path / "kept/a.xmp", THEIRS["flat"]))
    kept.chmod(0o640)
    os.symlink(kept, f"{a}.xmp")
    export(tmp_path, {a: ["coast"]})
    assert (keywords(kept), kept.stat().st_mode & 0o777) == (["Anna", "sea", "coast"], 0o640)

    def edited_first(disk, *arguments, real=Disk.update):
        kept.write_bytes(THEIRS["digiKam"])
        return real(disk, *arguments)

    monkeypatch.setattr(Disk, "update", edited_first)
    assert "another program" in export(tmp_path, {a: ["city"]}).problems[0]
    monkeypatch.setattr(os, "access", lambda *_: False)  # as root, a file's mode would not count
    with pytest.raises(fuzzydist.FuzzydistError, match="it is read-only"):
        export(tmp_path, {a: ["city"]})
    assert kept.read_bytes() == THEIRS["digiKam"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(THEIRS)),
    st.lists(st.lists(st.sampled_from(["sea", "Anna", "a/b", "c|d", "\x01é"])), max_size=4),
)
def test_after_any_exports_the_persons_keywords_are_what_they_were(kind, exports):
    data = THEIRS[kind]
    own = Packet(data).keywords()
    for tags in [*exports, []]:
        update_keywords(packet := Packet(data), tags, (), dict)
        packet = Packet(data := packet.to_bytes())
        wanted = {tag.replace("\x01", "\N{REPLACEMENT CHARACTER}") for tag in tags}
        assert not update_keywords(packet, tags, (), dict)
        for field in FIELDS:
            if items := packet.items(field):
                assert {field.path(item)[-1] for item in items} == wanted | set(own.get(SUBJECT, []))
        assert every_keyword(packet.personal_keywords()) == every_keyword(own)
    assert Packet(data).keywords() == own
