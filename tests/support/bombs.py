"""Small files that unpack to far more than their size. Each function takes about the number of bytes to expand to."""

import io
import math
import re
import struct
import tarfile
import tracemalloc
import zipfile
import zlib
from contextlib import contextmanager

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.descriptors.encoding import png_chunk, saved, tiff
from tests.support.collections import picture
from tests.support.listings import parquet_of, tar_of

GOOD = picture("red", 0)
_MEGABYTE = bytes(1 << 20)


@contextmanager
def allocating_less_than(most):
    """Check the peak of what Python, NumPy and the standard library's codecs allocate."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


def zip_of_zeros(method, size, declared=None, start=b"\xff\xd8\xff"):
    """Return a zip of `bomb.jpg` and `good.png`. The directory may give the first another size than it has."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        with archive.open("bomb.jpg", "w") as member:
            member.write(start)
            for _ in range(size >> 20):
                member.write(_MEGABYTE)
        archive.filelist[0].file_size = declared or archive.filelist[0].file_size
        archive.writestr("good.png", GOOD)
    return data.getvalue()


def with_lzma_dictionary(archive, size):
    """Change the dictionary size of each member of a zip."""
    return re.sub(rb"(?s)(?<=\x05\x00\x5d)....", lambda _: struct.pack("<I", size), archive)


def tar_block(kind, content, name="header"):
    header = tarfile.TarInfo(name)
    header.type, header.size = kind, len(content)
    return header.tobuf(tarfile.GNU_FORMAT) + content + bytes(-len(content) % 512)


def tar_with(blocks, members=1):
    """Return a tar of `good.png`, the blocks, and empty members."""
    return tar_block(tarfile.REGTYPE, GOOD, "good.png") + blocks + tar_of({f"{n}.txt": b"" for n in range(members)})


def tar_with_global_header(size):
    """Python's reader copies the records for each member."""
    records = b"".join(b"12 k%06d=\n" % number for number in range(80_000))
    return tar_with(tar_block(tarfile.XGLTYPE, records), size // 2_000_000)


def tar_with_overlapping_records(size):
    return tar_with(tar_block(tarfile.XHDTYPE, b"2 " * math.isqrt(size) + b"="))


def tar_with_digits(size):
    """Some releases of Python search such a header in quadratic time."""
    return tar_with(tar_block(tarfile.XHDTYPE, b"1" * min(size, 1_000_000)))


def tar_with_chained_names(size):
    return tar_with(tar_block(tarfile.GNUTYPE_LONGNAME, b"n" * 1_000_000) * min(size // 4_000_000, 300))


def tar_with_sparse_map(size):
    count = size // 100
    header = tarfile.TarInfo("sparse.jpg")
    header.pax_headers = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": str(1 << 40)}
    content = b"%d\n" % count + b"0\n0\n" * count
    header.size = len(content)
    return tar_with(header.tobuf(tarfile.PAX_FORMAT) + content + bytes(-len(content) % 512))


def tar_with_shared_labels(size):
    """One sidecar gives its many labels to each image of its sample."""
    labels = b"".join(b"%d\n" % number for number in range(100_000))
    return tar_of({"good.png": GOOD, "0.cls": labels} | {f"0.{n}.png": GOOD for n in range(size // 4_000_000)})


def _varint(number, length):
    """Return a Thrift integer of a fixed length, so that it can replace another."""
    return bytes(2 * number >> 7 * at & 127 | 128 * (at < length - 1) for at in range(length))


def parquet_with_page(size, honest=True):
    """The first row group has a page of zeros, whose size the footer may understate. The second has a photo."""
    data = parquet_of({"image": [bytes(size), GOOD]}, row_group_size=1, compression="zstd", use_dictionary=False)
    if honest:
        return data
    true = pq.read_metadata(io.BytesIO(data)).row_group(0).column(0).total_uncompressed_size
    length = math.ceil((2 * true).bit_length() / 7)
    return data.replace(_varint(true, length), _varint(1000, length))


def _repeated(value, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, "i4"), [value])


def parquet_with_repeated_image(size):
    images = pa.chunked_array([_repeated(bytes(size // 32), 32), _repeated(GOOD, 1)])
    return parquet_of({"image": images}, row_group_size=32, compression="zstd", store_schema=False)


def parquet_with_repeated_text(size, images=True):
    count = size // 1_000_000
    columns = {"image": [GOOD] * count} if images else {"path": ["good.png"] * count}
    return parquet_of(columns | {"label": _repeated("n" * 1_000_000, count)}, compression="zstd", store_schema=False)


def parquet_with_list(size, item="n"):
    count = size // (len(item) + 20)
    labels = pa.ListArray.from_arrays([0, count], _repeated(item, count))
    return parquet_of({"image": [GOOD], "label": labels}, compression="zstd", store_schema=False)


def parquet_with_rows(size):
    return parquet_of({"image": pa.nulls(size // 500, pa.binary())}, compression="zstd")


def deflated_zeros(size):
    packer = zlib.compressobj(9, wbits=-15)
    block = packer.compress(_MEGABYTE) + packer.flush(zlib.Z_FULL_FLUSH)
    checksum = (size >> 20 << 20) % 65521 << 16 | 1
    return b"\x78\xda" + block * (size >> 20) + packer.flush() + struct.pack(">I", checksum)


def png_with(name, body, times=1):
    return GOOD[:33] + png_chunk(name, body) * times + GOOD[33:]


def png_with_long_pixels(size):
    return GOOD[:33] + png_chunk(b"IDAT", deflated_zeros(size)) + png_chunk(b"IEND", b"")


def png_with_exif_text(size):
    """Its orientation is a long list of fractions."""
    count = min(size // 300, 3_900_000)
    exif = b"II*\0" + struct.pack("<IHHHIII", 8, 1, 274, 5, count, 26, 0) + struct.pack("<II", 1000, 1001) * count
    return png_with(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(b"\nexif\n1\n" + exif.hex().encode()))


def tiff_with_tile(segment, compression, dtype="u2", side=16):
    """Return a TIFF of 16 × 16 pixels, whose one tile is these bytes. Pillow reads 8 bits, and tifffile more."""
    data = tiff(iter([segment]), "minisblack", shape=(16, 16), dtype=dtype, tile=(side, side), compression="zlib")
    entry = struct.pack("<HHI", 259, 3, 1)
    return data.replace(entry + struct.pack("<H", 8), entry + struct.pack("<H", compression), 1)


def flat(size, dtype="u2", bands=1):
    side = math.isqrt(size // np.dtype(dtype).itemsize // bands)
    return np.zeros((side, side, bands), dtype).squeeze()


def jpeg_claiming(side, mode="L", **settings):
    """libjpeg makes up the pixels that a file lacks."""
    data = saved(Image.new(mode, (16, 16)), "JPEG", **settings)
    return data.replace(struct.pack(">BHH", 8, 16, 16), struct.pack(">BHH", 8, side, side), 1)


def jpeg_with_a_scan_per_band(side):
    """The first scan of this sequential CMYK file has one band, so libjpeg keeps all coefficients."""
    data = jpeg_claiming(side, "CMYK")
    at = data.index(b"\xff\xda")
    return data[:at] + b"\xff\xda\0\x08\1" + data[at + 5 : at + 7] + data[at + 13 :]


def with_small_extent(format, size):
    """Return an AVIF or HEIC file that says 64 × 64 pixels, around a frame that is far larger."""
    side = min(math.isqrt(size // 8) // 64 * 64, 16384)
    settings = {"speed": 10, "subsampling": "4:4:4"} if format == "AVIF" else {"enc_params": {"preset": "ultrafast"}}
    data = saved(Image.new("RGBA" if format == "AVIF" else "RGB", (side, side)), format, **settings)
    return data.replace(b"ispe" + struct.pack(">III", 0, side, side), b"ispe" + struct.pack(">III", 0, 64, 64))


def tiff_with_overlapping_tags(size, dtype):
    """Each of its tags has the same megabyte as its value. tifffile reads descriptions at once, and libtiff any tag."""
    data = tiff(np.zeros((16, 16), dtype), compression="zlib")
    count = int.from_bytes(data[8:10], "little")
    codes = range(1000, 1000 + (size >> 20)) if dtype == "u1" else [270] * (size >> 20)
    tags = [struct.pack("<HHII", code, 7, 1 << 20, len(data)) for code in codes]
    directory = struct.pack("<H", count + len(tags)) + data[10 : 10 + 12 * count] + b"".join(tags) + bytes(4)
    return data[:4] + struct.pack("<I", len(data) + len(_MEGABYTE)) + data[8:] + _MEGABYTE + directory


def packed(codec, size):
    if codec == "packbits":  # its encoder takes very long over one run
        return b"\x81\0" * (size // 128)
    return getattr(imagecodecs, f"{codec}_encode")(bytes(size))
