"""Containers that unpack to far more than their size. `benchmarks/bombs.py` has the same at full size."""

import gzip
import io
import random
import shutil
import subprocess
import tarfile
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fuzzydist
from fuzzydist.errors import StorageError
from fuzzydist.sources import sheets
from fuzzydist.sources.containers import parquet, zip_archive, zip_members
from fuzzydist.sources.containers.tar_headers import headers
from fuzzydist.sources.parquet import batches
from fuzzydist.sources.parquet.pages import pages
from fuzzydist.storage import spool
from tests.support import bombs
from tests.support.bombs import GOOD, allocating_less_than
from tests.support.collections import CHEAP, counts, put, rows
from tests.support.listings import contents_of, labels_of, listed, opened, parquet_of, tar_of, zip_of

SIZE = 16 << 20
METHODS = [ZIP_DEFLATED, ZIP_BZIP2, ZIP_LZMA]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch, tmp_path_factory):
    """A hundredth of each, so that the files are quick to make."""
    monkeypatch.setenv(spool.VARIABLE, str(tmp_path_factory.mktemp("spool")))
    for module, names in {
        zip_members: ["FREE_BYTES", "MAX_DICTIONARY"],
        batches: ["FREE_PAGE_BYTES", "FREE_LIST_ITEMS"],
        parquet: ["FREE_IMAGE_BYTES", "FREE_CELL_BYTES"],
        sheets: ["FREE_TABLE_BYTES"],
    }.items():
        for name in names:
            monkeypatch.setattr(module, name, getattr(module, name) // 100)


def outcomes(location):
    """Return each image's bytes, or the kind of its error."""
    return {name: getattr(content, "kind", content) for name, content in contents_of(location).items()}


@pytest.mark.parametrize("method", METHODS)
def test_a_zips_member_is_not_unpacked_beyond_what_it_declares(tmp_path, method):
    archive = put(tmp_path / "a.zip", bombs.zip_of_zeros(method, SIZE, declared=100_000))
    with allocating_less_than(SIZE // 4):
        assert outcomes(archive) == {"bomb.jpg": "damaged", "good.png": GOOD}


@pytest.mark.parametrize(("start", "is_read"), [(b"\xff\xd8\xff", False), (b"BM", True), (b"II*\0", True)])
def test_only_raw_pixels_may_shrink_to_almost_nothing_in_a_zip(tmp_path, start, is_read):
    found = outcomes(put(tmp_path / "a.zip", bombs.zip_of_zeros(ZIP_DEFLATED, SIZE, start=start)))
    assert found == {"bomb.jpg": start + bytes(SIZE) if is_read else "too_large", "good.png": GOOD}


def test_an_lzma_dictionary_is_no_larger_than_its_member_or_the_limit(tmp_path):
    archive = bombs.zip_of_zeros(ZIP_LZMA, 3 << 20, start=b"BM")
    with allocating_less_than(SIZE):
        found = outcomes(put(tmp_path / "a.zip", bombs.with_lzma_dictionary(archive, 2**32 - 1)))
    assert found == {"bomb.jpg": "too_large", "good.png": GOOD}


@pytest.mark.parametrize("method", [ZIP_STORED, *METHODS])
def test_a_large_member_is_read_in_parts(place, monkeypatch, method):
    monkeypatch.setattr(zip_members, "_STEP_BYTES", 100_000)
    monkeypatch.setattr(zip_archive, "_FETCHED_BYTES", 150_000)
    members = {"large.jpg": random.Random(0).randbytes(100_000) + bytes(1_300_000), "good.png": GOOD}
    assert outcomes(put(f"{place}/a.zip", zip_of(members, method))) == members


@pytest.mark.parametrize("method", METHODS)
def test_any_spoiled_byte_of_a_packed_member_is_damage_or_harmless(tmp_path, method):
    data = zip_of({"a.png": GOOD[:40]}, method)
    for at in range(35, data.index(b"PK\1\2")):
        spoiled = put(tmp_path / f"{at}.zip", data[:at] + bytes([data[at] ^ 255]) + data[at + 1 :])
        assert outcomes(spoiled)["a.png"] in ("damaged", GOOD[:40])


@pytest.mark.parametrize(
    ("make", "is_refused"),
    [
        (bombs.tar_with_global_header, False),
        (bombs.tar_with_digits, False),
        (bombs.tar_with_sparse_map, False),
        (bombs.tar_with_overlapping_records, True),
        (bombs.tar_with_chained_names, True),
    ],
)
def test_a_tars_headers_take_little_memory(tmp_path, make, is_refused):
    tar = put(tmp_path / "a.tar", make(2 * SIZE))
    with allocating_less_than(SIZE + (8 << 20)):  # most of which is the reader's buffer
        assert outcomes(tar) == {"good.png": GOOD} | ({"": "damaged"} if is_refused else {})


def test_a_compressed_tar_is_not_unpacked(tmp_path):
    assert outcomes(put(tmp_path / "a.tar", gzip.compress(tar_of({"0.png": GOOD})))) == {"": "damaged"}


def test_a_sidecar_cannot_give_each_image_a_megabyte_of_labels(tmp_path):
    found = outcomes(put(tmp_path / "a.tar", bombs.tar_with_shared_labels(8_000_000)))
    assert found == {"good.png": GOOD, "0.0.png": "too_large", "0.1.png": "too_large"}
    many = {f"0.x{number}.cls": b"%01000d" % number for number in range(20)}
    assert outcomes(put(tmp_path / "b.tar", tar_of({"0.png": GOOD} | many))) == {"0.png": "too_large"}
    labels = [f"class {number:03}" for number in range(1000)]
    tar = put(tmp_path / "c.tar", tar_of({"0.png": GOOD, "0.cls": "\n".join(labels).encode()}))
    assert labels_of(tar) == {"0.png": labels}


@pytest.mark.skipif(not shutil.which("tar"), reason="needs the tar program")
@pytest.mark.parametrize(
    "flags", ["--format=gnu", "--format=pax", "--format=pax --sparse-version=0.0", "--format=pax --sparse-version=0.1"]
)
def test_headers_are_read_as_tarfile_reads_them(tmp_path, flags):
    folder = tmp_path / "files"
    long = put(folder / ("é" * 100) / f"{'n' * 200}.png", GOOD)
    (folder / "link.png").symlink_to(long)
    with (folder / "holes.png").open("wb") as file:
        for number in range(60):
            file.seek(number << 16)
            file.write(b"data")
    made = subprocess.run(["tar", "-cS", *flags.split(), "-C", folder, "."], capture_output=True)
    if made.returncode:
        pytest.skip("needs GNU tar")
    with tarfile.open(fileobj=io.BytesIO(made.stdout)) as archive:
        expected = [(each.name, each.linkname, each.issparse() or each.offset_data) for each in archive]
    found = headers(io.BytesIO(made.stdout), len(made.stdout))
    assert [
        (each.name.rstrip("/"), each.linkname, each.type == tarfile.GNUTYPE_SPARSE or each.offset_data)
        for each in found
    ] == expected
    is_sparse = any(place is True for *_, place in expected)  # not on every file system
    assert ("holes.png" in contents_of(put(tmp_path / "a.tar", made.stdout))) != is_sparse


@pytest.mark.parametrize("honest", [True, False])
def test_a_page_that_expands_too_far_fails_its_row_group_alone(place, honest):
    data = bombs.parquet_with_page(SIZE, honest)
    assert (pq.read_metadata(io.BytesIO(data)).row_group(0).column(0).total_uncompressed_size > SIZE) == honest
    assert outcomes(put(f"{place}/a.parquet", data)) == {"1": "too_large", "2": GOOD}


def test_an_image_that_a_dictionary_repeats_fails_its_row_group_alone(tmp_path):
    file = put(tmp_path / "a.parquet", bombs.parquet_with_repeated_image(SIZE))
    assert list(outcomes(file).values()) == ["too_large"] * 32 + [GOOD]


@pytest.mark.parametrize(
    ("make", "unit"),
    [
        (bombs.parquet_with_repeated_text, "bytes of values"),
        (bombs.parquet_with_list, "items of lists"),
        (lambda size: bombs.parquet_with_list(size, "n" * 100_000), "bytes in lists"),
        (bombs.parquet_with_rows, "rows"),
    ],
)
def test_a_file_whose_other_columns_expand_too_far_gets_an_error_row(tmp_path, make, unit):
    file = put(tmp_path / "a.parquet", make(SIZE))
    [row] = listed(opened(tmp_path))
    assert (row["uri"], row["error_kind"], row["error"].endswith(unit)) == (file, "too_large", True)


@pytest.mark.parametrize("is_categorical", [False, True])
def test_a_manifest_that_expands_too_far_is_refused(tmp_path, is_categorical):
    labels = pa.DictionaryArray.from_arrays([0] * 200, ["n" * 100_000])
    data = parquet_of({"path": ["a.png"] * 200, "label": labels}, compression="zstd", store_schema=is_categorical)
    with pytest.raises(StorageError, match=r"list\.parquet: the Parquet file .* unpacks to more than .* smaller parts"):
        listed(opened(put(tmp_path / "list.parquet", data)))


LAYOUTS = [
    {},
    {"data_page_version": "2.0", "write_page_checksum": True, "compression": "gzip"},
    {"use_dictionary": False, "data_page_size": 1000, "write_batch_size": 4, "write_page_index": True},
    {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "compression": "brotli"},
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pages_above_the_limits_are_read_if_the_file_is_as_large(tmp_path, layout):
    images = [random.Random(seed).randbytes(100_000) for seed in range(30)]
    labels = [[f"class {number}" for number in range(row, row + 2000)] for row in range(30)]
    file = put(tmp_path / "a.parquet", parquet_of({"image": images, "label": labels}, **layout))
    assert [sorted(each) for each in labels] == list(labels_of(file).values())
    assert list(outcomes(file).values()) == images


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_pages_add_up_to_what_the_footer_says(layout):
    data = io.BytesIO(parquet_of({"text": [f"{number:03000}" for number in range(500)]}, **layout))
    chunk = pq.read_metadata(data).row_group(0).column(0)
    found = list(pages(data, chunk))
    assert sum(page.values for page in found if not page.is_dictionary) == 500
    saved = sum(page.unpacked - page.packed for page in found)
    assert saved == chunk.total_uncompressed_size - chunk.total_compressed_size
    assert any(page.shares_prefixes for page in found) == ("column_encoding" in layout)


def test_any_spoiled_byte_of_a_page_header_gives_rows(tmp_path):
    data = parquet_of({"image": [b"one", b"two"]}, compression="none")
    for at, value in zip(range(4, 64), np.random.default_rng(0).integers(256, size=60), strict=True):
        file = put(tmp_path / f"{at}/a.parquet", data[:at] + bytes([value]) + data[at + 1 :])
        assert all(
            isinstance(each, bytes) or each in ("damaged", "too_large", "empty") for each in outcomes(file).values()
        )


@pytest.mark.usefixtures("in_process")
def test_a_job_indexes_the_other_images_and_does_not_unpack_a_bomb_again(tmp_path):
    put(tmp_path / "in/a.zip", bombs.zip_of_zeros(ZIP_BZIP2, SIZE, declared=1000))
    put(tmp_path / "in/b.tar", bombs.tar_with_overlapping_records(SIZE))
    put(tmp_path / "in/c.parquet", bombs.parquet_with_page(SIZE, honest=False))
    put(tmp_path / "in/d.parquet", bombs.parquet_with_rows(SIZE))
    first, second = (fuzzydist.index(tmp_path / "in", tmp_path / "index", **CHEAP) for _ in range(2))
    assert (first.processed, first.failures) == (3, {"damaged": 2, "too_large": 2})
    assert (counts(second), len(rows(tmp_path / "index"))) == ((0, 0, 7), 7)
