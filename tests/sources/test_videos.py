"""Videos as containers of frames."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fuzzydist.options import SourceOptions
from fuzzydist.sources.member_cache import MemberCache, scan_here
from fuzzydist.sources.reading import ImageReader, read_image
from fuzzydist.sources.registry import open_source
from fuzzydist.sources.videos import video
from fuzzydist.sources.videos.keys import split_frame
from tests.support.collections import DATA, needs_data, picture, put
from tests.support.videos import BLACK, clip, pixels

RED, GREEN, BLUE = (pixels(colour, 0) for colour in ("red", "green", "blue"))
STORY = [BLACK, BLACK, RED, RED, RED, GREEN, BLACK, GREEN, BLUE, BLUE]


def listed(location, cache=None):
    source = open_source(str(location), SourceOptions(videos=True), cache or MemberCache())
    return [row for batch in source.batches() for row in batch.to_pylist()]


def shown(data):
    return np.asarray(Image.open(io.BytesIO(data)), float)


def seconds(rows):
    return [int(split_frame(row["uri"])[1]) for row in rows if not row["error"]]


@pytest.mark.parametrize(
    ("name", "design"),
    [
        ("a.mp4", {}),
        ("a.MOV", {"group": 4}),
        ("a.mov", {"codec": "libx265", "options": {"x265-params": "log-level=none:keyint=4:pools=none"}}),
        ("a.mkv", {"group": 1000}),
        ("a.webm", {"codec": "libvpx-vp9"}),
        ("a.avi", {"codec": "mjpeg"}),
        ("b.avi", {"codec": "mpeg4"}),
    ],
)
def test_black_and_unchanged_frames_are_passed_over_and_the_others_read_alike_in_any_way(tmp_path, name, design):
    rows = listed(clip(tmp_path / name, STORY, **design))
    assert (seconds(rows), len(rows)) == ([2, 5, 8], 3)
    together = list(ImageReader().read_listed(rows))
    assert together == [read_image(row["uri"]) for row in rows]
    for data, expected in zip(together, (RED, GREEN, BLUE), strict=True):
        assert np.abs(shown(data) - expected).mean() < 12
    assert read_image(f"{tmp_path}/{name}#t=5.6") == together[1]


def test_a_small_thing_that_enters_a_noisy_still_scene_is_a_change(tmp_path):
    scene = np.asarray(Image.fromarray(GREEN).resize((640, 360), Image.Resampling.BICUBIC))
    frames = [
        (scene + np.random.default_rng(n).normal(0, 6, scene.shape)).clip(0, 255).astype(np.uint8) for n in range(4)
    ]
    frames[2][100:120, 300:320] = frames[3][100:120, 300:320] = 255
    assert seconds(listed(clip(tmp_path / "a.mp4", frames, rate=1))) == [0, 2]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation_is_honoured(tmp_path, turns):
    upright = np.concatenate([RED, BLUE])
    [row] = listed(clip(tmp_path / "a.mov", [np.ascontiguousarray(np.rot90(upright, -turns))], rotation=90 * turns))
    assert np.abs(shown(read_image(row["uri"])) - upright).mean() < 12


def test_every_damaged_video_has_an_error_row_and_a_black_one_a_frame(place, tmp_path):
    frames = [pixels("red", seed) for seed in range(12)]
    whole = {kind: Path(clip(tmp_path / f"whole/a.{kind}", frames)).read_bytes() for kind in ("mp4", "mkv")}
    other = clip(tmp_path / "whole/other.mp4", [RED])
    files = {f"cut.{kind}": data[: len(data) // 2] for kind, data in whole.items()}
    files |= {"empty.mp4": b"", "text.avi": b"text" * 99, "list.mp4": f"ffconcat version 1.0\nfile {other}\n".encode()}
    for name, data in files.items():
        put(f"{place}/videos/{name}", data)
    clip(f"{place}/videos/black.mp4", [BLACK] * 3)
    found = {row["uri"].rpartition("/")[2]: row["error_kind"] for row in listed(f"{place}/videos")}
    assert {name: found.pop(name) for name in files} == dict.fromkeys(files, "damaged") | {"empty.mp4": "empty"}
    assert found.pop("black.mp4#t=0") is None
    assert {name.partition("#")[0] for name in found} == {"cut.mkv"}, "it keeps the frames before the cut"
    assert shown(read_image(f"{place}/videos/cut.mkv#t=1")).shape == (32, 32, 3)


@pytest.mark.parametrize("kind", ["mp4", "mkv"])
def test_a_video_with_a_hole_keeps_its_other_frames_and_has_an_error_row(tmp_path, kind):
    file = Path(clip(tmp_path / f"a.{kind}", [pixels("red", seed) for seed in range(30)], group=4))
    data = bytearray(file.read_bytes())
    data[len(data) // 4 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 4)
    rows = listed(put(file, bytes(data)))
    assert [row["error_kind"] for row in rows if row["error"]] == ["damaged"]
    assert {0, 29} <= set(seconds(rows))


def test_a_long_video_is_scanned_in_pieces_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "PIECE_SECONDS", 4)
    monkeypatch.setattr(video, "_LEAST_PIECE_BYTES", 1)
    frames = [*(pixels("red", seed) for seed in range(4)), *[BLACK] * 4, *(pixels("blue", seed) for seed in range(7))]
    file, scanned = clip(tmp_path / "a.mp4", frames, group=10), []

    def until_the_third_piece(scan, files):
        for each in files:
            if len(scanned) == 3:
                scanned.append("killed")
                raise KeyboardInterrupt
            scanned.append(each.uri.partition("#piece=")[2])
            yield from scan_here(scan, [each])

    with pytest.raises(KeyboardInterrupt):
        listed(file, MemberCache(f"{tmp_path}/cache", until_the_third_piece))
    for _ in range(2):
        rows = listed(file, MemberCache(f"{tmp_path}/cache", until_the_third_piece))
    assert scanned == ["", "0,4", "4,8", "killed", "8,12", "12,inf"]
    assert seconds(rows) == [0, 1, 2, 3, *range(8, 15)]
    for second, data in zip(seconds(rows), ImageReader().read_listed(rows), strict=True):
        assert np.abs(shown(data) - frames[second]).mean() < 12


def test_the_clip_of_a_live_photo_is_passed_over(tmp_path):
    for stem, length in (("live", 3), ("long", 8)):
        put(tmp_path / f"{stem}.JPG", picture("red", 0))
        clip(tmp_path / f"{stem}.MOV", [RED] * length)
    clip(tmp_path / "alone.MOV", [RED] * 3)
    names = sorted(os.path.basename(row["uri"]) for row in listed(tmp_path))
    assert names == ["alone.MOV#t=0", "live.JPG", "long.JPG", "long.MOV#t=0"]


@needs_data
def test_every_clip_of_a_camera_trap_has_frames():
    rows = listed(folder := DATA / "formats/video")
    assert not any(row["error"] for row in rows)
    assert {Path(split_frame(row["uri"])[0]).name for row in rows} == set(os.listdir(folder)) - {"LICENSE"}
