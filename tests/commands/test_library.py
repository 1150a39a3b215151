"""Jobs on a whole library: videos, and keywords as examples."""

import io
import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image

import fuzzydist
from fuzzydist.exports.keywords import update_keywords
from fuzzydist.models.model import Model
from fuzzydist.sources.keywords.embedded import embedded_keywords
from fuzzydist.sources.keywords.fields import HIERARCHY, SUBJECT
from fuzzydist.sources.keywords.packet import Packet
from fuzzydist.training.library import keywords
from tests.support.collections import CHEAP, collection, picture, put, rows
from tests.support.videos import BLACK, clip, pixels

pytestmark = pytest.mark.usefixtures("in_process")


def filler(first, count):
    return [pixels("grey", seed) for seed in range(first, first + count)]


def exported(folder, **options):
    fuzzydist.export(folder / "out/results", folder / "tags.parquet", **options)
    found = pq.read_table(folder / "tags.parquet").to_pylist(maps_as_pydicts="strict")
    return [row | {"uri": os.path.basename(row["uri"])} for row in found]


def test_classes_are_learnt_from_clips_and_each_video_is_exported_as_one_row(tmp_path):
    for number, colour in enumerate(["red", "blue"] * 5):
        story = [
            BLACK,
            *filler(1000 + 10 * number, 2),
            pixels(colour, number),
            pixels(colour, 50 + number),
            *filler(500, 1),
        ]
        clip(tmp_path / f"examples/{colour}/{number}.mp4", story, rate=1)
    clip(tmp_path / "examples/red/black.mp4", [BLACK] * 2)
    clip(tmp_path / "in/both.mp4", [BLACK, *filler(200, 2), pixels("red", 99), *filler(210, 2), pixels("blue", 99)])
    clip(tmp_path / "in/none.mkv", [BLACK] * 3)
    put(tmp_path / "in/torn.avi", "no video")
    put(tmp_path / "in/photo.png", picture("red", 98))
    job = {"train": tmp_path / "examples", "input": tmp_path / "in", "out": tmp_path / "out", **CHEAP}
    assert fuzzydist.run(**job, dry_run=True).index.new == 4
    first = fuzzydist.run(**job, xmp=True, links=tmp_path / "links")
    learnt = Model.open(tmp_path / "out/model").read_examples()
    frames = rows(tmp_path / "out/train-index")
    assert {uri[-1] for uri, row in frames.items() if row["digest"] in learnt} == {"3", "4"}

    found = {row["uri"]: row for row in exported(tmp_path)}
    assert {uri: (row["labels"] and sorted(row["labels"]), row["times"]) for uri, row in found.items()} == {
        "photo.png": (["red"], None),
        "both.mp4": (["blue", "red"], {"red": 3, "blue": 6}),
        "none.mkv": ([], {}),
        "torn.avi": (None, None),
    }
    why = fuzzydist.explain(tmp_path / "out/model", tmp_path / "in/both.mp4", tmp_path / "why.png", class_="blue")
    assert why.uri == f"{tmp_path}/in/both.mp4#t=6"
    with pytest.raises(fuzzydist.FuzzydistError, match="#t=SECONDS"):
        fuzzydist.search(tmp_path / "out/index", like=tmp_path / "in/both.mp4")
    assert (why.label, why.scores["blue"]) == ("blue", pytest.approx(found["both.mp4"]["scores"]["blue"], abs=1e-5))
    assert [(row["uri"], row["time"]) for row in exported(tmp_path, tall=True, class_="red")] == [
        ("photo.png", None),
        ("both.mp4", 3),
    ]
    assert len(exported(tmp_path, frames=True)) == first.classify.seen
    assert os.readlink(tmp_path / "links/blue/both.mp4") == f"{tmp_path}/in/both.mp4"
    assert sorted(Packet((tmp_path / "in/both.mp4.xmp").read_bytes()).items(SUBJECT)) == ["blue", "red"]

    os.rename(tmp_path / "examples/red/0.mp4", tmp_path / "examples/red/renamed.mp4")
    clip(tmp_path / "in/both.mp4", [BLACK, *filler(200, 2), pixels("red", 99), *filler(210, 3)])
    second = fuzzydist.run(**job)
    assert (second.train.trained, second.train_index.reused) == ([], 5)
    assert fuzzydist.run(**job, dry_run=True).train.would_train == []
    [change] = exported(tmp_path, since=first.classify.version)
    assert (change["uri"], change["labels"], len(change["previous_labels"])) == ("both.mp4", ["red"], 2)


def test_an_earlier_index_takes_up_videos_only_when_asked_and_remembers_it(tmp_path):
    photos, index = collection(tmp_path / "photos", 1, ["red"]), tmp_path / "index"
    fuzzydist.index(photos, index, **CHEAP)
    os.remove(index / "_fuzzydist/reads-videos")  # as an earlier release has left it
    clip(f"{photos}/a.mp4", filler(0, 2))
    summary = fuzzydist.index(photos, index)
    assert (summary.seen, summary.passed_over_kinds) == (1, {".mp4": 1})
    assert "run once with --videos" in str(summary)
    assert [fuzzydist.index(photos, index, videos=asked).seen for asked in (True, None, False, None)] == [3, 3, 1, 1]


def with_keywords(field, *words):
    packet = Packet()
    packet.add(field, words)
    return packet.to_bytes()


def test_a_librarys_keywords_are_learnt_and_found_on_the_photos_that_lack_them(tmp_path, monkeypatch, caplog):
    library, out = tmp_path / "library", tmp_path / "out"
    for seed in range(16):
        for colour in ("red", "blue", "grey"):
            Image.open(io.BytesIO(picture(colour, seed))).save(
                data := io.BytesIO(), "JPEG", xmp=with_keywords(SUBJECT, "Me")
            )
            put(library / f"{2020 + seed % 2}/{colour}{seed}.jpg", data.getvalue())
    for seed in range(11):
        folder = library / str(2020 + seed % 2)
        Image.open(io.BytesIO(picture("red", seed))).save(
            folder / f"red{seed}.jpg", xmp=with_keywords(SUBJECT, "Me", "Fire" if seed else "fire")
        )
        put(
            folder / f"blue{seed}{'.jpg' * (seed < 5)}.xmp",
            with_keywords(HIERARCHY, "Me", "Nature|Sea", "darktable|format|jpg"),
        )
    put(library / "2020/grey0.jpg.xmp", with_keywords(SUBJECT, "Me", "Fog"))
    clip(library / "a.mp4", filler(100, 8), rate=1)  # its frames must not make "Me" seem rarer
    job = {"input": library, "out": out, "label_keywords": True, "xmp": True, **CHEAP}
    assert fuzzydist.run(**job, dry_run=True).train.would_train == ["Fire", "Sea"]
    first = fuzzydist.run(**job)
    assert {name: each["examples"] for name, each in first.train.classes.items()} == {"Fire": 11, "Sea": 11}
    expected = {"red": ["Fire"], "blue": ["Sea"], "grey": []}
    tags = {Path(uri).stem: row["labels"] for uri, row in rows(out / "results").items() if "#" not in uri}
    wrong = [name for name in tags if tags[name] != expected[name.rstrip("0123456789")]]
    assert len(wrong) <= 1  # 11 examples do not catch every foreign image
    assert all(name.startswith("grey") for name in wrong)
    assert first.export.sidecars["written"] == 10 + len(wrong)

    # What the export has written is no example, and only the files that have changed are read.
    read, real = [], keywords.personal_paths
    monkeypatch.setattr(keywords, "personal_paths", lambda uri, sidecar: read.append(uri) or real(uri, sidecar))
    put(library / "2020/blue0.jpg.xmp", "torn")
    assert (fuzzydist.run(**job).train.trained, len(read)) == ([], 10 + len(wrong))
    assert "blue0.jpg.xmp is no sidecar" in caplog.text
    os.remove(library / "2020/blue0.jpg.xmp")
    assert fuzzydist.run(**job).train.classes["Sea"]["examples"] == 10

    named = fuzzydist.train(
        out / "index", tmp_path / "named", label_keywords=True, classes="Nature,fog", background=out / "index"
    )
    assert {name: each["examples"] for name, each in named.classes.items()} == {"Nature": 10, "fog": 1}


def test_a_library_without_keywords_is_refused_with_the_cause(tmp_path):
    with pytest.raises(fuzzydist.FuzzydistError, match="No keyword is on at least 10 of the 3 images"):
        fuzzydist.run(input=collection(tmp_path / "library", 1), out=tmp_path / "out", label_keywords=True, **CHEAP)


def test_a_keyword_that_is_added_inside_a_photo_is_not_hidden_by_our_sidecar(tmp_path):
    photo, sidecar = tmp_path / "a.jpg", Packet()
    Image.new("RGB", (8, 8)).save(photo, xmp=with_keywords(SUBJECT, "Holiday"))
    update_keywords(sidecar, ["Fire"], [], lambda: embedded_keywords(str(photo)))
    Image.new("RGB", (8, 8)).save(photo, xmp=with_keywords(SUBJECT, "Holiday", "Sea"))
    assert sorted(keywords.personal_paths(str(photo), sidecar)) == [["Holiday"], ["Sea"]]


def test_a_photo_with_other_keywords_still_gets_the_one_that_it_lacks(tmp_path):
    for seed in range(30):
        for colour, word in (("red", "Fire"), ("blue", "Sea")):
            photo = put(tmp_path / f"library/{colour}{seed}.png", picture(colour, seed))
            put(f"{photo}.xmp", with_keywords(SUBJECT, word if seed < 10 else "Holiday"))
    fuzzydist.run(input=tmp_path / "library", out=tmp_path / "out", label_keywords=True, **CHEAP)
    found = [(Path(uri).name[:3], row["labels"]) for uri, row in rows(tmp_path / "out/results").items()]
    assert sum("Fire" in labels for colour, labels in found if colour == "red") >= 25
    assert not any("Fire" in labels for colour, labels in found if colour != "red")
