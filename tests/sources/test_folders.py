"""Which files of a folder are listed, with which labels, and what is said of the others."""

import fnmatch
import re

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzydist import FuzzydistError
from fuzzydist.options import SourceOptions, TrainingOptions
from fuzzydist.sources.passed_over import described
from fuzzydist.sources.patterns import PathFilter, pattern_regex
from fuzzydist.sources.source import preview_labels
from fuzzydist.training.layout_labels import require_real_classes
from tests.support.collections import put
from tests.support.listings import labels_of, listed, opened, tar_of, zip_of

FILES = {"a": "sea/1.jpg", "b": "sea/1_mask.PNG", "c": "sea/masks/1.png", "d": "cafe\u0301/2.jpg", "e": "masks/3.jpg"}


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"exclude": "*_mask.png"}, "acde"),
        *(({"exclude": form}, "abd") for form in ("masks", "masks/", "masks/*", "*/masks/*", "**/masks/**")),
        *(({"exclude": form}, "abcd") for form in ("/masks", "./masks", "photos/masks")),
        ({"exclude": "mask"}, "abcde"),
        ({"exclude": "café, *.png"}, "ae"),
        ({"include": "*.{jpg,gif}"}, "ade"),
        ({"include": ["sea/*.png", "[2-3].*"], "exclude": "masks"}, "bd"),
    ],
)
def test_patterns_choose_the_same_in_a_folder_a_zip_and_a_manifest(tmp_path, options, kept):
    for name in FILES.values():
        put(tmp_path / "photos" / name, "image")
    manifest = put(tmp_path / "photos/list.csv", "\n".join(["path", *FILES.values()]))
    expected = {FILES[letter] for letter in kept}
    for location in (tmp_path / "photos", manifest):
        assert labels_of(location, tmp_path / "photos", **options).keys() == expected
        listed(source := opened(location, **options))
        assert source.passed_over["excluded"] == len(FILES) - len(kept)
    archive = put(tmp_path / "photos.zip", zip_of(dict.fromkeys(FILES.values(), "image")))
    assert labels_of(archive, **options).keys() == expected


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from([*"ab.+(^$\\ *?", "[a-b]", "[!a]"]), min_size=1, max_size=4),
    st.text("ab.+(^$\\ ", min_size=1, max_size=3),
)
def test_a_pattern_matches_a_name_as_fnmatch_does_in_every_engine(tokens, name):
    pattern = "".join(tokens)
    expected, regex = fnmatch.fnmatchcase(name, pattern), pattern_regex([pattern])
    paths = PathFilter.of(SourceOptions(include=[pattern]), "/root")
    assert paths.takes(f"/root/{name}") == expected
    assert len(paths.taken(pa.table({"uri": [f"/root/{name}"]}))) == expected
    assert duckdb.execute("SELECT regexp_matches(?, ?)", [f"/{name}", regex]).fetchall() == [(expected,)]


def test_an_excluded_container_is_not_opened(tmp_path):
    put(tmp_path / "backup.zip", "broken")
    put(tmp_path / "1.jpg", "image")
    assert labels_of(tmp_path, exclude="*.zip") == {"1.jpg": []}


def test_label_depth_counts_folders_also_inside_containers(place):
    for name in ("animals/cat/young/1.jpg", "animals/2.jpg"):
        put(f"{place}/{name}", "image")
    put(f"{place}/plants/a.tar", tar_of({"oak/3.jpg": b"image"}))
    for depth, expected in ((1, "animals animals plants"), (2, "cat oak"), (3, "young"), (4, "")):
        assert (
            sorted(name for each in labels_of(place, label_depth=depth).values() for name in each) == expected.split()
        )


def test_snapshots_and_recycle_bins_are_passed_over(place):
    for folder in (
        "#snapshot/GMT+1",
        "@Recycle",
        "@Recently-Snapshot",
        "~snapshot",
        "@GMT-2026.01.02-03.04.05",
        "Recycled",
    ):
        put(f"{place}/{folder}/1.jpg", "image")
    assert labels_of(place) == {"Recycled/1.jpg": ["Recycled"]}


def test_what_is_passed_over_is_counted_by_kind_with_a_remedy(place):
    for name in ("1.jpg", "a.MP4", "b.mp4", "c.jp2", ".DS_Store", "LICENSE", "caption.txt"):
        put(f"{place}/{name}", "x")
    put(f"{place}/urls.csv", "url,caption\nhttps://example.org/1.jpg,sea\n")
    listed(source := opened(place))
    assert source.passed_over == {".mp4": 2, ".jp2": 1, "hidden": 1, "other": 1, ".txt": 1, "URL lists": 1}
    assert re.search(r"Passed over: 2 \.mp4, .*--videos", text := described(source.passed_over), re.DOTALL)
    assert "img2dataset" in text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("clip.mts", "x", "Repack"),
        ("urls.txt", "https://example.org/1.jpg\n", "img2dataset"),
        ("list.csv", "path,label\nhttps://example.org/1.jpg,sea\n", "img2dataset"),
        ("all.tar.gz", "x", "Unpack the other archives"),
    ],
)
def test_a_source_without_images_is_refused_with_the_remedy(tmp_path, name, content, message):
    for location in (put(tmp_path / name, content), tmp_path):
        with pytest.raises(FuzzydistError, match=message):
            preview_labels(opened(location), whole=True)


@pytest.mark.parametrize(
    ("classes", "named"),
    [
        ("train valid test", "train"),
        ("Training Testing extra", "Training"),
        ("train2017 val2017", "train2017"),
        ("val test", "test"),
        ("train_images test_images", "train_images"),
    ],
)
def test_splits_are_refused_as_classes_unless_they_are_named(tmp_path, classes, named):
    with pytest.raises(FuzzydistError, match=f"name {tmp_path}/{named};"):
        require_real_classes(classes.split(), TrainingOptions(), None, lambda: str(tmp_path))
    require_real_classes(classes.split(), TrainingOptions(classes=classes.split()), None, str)


def test_a_train_may_be_a_vehicle(tmp_path, caplog):
    for classes in (["train", "bus"], ["valid", "invalid"], ["test", "control"]):
        require_real_classes(classes, TrainingOptions(), None, str)
    assert not caplog.text
    require_real_classes(["train"], TrainingOptions(), None, lambda: str(tmp_path))
    assert f"name {tmp_path}/train" in caplog.text


@pytest.mark.parametrize("classes", [["images"], ["JPEGImages", "SegmentationClass"], ["images", "masks"], ["data"]])
def test_a_folder_that_only_holds_the_images_is_no_class(classes):
    with pytest.raises(FuzzydistError, match="gives no labels but the folder names"):
        require_real_classes(classes, TrainingOptions(), None, lambda: "export")
    require_real_classes([*classes, "sea"], TrainingOptions(), None, str)
    require_real_classes(["masks"], TrainingOptions(), None, str)
