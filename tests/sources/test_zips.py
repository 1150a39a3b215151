import struct
import zipfile

import pytest

from fuzzydist.sources.reading import ImageReader
from tests.support.collections import put
from tests.support.listings import contents_of, labels_of, listed, opened, zip_of

PHOTOS = {"sea/1.jpg": b"one" * 99, "sea/deep/2.JPG": b"two" * 99, "café/3.png": b"three" * 99}


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_members_are_read_in_place(place, compression):
    archive = put(
        f"{place}/a.zip", zip_of(PHOTOS | {"sea/": b"", "notes.txt": b"x" * 10**6, "z.jpg": b""}, compression)
    )
    assert contents_of(archive) == PHOTOS | {"z.jpg": b""}


def test_a_zipped_folder_gives_that_folders_labels(tmp_path):
    members = {f"examples/{name}": data for name, data in PHOTOS.items()} | {"__MACOSX/examples/._1.jpg": b""}
    assert sorted(labels_of(put(tmp_path / "a.zip", zip_of(members))).values()) == [["café"], ["sea"], ["sea"]]
    put(tmp_path / "zips/town.zip", zip_of({"town/2019/1.jpg": b"a"}))
    put(tmp_path / "zips/hill/part.zip", zip_of({"x/1.jpg": b"a"}))
    assert labels_of(tmp_path / "zips") == {"town.zip#town/2019/1.jpg": ["town"], "hill/part.zip#x/1.jpg": ["hill"]}


def test_names_as_macos_and_windows_write_them(tmp_path):
    data = zip_of({"cafXXX/1.jpg": b"a", "sea\\2.jpg": b"b"}).replace(b"cafXXX", "cafe\u0301".encode())
    assert labels_of(put(tmp_path / "a.zip", data)) == {"cafe\u0301/1.jpg": ["café"], "sea/2.jpg": ["sea"]}


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_repeated_name_keeps_both_images(tmp_path):
    archive = put(tmp_path / "a.zip", zip_of([("1.jpg", b"first"), ("1.jpg", b"second")]))
    assert contents_of(archive) == {"1.jpg#1": b"first", "1.jpg": b"second"}


def with_directory_field(data, offset, form, value):
    """Change a field of the directory's entry for the first member."""
    changed = bytearray(data)
    struct.pack_into(form, changed, data.index(b"PK\1\2") + offset, value)
    return bytes(changed)


@pytest.mark.parametrize(
    ("spoil", "kind", "cause"),
    [
        (lambda data: data.replace(b"oneone", b"eno???", 1), "damaged", "CRC"),
        (lambda data: with_directory_field(data, 8, "<H", 1), "not_image", "encrypted"),
        (lambda data: with_directory_field(data, 10, "<H", 9), "not_image", "compression"),
        (lambda data: with_directory_field(data, 24, "<I", 2_000_000_000), "too_large", "1,000,000,000 bytes"),
    ],
)
def test_a_bad_member_fails_alone(tmp_path, spoil, kind, cause):
    first, *others = contents_of(put(tmp_path / "a.zip", spoil(zip_of(PHOTOS, zipfile.ZIP_STORED)))).values()
    assert (first.kind, others) == (kind, list(PHOTOS.values())[1:])
    assert cause in first.cause


@pytest.mark.parametrize("kept", [0, 10, 200])
def test_a_truncated_zip_gets_an_error_row(tmp_path, kept):
    source = opened(archive := put(tmp_path / "a.zip", zip_of(PHOTOS)[:kept]))
    assert [(row["uri"], row["error_kind"]) for row in listed(source)] == [(archive, "damaged")]
    assert source.gaps == [f"{archive}#"]


def test_a_rewritten_zip_changes_only_the_versions_of_changed_members(tmp_path):
    before = listed(opened(archive := put(tmp_path / "a.zip", zip_of(PHOTOS))))
    put(archive, zip_of({"new.jpg": b"new"} | PHOTOS | {"sea/1.jpg": b"other"}))
    assert {content.kind for content in ImageReader().read_listed(before)} == {"unavailable"}
    versions = {row["uri"]: row["version"] for row in listed(opened(archive))}
    assert [row["version"] == versions[row["uri"]] for row in before] == [False, True, True]


def test_patterns_start_inside_a_zipped_folder_and_a_manifest_may_name_a_member(tmp_path):
    archive = put(tmp_path / "a.zip", zip_of({f"examples/{name}": data for name, data in PHOTOS.items()}))
    assert labels_of(archive, include="/café").keys() == {"examples/café/3.png"}
    manifest = put(tmp_path / "list.csv", "path\na.zip#examples/sea/1.jpg\n")
    assert list(contents_of(manifest).values()) == [PHOTOS["sea/1.jpg"]]
