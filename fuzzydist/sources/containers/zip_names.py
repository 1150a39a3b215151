"""The names of a zip's members. The zip says that one is UTF-8, gives it again in an extra field, or says nothing."""

import encodings
import pkgutil
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress

_UTF8_NAME = 0x800
_UNICODE_PATH = 0x7075  # PKWARE's APPNOTE, 4.6.9
_FIELD = struct.Struct("<HH")


def name_of(info: zipfile.ZipInfo, encoding: str | None) -> str | None:
    """Return None if the name is not in the encoding. The default is UTF-8, which macOS does not declare."""
    if info.flag_bits & _UTF8_NAME:
        return tidied(info.filename)
    with suppress(UnicodeError):
        return tidied(_unicode_path(info) or _bytes(info).decode(encoding or "utf-8"))
    return None


def undecoded_name(info: zipfile.ZipInfo) -> str:
    """Return a name with one character for each byte that the zip has, as zipfile reads one without the UTF-8 flag."""
    return _bytes(info).decode("cp437")


def undecoded_forms(name: str) -> Iterator[str]:
    """Yield the `undecoded_name` that a name has in each encoding. A key does not say with which it was listed."""
    yield name
    for codec in pkgutil.iter_modules(encodings.__path__):
        with suppress(LookupError, ValueError):
            yield tidied(name.encode(codec.name).decode("cp437"))


def tidied(name: str) -> str:
    """Some Windows tools put backslashes between folders."""
    return name.replace("\\", "/").removeprefix("./").lstrip("/")


def _bytes(info: zipfile.ZipInfo) -> bytes:
    return info.orig_filename.partition("\0")[0].encode("utf-8" if info.flag_bits & _UTF8_NAME else "cp437")


def _unicode_path(info: zipfile.ZipInfo) -> str | None:
    """The field has the checksum of the name that it stands for, and is void if a tool has renamed the member since."""
    extra = info.extra
    while len(extra) >= _FIELD.size:
        kind, size = _FIELD.unpack_from(extra)
        field, extra = extra[_FIELD.size : _FIELD.size + size], extra[_FIELD.size + size :]
        if kind == _UNICODE_PATH and field[:5] == struct.pack("<BI", 1, zlib.crc32(_bytes(info))):
            return field[5:].decode().partition("\0")[0]
    return None
