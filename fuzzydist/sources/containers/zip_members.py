"""Unpacking one member of a zip, never beyond the size that it declares.

zipfile unpacks all that it has read of a bzip2 or LZMA member in one step, and a kilobyte of that can hold gigabytes.
"""

import bz2
import copy
import io
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from fuzzydist.errors import ErrorKind, ImageError

FREE_BYTES, MAX_RATIO = 128_000_000, 50  # a larger member may have only this many times its packed size
MAX_DICTIONARY = 256 << 20  # of LZMA, which holds that much of the output a second time
_STEP_BYTES = 8 << 20
_RAW_PIXELS = (b"II", b"MM", b"BM")  # only TIFF and BMP files can be honest images and shrink by more than the ratio
_LZMA_HEADER = struct.Struct("<4xBI")  # PKWARE's APPNOTE, 5.8.8


def unpacked(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    is_suspect = info.file_size > max(FREE_BYTES, MAX_RATIO * info.compress_size)
    content, checksum = io.BytesIO(), 0
    with _opened(archive, info) as member:
        while part := member.read(min(_STEP_BYTES, info.file_size - content.tell())):
            if is_suspect and not content.tell() and not part.startswith(_RAW_PIXELS):
                cause = f"its {info.compress_size:,} bytes in the zip would unpack to {info.file_size:,}"
                raise ImageError(ErrorKind.TOO_LARGE, cause)
            content.write(part)
            checksum = zlib.crc32(part, checksum)
    if checksum != info.CRC:
        raise zipfile.BadZipFile("its CRC or its size is not the one in the directory")
    return content.getvalue()


def start_of(archive: zipfile.ZipFile, info: zipfile.ZipInfo, size: int) -> bytes:
    with _opened(archive, info) as member:
        return member.read(size)


@contextmanager
def _opened(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    if info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(info) as member:
            yield member
        return
    if info.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        raise NotImplementedError
    as_stored: Any = copy.copy(info)
    as_stored.compress_type, as_stored.file_size, as_stored.CRC = zipfile.ZIP_STORED, info.compress_size, None
    raw: Any = archive.open(as_stored)
    with io.BufferedReader(raw, min(info.compress_size + 1, _STEP_BYTES)) as packed:  # or S3 gets many small requests
        yield bz2.BZ2File(packed) if info.compress_type == zipfile.ZIP_BZIP2 else _lzma_file(packed, info.file_size)


def _lzma_file(packed: IO[bytes], size: int) -> IO[bytes]:
    if len(header := packed.read(_LZMA_HEADER.size)) < _LZMA_HEADER.size:
        raise EOFError("its LZMA header is cut short")
    bits, dictionary = _LZMA_HEADER.unpack(header)
    # Data cannot refer back to before its start, so a dictionary larger than the member is never used.
    if (dictionary := min(dictionary, size)) > MAX_DICTIONARY:
        raise ImageError(ErrorKind.TOO_LARGE, f"its LZMA dictionary has more than {MAX_DICTIONARY:,} bytes")
    settings = {"dict_size": max(dictionary, 4096), "lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45}
    return lzma.LZMAFile(packed, format=lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1, **settings}])
