"""Files that unpack to far more than their size: python -m benchmarks.bombs FOLDER [PART OF A NAME].

Each is indexed twice beside a photo, by one process that does the work of both the driver and a worker, under a cap
on memory and time. The files are kept in FOLDER, because some take a minute to make.
"""

import gzip
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA

import imagecodecs

import fuzzydist
from tests.support import bombs
from tests.support.collections import CHEAP, picture, put
from tests.support.in_process import in_place_of_ray

SIZE = 1_500_000_000
CAP_BYTES, CAP_SECONDS = 6_000_000_000, 40


def _tile(codec: str, compression: int, dtype: str = "u2", bands: int = 1, **settings: object) -> Callable[[], bytes]:
    encode = getattr(imagecodecs, f"{codec}_encode")
    return lambda: bombs.tiff_with_tile(encode(bombs.flat(SIZE // 2, dtype, bands), **settings), compression)


CASES: dict[str, Callable[[], bytes]] = {
    "nothing.png": lambda: bombs.GOOD,
    "zip-deflate.zip": lambda: bombs.zip_of_zeros(ZIP_DEFLATED, SIZE, 1000),
    "zip-bzip2.zip": lambda: bombs.zip_of_zeros(ZIP_BZIP2, SIZE, 1000),
    "zip-lzma.zip": lambda: bombs.zip_of_zeros(ZIP_LZMA, SIZE, 100_000),
    "zip-lzma-dictionary.zip": lambda: bombs.with_lzma_dictionary(bombs.zip_of_zeros(ZIP_LZMA, 0), 2**32 - 1),
    "zip-declared.zip": lambda: bombs.zip_of_zeros(ZIP_DEFLATED, 990_000_000),
    "tar-gzip.tar": lambda: gzip.compress(bytes(SIZE), 1),
    "tar-global-header.tar": lambda: bombs.tar_with_global_header(SIZE),
    "tar-overlapping-records.tar": lambda: bombs.tar_with_overlapping_records(SIZE),
    "tar-digits.tar": lambda: bombs.tar_with_digits(SIZE),
    "tar-chained-names.tar": lambda: bombs.tar_with_chained_names(SIZE),
    "tar-sparse-map.tar": lambda: bombs.tar_with_sparse_map(SIZE),
    "tar-shared-labels.tar": lambda: bombs.tar_with_shared_labels(SIZE),
    "parquet-page.parquet": lambda: bombs.parquet_with_page(900_000_000),
    "parquet-understated-page.parquet": lambda: bombs.parquet_with_page(SIZE, honest=False),
    "parquet-repeated-image.parquet": lambda: bombs.parquet_with_repeated_image(SIZE),
    "parquet-repeated-large-image.parquet": lambda: bombs.parquet_with_repeated_image(32 * 60_000_000),
    "parquet-repeated-text.parquet": lambda: bombs.parquet_with_repeated_text(SIZE),
    "parquet-long-list.parquet": lambda: bombs.parquet_with_list(SIZE),
    "parquet-list-of-long-texts.parquet": lambda: bombs.parquet_with_list(SIZE, "n" * 1_000_000),
    "parquet-rows.parquet": lambda: bombs.parquet_with_rows(SIZE),
    "manifest-repeated-text.parquet": lambda: bombs.parquet_with_repeated_text(SIZE, images=False),
    "png-pixels.png": lambda: bombs.png_with_long_pixels(SIZE),
    "png-text.png": lambda: bombs.png_with(b"zTXt", b"k\0\0" + bombs.deflated_zeros(SIZE)),
    "png-international-text.png": lambda: bombs.png_with(b"iTXt", b"k\0\1\0\0\0" + bombs.deflated_zeros(SIZE)),
    "png-profile.png": lambda: bombs.png_with(b"iCCP", b"k\0\0" + bombs.deflated_zeros(SIZE)),
    "png-many-profiles.png": lambda: bombs.png_with(b"iCCP", b"k\0\0" + bombs.deflated_zeros(60_000_000), 500),
    "png-exif-text.png": lambda: bombs.png_with_exif_text(SIZE),
    "jpeg-scan-per-band.jpg": lambda: bombs.jpeg_with_a_scan_per_band(15_800),
    "avif-extent.avif": lambda: bombs.with_small_extent("AVIF", 2 * SIZE),
    "heic-extent.heic": lambda: bombs.with_small_extent("HEIF", 1_100_000_000),
    "tiff-8-bit-tags.tif": lambda: bombs.tiff_with_overlapping_tags(SIZE, "u1"),
    "tiff-16-bit-tags.tif": lambda: bombs.tiff_with_overlapping_tags(SIZE, "u2"),
    "tiff-8-bit-huge-tile.tif": lambda: bombs.tiff_with_tile(bombs.deflated_zeros(SIZE), 8, "u1", 38_400),
    "tiff-16-bit-huge-tile.tif": lambda: bombs.tiff_with_tile(bombs.deflated_zeros(704 << 20), 8, "u2", 19_200),
    **{
        f"tiff-{bits}-bit-{codec}.tif": lambda codec=codec, number=number, bits=bits: bombs.tiff_with_tile(
            bombs.packed(codec, SIZE), number, f"u{bits // 8}"
        )
        for codec, number in {"zlib": 8, "lzw": 5, "packbits": 32773, "lzma": 34925, "zstd": 50000}.items()
        for bits in (8, 16)
    },
    "tiff-8-bit-jpeg.tif": lambda: bombs.tiff_with_tile(bombs.jpeg_claiming(40_000, progressive=True), 7, "u1"),
    "tiff-16-bit-jpeg.tif": lambda: bombs.tiff_with_tile(bombs.jpeg_claiming(30_000, progressive=True), 7),
    "tiff-png.tif": _tile("png", 34933),
    "tiff-webp.tif": _tile("webp", 50001, "u1", 4, method=0),
    "tiff-jpeg2000.tif": _tile("jpeg2k", 34712),
    "tiff-jpegxl.tif": _tile("jpegxl", 50002, effort=1),
    "tiff-jpegxr.tif": _tile("jpegxr", 34934),
    "tiff-lerc.tif": _tile("lerc", 34887),
    "tiff-lerc-zstd.tif": lambda: bombs.tiff_with_tile(bombs.packed("zstd", SIZE), 34887),
    "tiff-lerc-deflate.tif": lambda: bombs.tiff_with_tile(bombs.deflated_zeros(SIZE), 34887),
}


def index_twice(source: str) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    started = time.monotonic()
    with in_place_of_ray(), tempfile.TemporaryDirectory() as index:
        try:
            first, second = (fuzzydist.index(source, index, **CHEAP) for _ in range(2))
            outcome = f"{first.processed} indexed, failed {dict(first.failures)}, then {second.processed} indexed"
        except Exception as error:
            outcome = f"{type(error).__name__}: {str(error).strip()[-110:]!r}"
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
    print(f"{peak / 1e6:5,.0f} MB {time.monotonic() - started:4.1f} s  {outcome}")


def main(folder: Path, part: str = "") -> None:
    for name, make in CASES.items():
        if part not in name:
            continue
        if not (file := folder / name / name).exists():
            put(file, make())
            put(file.with_name("good.png"), picture("blue", 0))
        source = file if name.startswith("manifest") else file.parent
        command = [sys.executable, "-c", f"from benchmarks.bombs import index_twice; index_twice({str(source)!r})"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=CAP_SECONDS)
            outcome = done.stdout.strip() or f"died with {done.returncode}"
        except subprocess.TimeoutExpired:
            outcome = f"stopped after {CAP_SECONDS} s"
        print(f"{name:38} {file.stat().st_size:11,} B {outcome}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *sys.argv[2:])
